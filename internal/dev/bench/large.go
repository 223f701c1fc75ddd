//go:build linux

package main

import (
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	manyRules = 100_000

	// largeHome is the directory of the large log, below that of -keep.
	largeHome = "large-log"
)

// longList is hostRules after many others, of which a tenth are wildcards.
func longList() string {
	var rules strings.Builder
	for i := range manyRules {
		label := "api"
		if i%10 == 0 {
			label = "*"
		}
		fmt.Fprintf(&rules, "  \"%s.site%d.test\",\n", label, i)
	}
	return rules.String() + hostRules
}

// fillSQL spreads tunnels to 80 hosts evenly over 60 days, which retention
// keeps, and over runs of 2,500. Three in a hundred are denied.
const fillSQL = `
PRAGMA synchronous = off;
PRAGMA journal_mode = off;
CREATE TEMP TABLE pattern (i INTEGER PRIMARY KEY, refused INTEGER, host TEXT);

WITH RECURSIVE counter(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM counter WHERE i < 2499)
INSERT INTO temp.pattern SELECT i, i % 100 < 3, printf('api.site%d.test', i % 80) FROM counter;

WITH RECURSIVE counter(run) AS (SELECT 0 UNION ALL SELECT run + 1 FROM counter WHERE run + 1 < :runs)
INSERT INTO runs (id, public_id, name, project, profile, mode, command, lists, started, last_active, ended, exit, allowed, denied, first_request, last_request)
SELECT run + 2, 'r' || run, '', '/home/me/project', 'default', 'enforce', '["make"]', '["default"]',
	:start + run * :step, :start + run * :step + 2500, :start + run * :step + 2500, 0, 2425, 75, run * 2500 + 1, run * 2500 + 2500
FROM counter;

INSERT INTO requests (time, run, kind, host, port, verdict, reason, method, path, collapsed, address, status, bytes_up, bytes_down, duration)
SELECT started + i, id, 'connect', host, 443, iif(refused, 'denied', 'allowed'), iif(refused, 'unlisted', 'listed'), '', '', 0,
	iif(refused, '', '203.0.113.10'), iif(refused, 403, 200), iif(refused, 0, 2000), iif(refused, 0, 50000), 200
FROM runs CROSS JOIN temp.pattern WHERE id > 1;

INSERT INTO totals (denied, day, run, host, port, verdict, reason, rule, address, count, opaque, first, last, bytes_up, bytes_down)
SELECT refused, started / 86400000, id, host, 443, iif(refused, 'denied', 'allowed'), iif(refused, 'unlisted', 'listed'), 0, '',
	n, n, started + first, started + last, iif(refused, 0, n * 2000), iif(refused, 0, n * 50000)
FROM runs CROSS JOIN (SELECT refused, host, count(*) AS n, min(i) AS first, max(i) AS last FROM temp.pattern GROUP BY refused, host)
WHERE id > 1;
INSERT INTO hosts SELECT host, :start + min(i) FROM temp.pattern GROUP BY host;
UPDATE upkeep SET totalled = (SELECT max(id) FROM requests);

PRAGMA journal_mode = wal`

// largeLog makes a home whose log has l.logRows rows, or finds the kept one.
// sbx makes the tables, and SQL fills them: sbx would take minutes over the totals.
func (l *testbed) largeLog() (home, error) {
	h := home(filepath.Join(l.dir, largeHome))
	if l.keep != "" {
		h = home(filepath.Join(l.keep, largeHome))
	}
	finished := filepath.Join(string(h), fmt.Sprint("has-", l.logRows))
	if _, err := os.Stat(finished); err == nil {
		return h, nil
	}
	if _, err := os.Stat(h.list()); err == nil {
		return "", fmt.Errorf("%s is unfinished or of another size; delete it", h)
	}
	log.Printf("writing a log of %s rows; -keep DIR saves it for next time", number(float64(l.logRows)))
	if err := h.allow(hostRules); err != nil {
		return "", err
	}
	if err := complete(l.sbxCommand(h, "run", "--", "true")); err != nil {
		return "", err
	}
	if err := h.fill(l.logRows); err != nil {
		return "", fmt.Errorf("fill the log: %w", err)
	}
	syscall.Sync() // or the kernel would be writing it out during the rounds
	return h, os.WriteFile(finished, nil, 0o600)
}

func (h home) fill(rows int) error {
	db, err := h.openLog()
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // for the pragmas and the temporary table
	const span, rowsInRun = 60 * 24 * time.Hour, 2500
	runs := (rows + rowsInRun - 1) / rowsInRun
	for statement := range strings.SplitSeq(fillSQL, ";") {
		_, err := db.Exec(statement, sql.Named("runs", runs),
			sql.Named("start", time.Now().Add(-span).UnixMilli()), sql.Named("step", span.Milliseconds()/int64(runs)))
		if err != nil {
			return err
		}
	}
	return nil
}
