package audit

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"sbx/internal/hint"
)

func wantSound(t *testing.T, db *DB) {
	t.Helper()
	equal(t, "integrity", strings.Join(must(collect(db.sql, scanValue[string], `PRAGMA integrity_check`)), "\n"), "ok")
}

// closedLog returns a log with one request, all in its main file.
func closedLog(t *testing.T, host string) string {
	db := open(t, tempPath(t))
	record(start(t, db), allowed(host))
	db.opened = time.Time{}
	check(db.Close())
	return db.path
}

func TestOnlyABriefUseLeavesASmallWAL(t *testing.T) {
	path := closedLog(t, "a.test")
	equal(t, "side files after a long use", len(must(filepath.Glob(path+"-[ws]*"))), 0)

	const runs = 60
	left := 0
	for range runs {
		db := must(Open(path))
		check(must(db.StartRun(Run{})).End(Ending{Exit: 0}))
		db.opened = time.Now().Add(time.Hour)
		check(db.Close())
		if size := db.files.walSize(); size > keptWAL {
			t.Fatalf("a WAL of %d bytes was left", size)
		} else if size > 0 {
			left++
		}
	}
	if left == runs || left < runs*9/10 {
		t.Errorf("%d of %d runs left the WAL", left, runs)
	}
	equal(t, "runs", len(must(open(t, path).Runs())), runs+1)
}

func TestARunGoesOnAfterItsLogIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		damage     func(t *testing.T, path string) error
		want, kept string
	}{
		"deleted":        {func(_ *testing.T, path string) error { return os.Remove(path) }, "sbx.db was deleted", ""},
		"folder deleted": {func(_ *testing.T, path string) error { return os.RemoveAll(filepath.Dir(path)) }, "sbx.db was deleted", ""},
		"WAL deleted":    {func(_ *testing.T, path string) error { return os.Remove(path + walFile) }, "-wal was deleted", "before.test "},
		"index deleted":  {func(_ *testing.T, path string) error { return os.Remove(path + shmFile) }, "-shm was deleted", "before.test "},
		"emptied":        {func(_ *testing.T, path string) error { return os.Truncate(path, 0) }, "sbx.db was emptied", ""},
		"overwritten":    {func(_ *testing.T, path string) error { return os.WriteFile(path, []byte("notes\n"), 0) }, "was set aside in", ""},
		"replaced": {func(t *testing.T, path string) error {
			return os.Rename(closedLog(t, "other.test"), path)
		}, "sbx.db was replaced", "other.test "},
	} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			db := open(t, path)
			var warnings []error
			db.Warn = func(err error) { warnings = append(warnings, err) }
			r := must(db.StartRun(Run{Name: "nightly"}))
			finishOld := must(r.Begin(allowed("before.test")))
			check(c.damage(t, path))

			_, err := r.Begin(allowed("refused.test"))
			wantError(t, err, c.want)
			must(r.Begin(allowed("after.test")))(Completion{Status: 200})
			finishOld(Completion{Status: 500})
			check(r.Flush())

			reader := open(t, path)
			entries := read(reader, Filter{})
			equal(t, "rows", hosts(entries), c.kept+"after.test")
			last := entries[len(entries)-1]
			equal(t, "run", last.Run, r.ID())
			equal(t, "rule", last.Rule, "after.test")
			equal(t, "status", last.Status, 200)
			run := func() Summary { return must(reader.summaries(`public_id = ?`, r.ID()))[0] }
			equal(t, "name", run().Name, "nightly")
			equal(t, "state", run().State, Running)
			check(r.End(Ending{Exit: 7}))
			equal(t, "exit", run().Exit, 7)
			wantSound(t, reader)
			if len(warnings) != 1 {
				t.Fatalf("the warnings are %v", warnings)
			}
			wantError(t, warnings[0], c.want)
		})
	}
}

func TestARunEndsInANewLog(t *testing.T) {
	path := tempPath(t)
	r := start(t, open(t, path))
	check(os.Remove(path))
	check(r.End(Ending{Exit: 7}))
	equal(t, "exit", must(open(t, path).Runs())[0].Exit, 7)
}

func TestASharedProxyFollowsItsRunsToANewLog(t *testing.T) {
	path := tempPath(t)
	proxy := open(t, path)
	old := must(proxy.JoinRun(path, start(t, open(t, path)).ID()))
	check(os.Remove(path))

	owner := open(t, path)
	young := must(proxy.JoinRun(path, start(t, owner).ID()))
	record(young, allowed("young.test"))
	record(old, allowed("old.test"))
	equal(t, "the young run", hosts(read(owner, Filter{Run: young.ID()})), "young.test")
	equal(t, "the old run", hosts(read(owner, Filter{Run: old.ID()})), "old.test")
}

