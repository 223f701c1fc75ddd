package audit

import (
	"archive/tar"
	"compress/gzip"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sbx/allowlists"
)

// releasedLog unpacks the log that the first release wrote, and returns its path.
func releasedLog(t *testing.T) string {
	file := must(os.Open("../../testdata/released/e2e3be8.tar.gz"))
	defer file.Close()
	dir, archive := t.TempDir(), tar.NewReader(must(gzip.NewReader(file)))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return filepath.Join(dir, "sbx.db")
		}
		check(err)
		if name := filepath.Base(header.Name); strings.HasPrefix(name, "sbx.db") {
			check(os.WriteFile(filepath.Join(dir, name), must(io.ReadAll(archive)), 0o600))
		}
	}
}

// definitions returns the SQL of each table, index, view and trigger, without
// comments and spaces.
func definitions(db *DB) []string {
	all := must(collect(db.sql, scanValue[string], `SELECT coalesce(sql, name) FROM sqlite_schema ORDER BY name`))
	layout := regexp.MustCompile(`--.*|\s`)
	for i := range all {
		all[i] = layout.ReplaceAllString(all[i], "")
	}
	return all
}

func TestAnUpgradedLogHasTheSchemaOfANewOne(t *testing.T) {
	upgraded, fresh := open(t, releasedLog(t)), open(t, tempPath(t))
	if got, want := definitions(upgraded), definitions(fresh); !slices.Equal(got, want) {
		t.Errorf("upgraded:\n%s\nnew:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	equal(t, "version", scalar(upgraded, `PRAGMA user_version`), scalar(fresh, `PRAGMA user_version`))
	equal(t, "broken references", scalar(upgraded, `SELECT count(*) FROM pragma_foreign_key_check`), 0)
	wantSound(t, upgraded)
}

// contents returns every row of every table, as text, without the columns that upgrades add.
func contents(conn *sql.DB) string {
	var all []string
	for _, table := range must(collect(conn, scanValue[string], `SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name`)) {
		columns := must(collect(conn, scanValue[string], `SELECT 'quote("' || name || '")' FROM pragma_table_info(?)
			WHERE name NOT IN ('wrapper', 'wrappers', 'part_of') ORDER BY name`, table))
		query := fmt.Sprintf(`SELECT json_array('%[1]s', %[2]s) FROM %[1]s ORDER BY 1`, table, strings.Join(columns, ", "))
		all = append(all, must(collect(conn, scanValue[string], query))...)
	}
	return strings.Join(all, "\n")
}

func TestUpgradeKeepsEveryRowEvenAfterAFullDisk(t *testing.T) {
	path := releasedLog(t)
	conn := must(connect(path, readWrite))
	defer conn.Close()
	must(conn.Exec(`PRAGMA incremental_vacuum; PRAGMA max_page_count = 1`)) // SQLite raises it to the present size
	before := contents(conn)

	equal(t, "kind of error", kindOf(upgrade(conn, upgrades)), full)
	equal(t, "version after the failure", must(readVersion(conn, oldestVersion)), oldestVersion)
	equal(t, "rows after the failure", contents(conn), before)
	equal(t, "rows after the upgrade", contents(open(t, path).sql), strings.Replace(before, `'b.test [\"GET\"][\"/hello/*\"]'`, `'b.test'`, 1))
}

func TestUpgradeKeepsTheMethodsAndPathsOfRules(t *testing.T) {
	path := releasedLog(t)
	raw(path, `INSERT INTO rules (id, pattern, methods, paths, deny, list, file, line) VALUES
			(101, 'z.test:443', '[]', '[]', 0, 'default', '/c/default.toml', 7),
			(102, 'z.test:443 ["GET"]["/a/*"]', '["GET"]', '["/a/*"]', 0, 'default', '/c/default.toml', 7);
		INSERT INTO requests (time, run, kind, host, port, verdict, reason, rule, method, path, collapsed)
			SELECT 0, 1, 'http', 'z.test', 443, 'allowed', 'listed', id, '', '', 0 FROM rules WHERE id > 100`)
	db := open(t, path)
	limited := allowed("z.test")
	limited.Decision.Rule.Pattern = must(allowlists.ParsePattern("z.test:443"))
	limited.Decision.Rule.Requests = must(allowlists.ParseRequests([]string{"GET"}, []string{"/a/*"}))
	record(start(t, db), limited)

	used := map[allowlists.Requests]int{}
	check(db.Uses(Scope{Hosts: []string{"z.test"}}, func(u Use) {
		equal(t, "pattern", u.Rule, "z.test:443")
		used[u.Requests] += u.Count
	}))
	equal(t, "uses of the plain rule", used[allowlists.Requests{}], 1)
	equal(t, "uses of the limited rule", used[limited.Decision.Rule.Requests], 2)
}

func TestUpgradeIsAllOrNothing(t *testing.T) {
	db := open(t, tempPath(t))
	record(start(t, db), allowed("a.test"))
	before := scalar(db, `PRAGMA user_version`)
	next := append(slices.Clone(upgrades), `ALTER TABLE requests ADD COLUMN extra TEXT`)

	wantError(t, upgrade(db.sql, append(slices.Clone(next), `NONSENSE`)), "migrating to schema version")
	equal(t, "version after a failure", scalar(db, `PRAGMA user_version`), before)

	check(upgrade(db.sql, next))
	check(upgrade(db.sql, next))
	equal(t, "version", scalar(db, `PRAGMA user_version`), before+1)
	equal(t, "rows", hosts(read(db, Filter{})), "a.test")
}
