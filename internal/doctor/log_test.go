package doctor

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/audit"
	"sbx/internal/dev/testnet"
	"sbx/internal/hint"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLogIsJudgedAsARunWouldAndLeftAlone(t *testing.T) {
	for statement, want := range map[string]State{
		"SELECT 1":                   OK,
		"PRAGMA user_version = 9999": Failed,
		"PRAGMA application_id = 7":  Failed,
	} {
		path := filepath.Join(t.TempDir(), "sbx.db")
		log, err := audit.Open(path)
		must(t, err)
		must(t, log.Close())
		// While this stays open, the change is only in the write-ahead log.
		other, err := sql.Open("sqlite3", path)
		must(t, err)
		t.Cleanup(func() { other.Close() })
		_, err = other.Exec(statement)
		must(t, err)

		before, _ := os.ReadFile(path)
		check := checkLog(path, t.TempDir())
		if after, _ := os.ReadFile(path); check.State != want || !bytes.Equal(before, after) {
			t.Errorf("after %s: got %+v, want %s and the same file", statement, check, want)
		}
		if want == Failed {
			if _, err := audit.Open(path); err == nil || check.Detail != err.Error() || check.Fix != hint.Of(err) {
				t.Errorf("after %s: got %+v, but a run gets %v", statement, check, err)
			}
		}
	}
}

func TestUnwritableLog(t *testing.T) {
	testnet.NeedsOrdinaryUser(t)
	for _, file := range []string{"sbx.db", "sbx.db-wal", "."} {
		dir := t.TempDir()
		closed := filepath.Join(dir, file)
		if file != "." {
			must(t, os.WriteFile(closed, nil, 0o600))
		}
		must(t, os.Chmod(closed, 0o500))
		if check := checkLog(filepath.Join(dir, "sbx.db"), t.TempDir()); check.State != Failed || !strings.Contains(check.Fix, closed) {
			t.Errorf("with %s read-only: %+v", file, check)
		}
	}
}

func TestCorruptLogIsNotSaidToBeMoved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sbx.db")
	must(t, os.WriteFile(path, bytes.Repeat([]byte("no database "), 100), 0o600))
	check := checkLog(path, t.TempDir())
	if check.State != Failed || !strings.Contains(check.Detail, "corrupt") || strings.Contains(check.Detail, "aside") {
		t.Errorf("got %+v", check)
	}
}
