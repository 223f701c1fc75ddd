package main

import (
	"cmp"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/internal/audit"
)

const (
	largeLogRows  = 10_000_000
	largeLogRuns  = 4500
	largeLogHosts = 400 // that are allowed; 100 more are denied
	largeLogSpan  = 90 * 24 * time.Hour
)

// largeLogHome returns an SBX_HOME with a log of 1.2 GB, which takes minutes to
// build. SBX_LARGE_LOG may name a directory in which to keep it.
func largeLogHome(b *testing.B) string {
	home := cmp.Or(os.Getenv("SBX_LARGE_LOG"), b.TempDir())
	if _, err := os.Stat(filepath.Join(home, "state")); err == nil {
		return home
	}
	if err := buildLargeLog(home); err != nil {
		b.Fatal(err)
	}
	return home
}

func BenchmarkLargeLog(b *testing.B) {
	sbx, err := binary()
	if err != nil {
		b.Fatal(err)
	}
	home := largeLogHome(b)
	for _, command := range []string{"report", "tighten", "log --denied --since 1d", "log --denied", "runs"} {
		b.Run(command, func(b *testing.B) {
			var peak int64
			for b.Loop() {
				var out lineCounter
				var stderr strings.Builder
				cmd := exec.Command(sbx, strings.Fields(command)...)
				cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = []string{"HOME=" + home, "SBX_HOME=" + home}, b.TempDir(), &out, &stderr
				if err := cmd.Run(); err != nil || out < 20 {
					b.Fatalf("%v, after %d lines\n%s", err, out, &stderr)
				}
				// The kernel counts this process's peak too, so it is an upper bound.
				peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			}
			b.ReportMetric(float64(peak)*1024/1e6, "peak-MB")
		})
	}
}

type lineCounter int

func (n *lineCounter) Write(p []byte) (int, error) {
	*n += lineCounter(strings.Count(string(p), "\n"))
	return len(p), nil
}

// largeLogSQL spreads the requests evenly. Run 1 lasts all the time and makes a
// fifth of them. Each run asks for 79 allowed and 5 denied hosts, and 3
// requests in 100 are denied. One large upload makes the report look for what is usual.
const largeLogSQL = `
PRAGMA synchronous = off;
PRAGMA journal_mode = off;

WITH RECURSIVE counter(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM counter WHERE i < :hosts)
INSERT INTO rules (id, pattern, deny, list, file, line) SELECT i, printf('api.site%d.test', i), 0, 'default', :list, i + 1 FROM counter;

WITH RECURSIVE counter(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM counter WHERE i + 1 < :rows),
	placed AS (SELECT i, iif(i % 5, 2 + i * (:runs - 1) / :rows, 1) AS run, i % 101 < 3 AS denied FROM counter),
	named AS (SELECT *, 1 + (run * 7 + i % 79) % :hosts AS site FROM placed)
INSERT INTO requests (time, run, kind, host, port, verdict, reason, rule, method, path, collapsed, address, status, bytes_up, bytes_down, duration)
SELECT :start + i * :span / :rows, run, 'connect',
	iif(denied, printf('www.other%d.test', (run * 3 + i / 101 % 5) % 100), printf('api.site%d.test', site)), 443,
	iif(denied, 'denied', 'allowed'), iif(denied, 'unlisted', 'listed'), iif(denied, NULL, site), '', '', 0,
	iif(denied, '', printf('203.0.113.%d', site % 250 + i % 2)), iif(denied, 403, 200), iif(denied, 0, 2000), iif(denied, 0, 50000), 200
FROM named;

UPDATE requests SET bytes_up = 500000000 WHERE id = (SELECT id FROM requests WHERE verdict = 'allowed' ORDER BY id DESC LIMIT 1);

INSERT INTO runs (id, public_id, name, project, profile, mode, command, lists, started, last_active, ended, exit, allowed, denied, first_request, last_request)
SELECT run, 'r' || run, '', '/home/me/project' || (run % 10), 'default', 'enforce', '["make"]', '["default"]',
	min(time), max(time), max(time), 0, sum(verdict = 'allowed'), sum(verdict = 'denied'), min(id), max(id)
FROM requests GROUP BY run;

INSERT INTO totals (denied, day, run, host, port, verdict, reason, rule, address, count, opaque, first, last, bytes_up, bytes_down)
SELECT verdict = 'denied', time / 86400000, run, host, port, verdict, reason, coalesce(rule, 0), '',
	count(*), count(*), min(time), max(time), sum(bytes_up), sum(bytes_down)
FROM requests GROUP BY 2, run, host;

INSERT INTO pools (day, pool, host, port, verdict, reason, rule, address, run, shared, count, opaque, first, last, bytes_up, bytes_down)
SELECT day, 'enforce["default"]', host, port, verdict, reason, rule, address, min(run), count(*) > 1,
	sum(count), sum(opaque), min(first), max(last), sum(bytes_up), sum(bytes_down)
FROM totals WHERE NOT denied GROUP BY day, host;

INSERT INTO hosts SELECT host, min(first) FROM totals GROUP BY host;
UPDATE upkeep SET totalled = :rows;

PRAGMA journal_mode = wal`

// buildLargeLog writes the rows and their totals by SQL, and has sbx's own code count them.
func buildLargeLog(home string) error {
	list, path := filepath.Join(home, "config", "allowlists", "default.toml"), filepath.Join(home, "state", "sbx.db")
	if err := writeLargeList(list); err != nil {
		return err
	}
	log, err := audit.Open(path)
	if err != nil {
		return err
	}
	log.Close()

	if err := fillLargeLog(path, list); err != nil {
		return err
	}
	if log, err = audit.Open(path); err != nil {
		return err
	}
	defer log.Close()
	requests := 0
	if err := log.Uses(audit.Scope{}, func(u audit.Use) { requests += u.Count }); err != nil {
		return err
	}
	if requests != largeLogRows {
		return fmt.Errorf("the log has %d requests, want %d", requests, largeLogRows)
	}
	return nil
}

func fillLargeLog(path, list string) error {
	db, err := sql.Open("sqlite3", path)
	if err != nil {
		return err
	}
	defer db.Close()
	start := time.Now().Add(-largeLogSpan)
	for statement := range strings.SplitSeq(largeLogSQL, ";") {
		_, err := db.Exec(statement, sql.Named("rows", largeLogRows), sql.Named("runs", largeLogRuns), sql.Named("hosts", largeLogHosts),
			sql.Named("list", list), sql.Named("start", start.UnixMilli()), sql.Named("span", largeLogSpan.Milliseconds()))
		if err != nil {
			return err
		}
	}
	return nil
}

// writeLargeList allows the hosts that are used, and 50 more for tighten to drop.
func writeLargeList(path string) error {
	var text strings.Builder
	for i := 1; i <= largeLogHosts+50; i++ {
		fmt.Fprintf(&text, "  \"api.site%d.test\",\n", i)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte("allow = [\n"+text.String()+"]\n"), 0o600); err != nil {
		return err
	}
	written := time.Now().Add(-largeLogSpan)
	return os.Chtimes(path, written, written)
}
