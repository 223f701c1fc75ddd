package audit

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func startBatch(t *testing.T, db *DB, b Batch) (BatchID, func()) {
	id, end, err := db.StartBatch(b)
	check(err)
	t.Cleanup(end)
	return id, end
}

func statuses(b Batch) string {
	var words []string
	for _, f := range b.Forks {
		words = append(words, string(f.Status))
	}
	return strings.Join(words, " ")
}

func TestBatchKeepsEveryField(t *testing.T) {
	db := open(t, tempPath(t))
	want := Batch{Repo: "/r", GitDir: "/r/.git", URL: "u", Base: "abc", BaseBranch: "main", Check: "make test", Started: noon.Local(), Alive: true}
	want.ID, _ = startBatch(t, db, want)
	want.Forks = []Fork{{
		Number: 1, Run: "k3f9", Status: ForkDone, Agent: "claude", Model: "opus", Prompt: "'); DROP TABLE forks; --",
		Branch: "fix-1", Tip: "def", Log: "/l", Kept: "/k", Error: "e", PullRequest: "p",
		Exit: 2, Turns: 3, Commits: 4, Files: 5, Added: 6, Removed: 7, InputTokens: 8, OutputTokens: 9, CacheTokens: 10,
		Cost: new(0.25), Started: noon.Local(), Duration: time.Minute,
		Denied: []string{"a.test:443"}, Protected: []string{".envrc"}, CheckExit: new(0), Rank: 11, Pushed: true,
	}, {Number: 2, Status: ForkWaiting, Denied: []string{}, Protected: []string{}}}
	check(db.SaveFork(want.ID, Fork{Number: 1, Status: ForkRunning}))
	check(db.SaveFork(want.ID, want.Forks[1]))
	check(db.SaveFork(want.ID, want.Forks[0]))

	for _, id := range []BatchID{want.ID, BatchID(strings.ToUpper(string(want.ID))), Last} {
		if got := must(db.Batch(id)); !reflect.DeepEqual(got, want) {
			t.Errorf("batch %s:\n got %+v\nwant %+v", id, got, want)
		}
	}
}

func TestUnfinishedForksOfADeadBatchAreInterrupted(t *testing.T) {
	path := tempPath(t)
	db, reader := open(t, path), open(t, path)
	if _, err := reader.Batch(Last); !errors.Is(err, ErrNoBatch) {
		t.Errorf("before the first batch: %v", err)
	}
	forks := []Fork{{Number: 1, Status: ForkFailed}, {Number: 2, Status: ForkRunning}, {Number: 3, Status: ForkWaiting}}
	_, die := startBatch(t, db, Batch{Forks: forks})
	second, _ := startBatch(t, db, Batch{Forks: forks})
	die()

	batches := must(reader.Batches())
	equal(t, "dead", statuses(batches[0]), "failed interrupted interrupted")
	equal(t, "alive", statuses(batches[1]), "failed running waiting")
	equal(t, "last", must(reader.Batch(Last)).ID, second)
	if _, err := reader.Batch("nope"); err == nil {
		t.Error("found a batch that does not exist")
	}
}

func TestBatchOutlivesItsLog(t *testing.T) {
	path := tempPath(t)
	db := open(t, path)
	id, _ := startBatch(t, db, Batch{Repo: "/r"})
	check(os.RemoveAll(filepath.Dir(path)))
	check(db.SaveFork(id, Fork{Number: 1, Status: ForkRunning}))

	b := must(open(t, path).Batch(id))
	equal(t, "repo", b.Repo, "/r")
	equal(t, "status", statuses(b), "running")
}

func TestSpend(t *testing.T) {
	db := open(t, tempPath(t))
	tomorrow := noon.AddDate(0, 0, 1)
	run := func(project string) RunID {
		r := must(db.StartRun(Run{Project: project}))
		check(r.End(Ending{Exit: 0}))
		return r.ID()
	}
	spend := func(run RunID, usd *float64, when time.Time) {
		check(db.write(func(tx *sql.Tx) error { return saveSpend(tx, run, usd, when) }))
	}
	early, overnight, killed := run("/a"), run("/b"), run("/a")
	spend(early, new(1.5), noon)
	spend(early, new(1.5), tomorrow) // saved again, as after a check
	spend(early, nil, tomorrow)
	spend(overnight, nil, noon)
	spend(overnight, new(0.25), tomorrow)
	spend(killed, nil, noon)
	check(db.maintain(t.Context(), Retention{Keep: time.Hour}, tomorrow))

	first, second := Spend{Day(noon), 1.5, 2, 1}, Spend{Day(tomorrow), 0.25, 1, 0}
	for _, test := range []struct {
		scope Scope
		want  []Spend
	}{
		{Scope{}, []Spend{first, second}},
		{Scope{Since: noon.Add(time.Millisecond)}, []Spend{second}},
		{Scope{Project: "/a"}, []Spend{first}},
		{Scope{Runs: []RunID{killed}}, []Spend{{Day(noon), 0, 1, 1}}},
		{Scope{Project: "/elsewhere"}, nil},
	} {
		if got := must(db.SpendIn(test.scope)); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%+v: got %v, want %v", test.scope, got, test.want)
		}
	}
}

func TestOnlyAgentsThatStartedSpend(t *testing.T) {
	db := open(t, tempPath(t))
	id, _ := startBatch(t, db, Batch{Forks: []Fork{{Number: 1, Run: "a2a2"}, {Number: 2, Agent: "claude"}}})
	equal(t, "days", len(must(db.SpendIn(Scope{}))), 0)

	check(db.SaveFork(id, Fork{Number: 2, Agent: "claude", Run: "b2b2", Cost: new(0.5)}))
	equal(t, "dollars", must(db.SpendIn(Scope{}))[0].USD, 0.5)
}
