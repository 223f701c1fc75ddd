-- The tables of a new log. A change here needs an upgrade in schema.go.
-- Times are milliseconds since 1970.

-- Runs and their requests

CREATE TABLE runs (
	id            INTEGER PRIMARY KEY AUTOINCREMENT,
	public_id     TEXT NOT NULL UNIQUE,
	name          TEXT NOT NULL,
	project       TEXT NOT NULL,
	profile       TEXT NOT NULL,
	mode          TEXT NOT NULL,
	command       TEXT NOT NULL,              -- a JSON array
	lists         TEXT NOT NULL,              -- a JSON array
	started       INTEGER NOT NULL,
	last_active   INTEGER NOT NULL,
	ended         INTEGER,                    -- NULL while running, and after a kill
	exit          INTEGER,
	allowed       INTEGER NOT NULL DEFAULT 0, -- requests, not rows
	denied        INTEGER NOT NULL DEFAULT 0,
	first_request INTEGER,
	last_request  INTEGER,
	pruned        INTEGER                     -- the time of its latest deleted request
);

-- The rules that have decided a request.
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

-- Readers follow the IDs, so whatever deletes rows must keep the last one.
CREATE TABLE requests (
	id         INTEGER PRIMARY KEY,
	time       INTEGER NOT NULL,
	run        INTEGER NOT NULL REFERENCES runs,
	kind       TEXT NOT NULL,
	host       TEXT NOT NULL,
	port       INTEGER NOT NULL,
	verdict    TEXT NOT NULL,
	reason     TEXT NOT NULL,
	rule       INTEGER REFERENCES rules,
	method     TEXT NOT NULL,
	path       TEXT NOT NULL,
	collapsed  INTEGER NOT NULL,              -- whether the count can grow
	count      INTEGER NOT NULL DEFAULT 1,
	address    TEXT NOT NULL DEFAULT '',
	status     INTEGER NOT NULL DEFAULT 0,
	bytes_up   INTEGER NOT NULL DEFAULT 0,
	bytes_down INTEGER NOT NULL DEFAULT 0,
	duration   INTEGER,                       -- NULL until the request ends
	error      TEXT NOT NULL DEFAULT '',
	stray      TEXT NOT NULL DEFAULT '',      -- the name of a secret
	wrapper    INTEGER NOT NULL DEFAULT 0     -- whether it is a tunnel whose requests have rows of their own
);

-- Every request pays for every index, so there are few. A run's rows are found
-- by the range of their IDs.
CREATE INDEX requests_by_time ON requests (time);
CREATE INDEX denials ON requests (id) WHERE verdict = 'denied';
CREATE INDEX denials_by_run ON requests (run) WHERE verdict = 'denied';

-- What runs did to protected paths.
CREATE TABLE touches (
	run      INTEGER NOT NULL REFERENCES runs,
	path     TEXT NOT NULL,
	change   TEXT NOT NULL,
	moved_to TEXT NOT NULL,
	PRIMARY KEY (run, path, change, moved_to)
) WITHOUT ROWID;

CREATE INDEX unended_runs ON runs (id) WHERE ended IS NULL;

-- What is known of a run besides its requests. A run need have no row.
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

-- Totals, which outlive the requests

-- A request is added to the totals once, after it has ended: by then its verdict
-- is final. So nothing is ever taken out of them, and the whole history is this
-- table plus the view untotalled.
CREATE TABLE totals (
	denied     INTEGER NOT NULL,
	day        INTEGER NOT NULL,              -- since 1970, in UTC
	run        INTEGER NOT NULL REFERENCES runs,
	host       TEXT NOT NULL,
	port       INTEGER NOT NULL,
	verdict    TEXT NOT NULL,
	reason     TEXT NOT NULL,
	rule       INTEGER NOT NULL,              -- 0 for none
	address    TEXT NOT NULL,                 -- only a guarded one
	count      INTEGER NOT NULL,
	first      INTEGER NOT NULL,
	last       INTEGER NOT NULL,
	bytes_up   INTEGER NOT NULL,
	bytes_down INTEGER NOT NULL,
	opaque     INTEGER NOT NULL DEFAULT 0,    -- how much of the count had no method
	wrappers   INTEGER NOT NULL DEFAULT 0,    -- how much of the count was intercepted tunnels
	PRIMARY KEY (denied, day, run, host, port, verdict, reason, rule, address)
) WITHOUT ROWID;

