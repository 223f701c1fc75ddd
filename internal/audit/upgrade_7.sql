-- Version 7 kept the pools and the pending rows up to date with triggers.
DROP TRIGGER regrown;
DROP TRIGGER pool_new;
DROP TRIGGER pool_grown;

-- It also repeated a rule's methods and paths in its pattern, after a space.
CREATE TABLE old_rules AS SELECT * FROM rules;
DROP TABLE rules;
CREATE TABLE rules (
	id      INTEGER PRIMARY KEY,
	pattern TEXT NOT NULL,
	methods TEXT NOT NULL DEFAULT '[]',       -- a JSON array
	paths   TEXT NOT NULL DEFAULT '[]',       -- a JSON array
	deny    INTEGER NOT NULL,
	list    TEXT NOT NULL,
	file    TEXT NOT NULL,
	line    INTEGER NOT NULL,
	UNIQUE (pattern, methods, paths, deny, list, file, line)
);
INSERT INTO rules
	SELECT id, substr(pattern, 1, instr(pattern || ' ', ' ') - 1), methods, paths, deny, list, file, line FROM old_rules;
DROP TABLE old_rules;

-- What is known of a run besides its requests. A run need have no row.
CREATE INDEX unended_runs ON runs (id) WHERE ended IS NULL;

CREATE TABLE results (
	run           INTEGER PRIMARY KEY REFERENCES runs,
	role          TEXT NOT NULL DEFAULT '',   -- '' for sbx run
	parent        TEXT NOT NULL DEFAULT '',   -- the ID of its batch, flow or run
	place         TEXT NOT NULL DEFAULT '',   -- as --on has it
	agent         TEXT NOT NULL DEFAULT '',
	named_lists   TEXT NOT NULL DEFAULT 'null', -- a JSON array: its lists, without those that they include
	outcome       TEXT NOT NULL DEFAULT '',   -- '' if the exit code says it all
	cause         TEXT NOT NULL DEFAULT '',
	waits_until   INTEGER NOT NULL DEFAULT 0,
	waits         INTEGER NOT NULL DEFAULT 0,
	waited        INTEGER NOT NULL DEFAULT 0,
	turns         INTEGER NOT NULL DEFAULT 0,
	input_tokens  INTEGER NOT NULL DEFAULT 0,
	output_tokens INTEGER NOT NULL DEFAULT 0,
	cache_tokens  INTEGER NOT NULL DEFAULT 0,
	changes       TEXT NOT NULL DEFAULT 'null' -- a JSON object; null if unknown
);

-- The latest time at which each host told a run when to try again.
CREATE TABLE resets (
	run   INTEGER NOT NULL REFERENCES runs,
	host  TEXT NOT NULL,
	time  INTEGER NOT NULL,
	reset INTEGER NOT NULL,
	PRIMARY KEY (run, host)
) WITHOUT ROWID;

-- The hosts that commands have asked for with `sbx request`, and why.
CREATE TABLE host_requests (
	run    INTEGER NOT NULL REFERENCES runs,
	host   TEXT NOT NULL,
	port   INTEGER NOT NULL,
	time   INTEGER NOT NULL,
	reason TEXT NOT NULL,
	PRIMARY KEY (run, host, port)
) WITHOUT ROWID;

ALTER TABLE requests ADD COLUMN wrapper INTEGER NOT NULL DEFAULT 0;
ALTER TABLE totals ADD COLUMN wrappers INTEGER NOT NULL DEFAULT 0;
ALTER TABLE pools ADD COLUMN wrappers INTEGER NOT NULL DEFAULT 0;
ALTER TABLE list_changes ADD COLUMN part_of INTEGER NOT NULL DEFAULT 0;

DROP VIEW untotalled;
CREATE VIEW untotalled AS
	SELECT id, time, run, host, port, verdict, reason, rule, address, count, bytes_up, bytes_down, duration, method, wrapper
	FROM requests NOT INDEXED WHERE id > (SELECT totalled FROM upkeep)
	UNION ALL
	SELECT id, time, run, host, port, verdict, reason, rule, address, count - counted, bytes_up, bytes_down, duration, method, wrapper
	FROM pending CROSS JOIN requests USING (id);
