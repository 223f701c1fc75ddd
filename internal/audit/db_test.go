package audit

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
)

func TestFilesArePrivate(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	path := tempPath(t)
	record(start(t, open(t, path)), allowed("a.test"))
	equal(t, "folder", must(os.Stat(filepath.Dir(path))).Mode().Perm(), 0o700)
	files := must(filepath.Glob(path + "*"))
	if want := []string{path, path + "-lock", path + "-shm", path + "-wal"}; !slices.Equal(files, want) {
		t.Errorf("the files are %q, want %q", files, want)
	}
	for _, file := range files {
		equal(t, file, must(os.Stat(file)).Mode().Perm(), 0o600)
	}
}

func TestSettingsTookEffect(t *testing.T) {
	db := open(t, tempPath(t))
	for pragma, want := range map[string]string{
		"journal_mode": "wal", "synchronous": "1", "auto_vacuum": "2", "busy_timeout": "10000",
		"journal_size_limit": "16777216", "user_version": strconv.Itoa(oldestVersion + len(upgrades)),
	} {
		var got string
		check(db.sql.QueryRow("PRAGMA " + pragma).Scan(&got))
		equal(t, pragma, got, want)
	}

	// An immediate transaction holds the write lock before its first statement.
	tx := must(db.sql.Begin())
	defer func() { check(tx.Rollback()) }()
	other := must(connect(db.path, "_busy_timeout=0"))
	defer other.Close()
	_, err := other.Exec(`DELETE FROM runs`)
	wantError(t, err, "locked")
}

func TestOddPaths(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a?b#c %41", "sbx.db")
	record(start(t, open(t, path)), allowed("a.test"))
	link := filepath.Join(t.TempDir(), "link.db")
	check(os.Symlink(path, link))
	db := open(t, link)
	equal(t, "through a link", hosts(read(db, Filter{})), "a.test")
	equal(t, "state", must(db.Runs())[0].State, Running)
}

func TestOpenExistingMakesNothing(t *testing.T) {
	path := tempPath(t)
	if _, err := OpenExisting(path); !errors.Is(err, ErrNoLog) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(filepath.Dir(path)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder: %v", err)
	}
}

func TestOthersFilesAreRefusedUntouched(t *testing.T) {
	for name, c := range map[string]struct {
		make func(t *testing.T, path string)
		want string
	}{
		"newer": {func(_ *testing.T, path string) {
			check(must(Open(path)).Close())
			raw(path, `PRAGMA user_version = 99`)
		}, "version 99, from a newer sbx"},
		"newer, left by a kill": {func(t *testing.T, path string) {
			live := open(t, tempPath(t))
			must(live.sql.Exec(`PRAGMA user_version = 99`)) // so far only in the WAL
			for _, suffix := range []string{"", "-wal"} {
				check(os.WriteFile(path+suffix, must(os.ReadFile(live.path+suffix)), 0o600))
			}
		}, "upgrade sbx"},
		"never released": {func(_ *testing.T, path string) {
			check(must(Open(path)).Close())
			raw(path, `PRAGMA user_version = 6`)
		}, "version 6, which no release"},
		"foreign": {func(_ *testing.T, path string) { raw(path, `CREATE TABLE notes (a)`) }, "another program's"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "sbx.db")
			c.make(t, path)
			content := func() []byte {
				wal, _ := os.ReadFile(path + "-wal")
				return append(must(os.ReadFile(path)), wal...)
			}
			before := content()
			_, err := Open(path)
			wantError(t, err, c.want)
			if !bytes.Equal(content(), before) {
				t.Error("the file was changed")
			}
		})
	}
}

func TestUserOfADeletedLogLeavesTheNewOneAlone(t *testing.T) {
	path := tempPath(t)
	old := open(t, path)
	record(start(t, old), allowed("old.test"))
	check(old.writer.flush())
	check(os.Remove(path))

	r := start(t, open(t, path))
	record(r, allowed("a.test"))
	check(old.Close())
	record(r, allowed("b.test"))
	equal(t, "rows", hosts(read(open(t, path), Filter{})), "a.test b.test")
}

func TestABackupOpensWhole(t *testing.T) {
	db, backup := open(t, tempPath(t)), filepath.Join(t.TempDir(), "sbx.db")
	check(must(db.StartRun(Run{Name: "before"})).End(Ending{Exit: 0}))
	must(db.sql.Exec(`VACUUM INTO ?`, backup))

	restored := open(t, backup)
	check(must(restored.StartRun(Run{Name: "after"})).End(Ending{Exit: 0}))
	equal(t, "runs", len(must(restored.Runs())), 2)
	equal(t, "mode", must(os.Stat(backup+walFile)).Mode(), 0o600)
}