func TestAnotherProgramsFileInTheLogsPlaceRefusesRequestsUntilItGoes(t *testing.T) {
	path, foreign := tempPath(t), filepath.Join(t.TempDir(), "notes.db")
	r := start(t, open(t, path))
	raw(foreign, `CREATE TABLE notes (a)`)
	before := must(os.ReadFile(foreign))
	check(os.Rename(foreign, path))
	for _, want := range []string{"was replaced", "another program's", "another program's"} {
		_, err := r.Begin(allowed("refused.test"))
		wantError(t, err, want)
	}
	equal(t, "untouched", bytes.Equal(must(os.ReadFile(path)), before), true)
	check(os.Remove(path))
	record(r, allowed("a.test"))
	equal(t, "rows", hosts(read(open(t, path), Filter{})), "a.test")
}

func TestALockedLogRefusesRequestsUntilItIsFree(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	must(db.sql.Exec(`PRAGMA busy_timeout = 1`))
	other := must(sql.Open("sqlite3", db.path+"?_txlock=immediate"))
	defer other.Close()
	tx := must(other.Begin())
	_, err := r.Begin(allowed("refused.test"))
	wantError(t, err, "locked by another process")
	_, err = db.StartRun(Run{})
	wantError(t, err, "end its transaction")
	check(tx.Rollback())
	record(r, allowed("a.test"))
	equal(t, "rows", hosts(read(db, Filter{})), "a.test")
}

// ruinRequests overwrites the first page of the table of requests, and leaves a run in the WAL.
func ruinRequests(t *testing.T, path string) {
	db := open(t, path)
	check(must(db.StartRun(Run{})).End(Ending{Exit: 0}))
	var offset int64
	check(db.sql.QueryRow(`SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'requests'`).Scan(&offset))
	check(db.disconnect(false))
	content := must(os.ReadFile(path))
	copy(content[offset:], "ruined")
	check(os.WriteFile(path, content, 0))
}

func TestACorruptLogIsSetAsideOnceByManyWhoNotice(t *testing.T) {
	path := closedLog(t, "old.test")
	ruinRequests(t, path)
	var recorders []*Recorder
	for range 8 {
		recorders = append(recorders, start(t, open(t, path)))
	}
	main, wal := must(os.Stat(path)), must(os.Stat(path+walFile))

	errs := make([]error, len(recorders))
	var wg sync.WaitGroup
	for i, r := range recorders {
		wg.Go(func() {
			_, errs[i] = r.Begin(allowed("refused.test"))
			record(r, allowed("a.test"))
		})
	}
	wg.Wait()

	dirs := must(filepath.Glob(path + asideSuffix + "*"))
	if len(dirs) != 1 {
		t.Fatalf("it was set aside in %q", dirs)
	}
	for _, err := range errs {
		wantError(t, err, "was set aside in "+dirs[0])
	}
	for file, before := range map[string]os.FileInfo{mainFile: main, walFile: wal} {
		after := must(os.Stat(filepath.Join(dirs[0], "sbx.db"+file)))
		equal(t, "sbx.db"+file+" is as it was", os.SameFile(before, after) && before.ModTime().Equal(after.ModTime()), true)
	}
	db := open(t, path)
	equal(t, "rows", len(read(db, Filter{})), len(recorders))
	equal(t, "runs", len(must(db.Runs())), len(recorders))
	wantSound(t, db)
}

func TestOpenSetsACorruptLogAsideAndAReaderDoesNot(t *testing.T) {
	path := closedLog(t, "old.test")
	for range 2 { // the second must not take the place of the first
		check(os.WriteFile(path, []byte("some notes\n"), 0o600))
		_, err := OpenExisting(path)
		wantError(t, err, "it is corrupt")
		equal(t, "after a reader", string(must(os.ReadFile(path))), "some notes\n")

		_, err = Open(path)
		wantError(t, err, "was set aside in "+path+asideSuffix)
		equal(t, "has advice", strings.Contains(hint.Of(err), "try again"), true)
	}
	copies := must(filepath.Glob(path + asideSuffix + "*/sbx.db"))
	equal(t, "copies", len(copies), 2)
	for _, file := range copies {
		equal(t, file, string(must(os.ReadFile(file))), "some notes\n")
	}
	record(start(t, open(t, path)), allowed("a.test"))
}
