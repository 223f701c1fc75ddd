package audit

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sbx/allowlists"
	"sbx/internal/hint"
)

func TestMain(m *testing.M) {
	if path := os.Getenv(childVariable); path != "" {
		child(path)
		return
	}
	goleak.VerifyTestMain(m)
}

var noon = time.Date(2027, 1, 7, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "state", "sbx.db") }

func open(t testing.TB, path string) *DB {
	db := must(Open(path))
	t.Cleanup(func() { db.Close() })
	return db
}

func start(t testing.TB, db *DB) *Recorder {
	r := must(db.StartRun(Run{Command: []string{"true"}}))
	t.Cleanup(func() { r.release() })
	return r
}

// raw runs SQL as another program would.
func raw(path, statements string) {
	db := must(sql.Open("sqlite3", path))
	must(db.Exec(statements))
	check(db.Close())
}

func allowed(host string) Request {
	target := must(allowlists.ParseTarget(host, 443))
	rule := &allowlists.Rule{Pattern: target.Pattern(), Origin: allowlists.Origin{List: "default", File: "/c/default.toml", Line: 7}}
	return Request{Time: noon, Kind: "connect", Target: target,
		Decision: allowlists.Decision{Verdict: allowlists.Allowed, Reason: allowlists.ReasonListed, Rule: rule}}
}

func denied(host string) Request {
	return Request{Time: noon, Kind: "connect", Target: must(allowlists.ParseTarget(host, 443)),
		Decision: allowlists.Decision{Verdict: allowlists.Denied, Reason: allowlists.ReasonUnlisted}}
}

var overruled = Completion{Decision: allowlists.Decision{Verdict: allowlists.Denied, Reason: allowlists.ReasonPrivateAddress}}

func record(r *Recorder, requests ...Request) {
	for _, request := range requests {
		must(r.Begin(request))(Completion{})
	}
}

func read(db *DB, filter Filter) (all []Entry) {
	check(db.writer.flush())
	check(db.Read(filter, func(page []Entry) error {
		all = append(all, page...)
		return nil
	}))
	return all
}

func hosts(entries []Entry) string {
	var names []string
	for _, e := range entries {
		names = append(names, e.Host)
	}
	return strings.Join(names, " ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error()+"\n"+hint.Of(err), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
