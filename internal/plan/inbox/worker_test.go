package inbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// work runs a new worker once, with its clock set ahead, and returns what it said.
func (r *fixture) work(ahead time.Duration) string {
	r.Helper()
	var said strings.Builder
	start := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	w := Worker{
		Paths: r.paths, Settings: r.settings, Store: r.store,
		Print: func(line string) { said.WriteString(line + "\n") },
		now:   func() time.Time { return start.Add(ahead) },
	}
	r.must(w.Once(r.Context()))
	return said.String()
}

// approved submits and approves a plan for each name, which makes that directory.
func (r *fixture) approved(names ...string) {
	r.Helper()
	for _, name := range names {
		r.put(name+".json", mkdirPlan(name))
	}
	r.finish()
	for _, record := range r.plans(len(names)) {
		r.must(r.store.Approve(record.ID, record.Digest))
	}
}

func (r *fixture) wantTree(want string) {
	r.Helper()
	entries, err := os.ReadDir(r.root)
	r.must(err)
	got := ""
	for _, entry := range entries {
		got += entry.Name()
	}
	if got != want {
		r.Fatalf("the tree has %q, want %q", got, want)
	}
}

func TestWorkerKeepsOrderAndRateOverRestarts(t *testing.T) {
	r := newFixture(t, "[plan]\nrate = 2\n")
	r.approved("a", "b", "c")
	r.work(0)
	r.wantTree("ab")
	r.work(59 * time.Second)
	r.wantTree("ab")
	r.must(os.Remove(filepath.Join(r.root, "a")))
	r.work(time.Minute)
	r.wantTree("bc")
}

func TestWorkerAppliesOnlyWhatIsApproved(t *testing.T) {
	r := newFixture(t, "[plan.auto]\nmax-operations = 1\n")
	r.put("a.json", mkdirPlan("a"))
	r.put("b.json", mkdirPlan("b"))
	r.put("c.json", mkdirPlan(".git/hooks"))
	if said := r.work(0); strings.Count(said, "waits for approval") != 1 || strings.Count(said, "cannot be applied") != 1 {
		t.Errorf("it said:\n%s", said)
	}
	if said := r.work(time.Hour); said != "" {
		t.Errorf("it said again:\n%s", said)
	}
	r.wantTree("a")
}

func TestWorkerRetriesAndGivesUp(t *testing.T) {
	r := newFixture(t, "")
	r.approved("a", "b")
	away := r.root + ".away" // as when a disk is not mounted
	r.must(os.Rename(r.root, away))
	for _, step := range []struct {
		at   time.Duration
		want string
	}{{0, "tried again"}, {29 * time.Second, ""}, {30 * time.Second, "tried again"}, {90 * time.Second, "gave up"}} {
		if said := r.work(step.at); !strings.Contains(said, step.want) || step.want == "" && said != "" {
			t.Fatalf("at %v it said %q, want %q", step.at, said, step.want)
		}
	}
	r.must(os.Rename(away, r.root))
	r.work(time.Hour)
	r.wantTree("b")
	r.must(r.store.Approve(r.plans(2)[0].ID, ""))
	r.work(2 * time.Hour)
	r.wantTree("ab")
}
