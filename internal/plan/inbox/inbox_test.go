package inbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sbx/internal/config"
	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
)

// A fixture is a real store, with the inbox of a run that is under way.
type fixture struct {
	*testing.T
	paths    config.Paths
	settings *config.Config
	store    *store.Store
	root     string
	inbox    *Inbox
}

func newFixture(t *testing.T, settings string, hidden ...string) *fixture {
	t.Helper()
	r := &fixture{T: t}
	home, err := filepath.EvalSymlinks(t.TempDir())
	r.must(err)
	r.paths = config.Paths{Home: home, Config: home + "/config", State: home + "/state"}
	r.root = home + "/project"
	r.must(errors.Join(os.Mkdir(r.root, 0o755), os.Mkdir(r.paths.Config, 0o700), os.WriteFile(r.paths.File(), []byte(settings), 0o600)))
	r.settings, err = config.Load(r.paths.File())
	r.must(err)
	r.store = r.openPlans()
	r.inbox = New(r.paths, r.store)
	_, err = r.inbox.Prepare(t.Context(), plan.Project{Root: r.root, Hidden: hidden})
	r.must(err)
	return r
}

func (r *fixture) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *fixture) openPlans() *store.Store {
	plans, err := store.Open(r.paths, r.settings, sandbox.DescribeProject)
	r.must(err)
	r.Cleanup(func() { _ = plans.Close() })
	return plans
}

func mkdirPlan(name string) string {
	return `{"root": ".", "description": "d", "operations": [{"op": "mkdir", "path": "` + name + `"}]}`
}

func (r *fixture) inDrop(name string) string { return filepath.Join(r.inbox.dir.drop(), name) }

func (r *fixture) put(name, content string) {
	r.must(os.WriteFile(r.inDrop(name), []byte(content), 0o644))
}

func (r *fixture) collect() []Result {
	r.Helper()
	results, err := Collect(r.paths, r.store)
	r.must(err)
	return results
}

func (r *fixture) finish() []Result {
	r.Helper()
	r.must(r.inbox.Collect(r.Context(), ""))
	if exists(string(r.inbox.dir)) {
		r.Error("the inbox is still there")
	}
	return r.inbox.Results
}

func (r *fixture) plans(want int) []store.Record {
	r.Helper()
	records, err := r.store.List()
	r.must(err)
	if len(records) != want {
		r.Fatalf("%d plans, want %d", len(records), want)
	}
	return records
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestHostileInbox(t *testing.T) {
	r := newFixture(t, "")
	outside := filepath.Join(r.paths.Home, "outside.json")
	r.must(os.WriteFile(outside, []byte(mkdirPlan("outside")), 0o644))
	r.must(os.Symlink(outside, r.inDrop("link.json")))
	r.must(syscall.Mkfifo(r.inDrop("pipe.json"), 0o644))
	r.must(os.MkdirAll(r.inDrop("folder.json/locked/deep"), 0o755))
	r.must(os.Chmod(r.inDrop("folder.json/locked"), 0))
	r.must(os.Mkdir(r.inDrop("locked.json"), 0))
	r.put("huge.json", "")
	r.must(os.Truncate(r.inDrop("huge.json"), 1<<34))
	r.put("bad\n\x1b\xff.json", "words")
	r.put("draft.tmp", mkdirPlan("draft"))
	r.put(strings.Repeat("n", 250)+".json", mkdirPlan("long"))
	r.put("unreadable.json", mkdirPlan("a"))
	r.must(errors.Join(os.Chmod(r.inDrop("unreadable.json"), 0), os.Chmod(r.inDrop(""), 0)))

	results := r.finish()
	r.plans(2)
	if len(results) != 9 {
		t.Fatalf("results: %v", results)
	}
	for _, result := range results {
		if strings.ContainsAny(result.String(), "\n\x1b") || result.Plan == "" && !exists(result.ReasonFile) {
			t.Errorf("raw text, or no reason kept: %q", result)
		}
	}
	if kept, _ := filepath.Glob(setAside(r.paths) + "/*.json"); len(kept) != 2 {
		t.Errorf("kept %q, want the malformed file and the draft", kept)
	}
	if info, err := os.Stat(outside); err != nil || info.Mode().Perm() == 0o600 {
		t.Errorf("the link's target was touched: %v", err)
	}
}

func TestCountlessFiles(t *testing.T) {
	r := newFixture(t, "")
	for i := range maxFiles + 50 {
		r.put(fmt.Sprint(i, ".tmp"), "")
	}
	r.put("z.json", mkdirPlan("a"))
	results := r.finish()
	if len(results) != maxFiles+1 || results[0].Plan == "" || !strings.Contains(results[maxFiles].String(), "discards the rest") {
		t.Errorf("%d results, from %v to %v", len(results), results[0], results[len(results)-1])
	}
}

func TestAFileIsLeftToItsWriter(t *testing.T) {
	r := newFixture(t, "")
	whole := mkdirPlan("a")
	for n := range len(whole) {
		r.put("p.json", whole[:n])
		r.must(os.Chtimes(r.inDrop("p.json"), time.Time{}, time.Now().Add(-time.Hour)))
		if results := r.collect(); len(results) > 0 {
			t.Fatalf("took %q: %v", whole[:n], results)
		}
	}
	r.put("p.json", whole)
	r.collect()
	r.plans(1)
}

func TestAKilledCollectorSubmitsOnce(t *testing.T) {
	for _, submitted := range []bool{false, true} {
		r := newFixture(t, "")
		r.put("p.json", mkdirPlan("a"))
		killed := errors.New("killed")
		c := collector{dir: r.inbox.dir, submit: func(data io.Reader, o store.Origin) (store.Record, error) {
			if submitted {
				_, err := r.store.Submit(data, o)
				r.must(err)
			}
			return store.Record{}, killed
		}}
		if err := c.collect(); !errors.Is(err, killed) {
			t.Fatal(err)
		}
		r.inbox.lease.Unlock() // as when the run is killed
		r.collect()
		r.plans(1)
		if exists(string(r.inbox.dir)) {
			t.Error("the inbox of a killed run stays")
		}
	}
}

func TestRunAndWorkerCollectTogether(t *testing.T) {
	r := newFixture(t, "")
	for i := range 5 {
		r.put(fmt.Sprint(i, ".json"), mkdirPlan("same"))
	}
	var workers sync.WaitGroup
	for range 3 {
		plans := r.openPlans()
		workers.Go(func() {
			if _, err := Collect(r.paths, plans); err != nil {
				t.Error(err)
			}
		})
	}
	results := r.finish()
	workers.Wait()
	if r.plans(5); len(results) != 5 {
		t.Errorf("the run heard of %v", results)
	}
}

func TestBindingKeepsOddNames(t *testing.T) {
	r := newFixture(t, "", "a\xff\n")
	origin, err := r.inbox.dir.origin()
	if err != nil || origin.Root != r.root || !slices.Equal(origin.Hidden, []string{"a\xff\n"}) {
		t.Errorf("got %+v, %v", origin, err)
	}
}
