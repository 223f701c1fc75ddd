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