-- A month of totals takes too long to read for a page. So those that were not
-- denied are here once more, summed over the runs with the same mode and lists.
CREATE TABLE pools (
	day        INTEGER NOT NULL,
	pool       TEXT NOT NULL,                 -- what its runs have in common
	host       TEXT NOT NULL,
	port       INTEGER NOT NULL,
	verdict    TEXT NOT NULL,
	reason     TEXT NOT NULL,
	rule       INTEGER NOT NULL,
	address    TEXT NOT NULL,
	run        INTEGER NOT NULL,              -- one of its runs
	shared     INTEGER NOT NULL,              -- whether it has others
	count      INTEGER NOT NULL,
	first      INTEGER NOT NULL,
	last       INTEGER NOT NULL,
	bytes_up   INTEGER NOT NULL,
	bytes_down INTEGER NOT NULL,
	opaque     INTEGER NOT NULL,
	wrappers   INTEGER NOT NULL DEFAULT 0,
	PRIMARY KEY (day, pool, host, port, verdict, reason, rule, address)
) WITHOUT ROWID;

-- When each host was first asked for.
CREATE TABLE hosts (host TEXT PRIMARY KEY, first INTEGER NOT NULL) WITHOUT ROWID;

-- How far the totals and retention have come. It has one row.
CREATE TABLE upkeep (
	totalled INTEGER NOT NULL,                -- requests up to this ID are in the totals, unless they are pending
	checked  INTEGER,                         -- when retention last read the clock
	jumped   INTEGER                          -- when it last found the clock far ahead
);
INSERT INTO upkeep (totalled) VALUES (0);

-- Requests that were open when the totals reached them, and counted rows that
-- have grown since.
CREATE TABLE pending (
	id      INTEGER PRIMARY KEY REFERENCES requests,
	counted INTEGER NOT NULL                  -- how much of its count is in the totals
);

CREATE VIEW untotalled AS
	SELECT id, time, run, host, port, verdict, reason, rule, address, count, bytes_up, bytes_down, duration, method, wrapper
	FROM requests NOT INDEXED WHERE id > (SELECT totalled FROM upkeep)
	UNION ALL
	SELECT id, time, run, host, port, verdict, reason, rule, address, count - counted, bytes_up, bytes_down, duration, method, wrapper
	FROM pending CROSS JOIN requests USING (id);

-- Counts of the requests that took a secret's placeholder to another host.
CREATE TABLE strays (
	day    INTEGER NOT NULL,
	run    INTEGER NOT NULL REFERENCES runs,
	host   TEXT NOT NULL,
	port   INTEGER NOT NULL,
	secret TEXT NOT NULL,
	count  INTEGER NOT NULL,
	first  INTEGER NOT NULL,
	last   INTEGER NOT NULL,
	PRIMARY KEY (day, run, host, port, secret)
) WITHOUT ROWID;

-- Samples of the requests that were denied for their method, path or credential.
CREATE TABLE refusals (
	day    INTEGER NOT NULL,
	run    INTEGER NOT NULL REFERENCES runs,
	host   TEXT NOT NULL,
	port   INTEGER NOT NULL,
	reason TEXT NOT NULL,
	method TEXT NOT NULL,
	path   TEXT NOT NULL,
	last   INTEGER NOT NULL,
	PRIMARY KEY (run, day, host, port, reason, method, path)
) WITHOUT ROWID;

-- The user's decisions

-- AUTOINCREMENT keeps a late answer from meeting a newer question with the same ID.
CREATE TABLE questions (
	id       INTEGER PRIMARY KEY AUTOINCREMENT,
	run      TEXT NOT NULL,                   -- its public_id
	host     TEXT NOT NULL,
	port     INTEGER NOT NULL,
	asked    INTEGER NOT NULL,
	deadline INTEGER NOT NULL,
	dir      TEXT NOT NULL,
	list     TEXT NOT NULL,
	cautions TEXT NOT NULL,                   -- a JSON array
	requests INTEGER NOT NULL,
	state    TEXT NOT NULL
);
CREATE INDEX waiting_questions ON questions (deadline) WHERE state = 'waiting';

-- Hosts that the user does not want to be shown again.
CREATE TABLE dismissed (host TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE list_changes (
	id       INTEGER PRIMARY KEY AUTOINCREMENT,
	time     INTEGER NOT NULL,
	list     TEXT NOT NULL,
	command  TEXT NOT NULL,
	why      TEXT NOT NULL,
	undoes   INTEGER NOT NULL,                -- 0 for none
	old_file BLOB,                            -- compressed; NULL if there was no file
	new_file BLOB,
	part_of  INTEGER NOT NULL DEFAULT 0       -- the first change of the same action; 0 for that one
);

-- Plans: only their history, since their state is in their own files

CREATE TABLE plan_events (
	id     INTEGER PRIMARY KEY AUTOINCREMENT,
	time   INTEGER NOT NULL,
	plan   TEXT NOT NULL,                     -- '' for a submission that was refused
	event  TEXT NOT NULL,
	root   TEXT NOT NULL,
	run    TEXT NOT NULL,                     -- the public_id of the run that made the plan, or ''
	digest TEXT NOT NULL,
	detail TEXT NOT NULL
);
CREATE INDEX events_by_plan ON plan_events (plan);

-- The operations of the plans that were applied.
CREATE TABLE plan_operations (
	plan   TEXT NOT NULL,
	number INTEGER NOT NULL,
	op     TEXT NOT NULL,
	path   TEXT NOT NULL,
	target TEXT NOT NULL,
	PRIMARY KEY (plan, number)
) WITHOUT ROWID;

-- Forks and costs

CREATE TABLE batches (
	id            INTEGER PRIMARY KEY AUTOINCREMENT,
	public_id     TEXT NOT NULL UNIQUE,
	repo          TEXT NOT NULL,
	git_dir       TEXT NOT NULL,
	url           TEXT NOT NULL,
	base          TEXT NOT NULL,
	base_branch   TEXT NOT NULL,
	check_command TEXT NOT NULL,
	started       INTEGER NOT NULL
);

CREATE TABLE forks (
	batch         TEXT NOT NULL REFERENCES batches (public_id),
	number        INTEGER NOT NULL,
	run           TEXT NOT NULL,              -- a public_id, or '' until it starts
	status        TEXT NOT NULL,              -- stays 'waiting' or 'running' after a kill
	agent         TEXT NOT NULL,
	model         TEXT NOT NULL,
	prompt        TEXT NOT NULL,
	branch        TEXT NOT NULL,
	tip           TEXT NOT NULL,
	log           TEXT NOT NULL,
	kept          TEXT NOT NULL,
	error         TEXT NOT NULL,
	pull_request  TEXT NOT NULL,
	exit          INTEGER NOT NULL,
	turns         INTEGER NOT NULL,
	commits       INTEGER NOT NULL,
	files         INTEGER NOT NULL,
	added         INTEGER NOT NULL,
	removed       INTEGER NOT NULL,
	input_tokens  INTEGER NOT NULL,
	output_tokens INTEGER NOT NULL,
	cache_tokens  INTEGER NOT NULL,
	cost          REAL,                       -- US dollars; NULL if unknown
	started       INTEGER,
	duration      INTEGER NOT NULL,
	denied        TEXT NOT NULL,              -- a JSON array
	protected     TEXT NOT NULL,              -- a JSON array
	check_exit    INTEGER,
	rank          INTEGER NOT NULL,
	pushed        INTEGER NOT NULL,
	PRIMARY KEY (batch, number)
);

-- What the runs of agents cost. Retention leaves it alone.
CREATE TABLE spend (
	run  TEXT PRIMARY KEY,                    -- a public_id
	time INTEGER NOT NULL,                    -- when the figure last changed
	usd  REAL                                 -- NULL if unknown
) WITHOUT ROWID;
