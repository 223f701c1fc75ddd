package allowlists

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"sbx/internal/dev/testnet"
)

const (
	wildcard = "allow = ['*.a.test']\n"
	guarded  = wildcard + "deny = ['x.a.test']\n"
)

func watch(t testing.TB, dir string, lists ...string) (*Watcher, chan error) {
	reports := make(chan error, 100)
	w, err := Watch(Source{Dir: dir, Lists: lists}, func(err error) { reports <- err })
	check(t, err)
	t.Cleanup(func() { check(t, w.Close()) })
	return w, reports
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Fatalf("never: %s", what)
		}
	}
}

// holds asks like a steady stream of requests, for d.
func holds(t *testing.T, d time.Duration, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); time.Since(start) < d; time.Sleep(2 * time.Millisecond) {
		if !condition() {
			t.Fatalf("not always: %s", what)
		}
	}
}

func nextReport(t *testing.T, reports chan error) error {
	t.Helper()
	eventually(t, "a report", func() bool { return len(reports) > 0 })
	return <-reports
}

// isGuarded reports whether the rules of the text guarded are in force.
func (w *Watcher) isGuarded() bool {
	s := w.Current()
	return allows(s, "ok.a.test") && !allows(s, "x.a.test")
}

func TestOwnEditsCountAtOnce(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "not-yet")
	w, _ := watch(t, dir, "default")
	for i := range 20 {
		host := fmt.Sprintf("h%d.test", i)
		allowed := fmt.Sprintf("allow = [%q]\n", host)
		denied := allowed + fmt.Sprintf("deny = [%q]\n", host)
		for _, step := range []struct {
			text    string
			allowed bool
		}{{allowed, true}, {denied, false}, {"", false}, {allowed, true}, {"", false}} {
			check(t, EditList(dir, "default", func(*List) (string, error) { return step.text, nil }))
			if allows(w.Current(), host) != step.allowed {
				t.Fatalf("%s: the next request does not see the edit", host)
			}
		}
	}
	if s := w.Current(); s != w.Current() {
		t.Error("unchanged files give a new Set")
	}
}

func TestGrantKeepsItsDeadline(t *testing.T) {
	dir, deadline := t.TempDir(), time.Now().Add(2*time.Second)
	check(t, put(dir, "default", allow("a.test").until(deadline)))
	check(t, put(dir, "default", allow("b.test")))
	w, _ := watch(t, dir, "default")
	if s, a := w.Current(), target("a.test"); !s.Decide(Query{Target: a, Time: deadline.Add(-1)}).Allowed() || s.Decide(Query{Target: a, Time: deadline}).Reason != ReasonExpired {
		t.Errorf("rules: %v", s.Rules())
	}
}

// The clock is the test's own here, so a slow machine cannot blur the result.
func TestOutsideEditWidensOnlyOnceSettled(t *testing.T) {
	t.Parallel()
	dir := listsIn(t, "default", guarded)
	origin := must(listOrigin(dir, "default"))
	f := watchFile(origin, time.Now(), true)
	for _, part := range []string{"", wildcard} {
		save(t, origin.File, part)
		f.update(time.Now())
		if f.update(f.since.Add(settleTime - 1)); len(f.good.Rules) != 2 {
			t.Fatalf("%q counts before it has settled", part)
		}
	}
	eventually(t, "the settled file counts", func() bool {
		f.update(f.since.Add(settleTime))
		return len(f.good.Rules) == 1
	})
}

func TestSavesNeverAdmitADeniedHostNorDropAnAllowedOne(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := listPath(dir, "default")
	// sbx once wrote the very text that a save passes through.
	check(t, put(dir, "default", allow("*.a.test")))
	half := string(must(os.ReadFile(path)))
	whole := half + "deny = ['x.a.test']\n"
	save(t, path, whole)
	w, _ := watch(t, dir, "default")
	for i := range 10 {
		for _, step := range []func(){
			func() { save(t, path, "") },
			func() { save(t, path, half) },
			func() { save(t, path, half+"deny = ['x.a") },
			func() { check(t, os.Rename(path, path+"~")) },
			func() { save(t, path+".new", fmt.Sprint(whole, "# ", i)); check(t, os.Rename(path+".new", path)) },
		} {
			step()
			holds(t, 10*time.Millisecond, "the rules stay", w.isGuarded)
		}
	}
	save(t, path, half)
	eventually(t, "a real removal counts", func() bool { return allows(w.Current(), "x.a.test") })
}

func TestOpenWriterHoldsAnEditBack(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		testnet.Lacks(t, "only Linux tells whether a file is open for writing")
	}
	dir := listsIn(t, "default", guarded)
	w, reports := watch(t, dir, "default")
	f := must(os.Create(listPath(dir, "default")))
	defer f.Close()
	must(f.WriteString(wildcard))
	edited := make(chan error, 1)
	go func() { edited <- put(dir, "default", allow("n.test")) }()
	eventually(t, "the writer is reported", func() bool {
		holds(t, time.Millisecond, "the rules stay", w.isGuarded)
		return len(reports) > 0
	})
	wantError(t, <-reports, "default.toml is still being written")
	wantError(t, <-edited, "default.toml is still being written")
	check(t, f.Close())
	eventually(t, "the closed file counts", func() bool { return allows(w.Current(), "x.a.test") })
}

func TestNewDenyDoesNotWait(t *testing.T) {
	t.Parallel()
	dir := listsIn(t, "default", wildcard)
	w, _ := watch(t, dir, "default")
	if w.isGuarded() {
		t.Fatal("denied from the start")
	}
	for _, text := range []string{guarded, "", "broken"} {
		if save(t, listPath(dir, "default"), text); !w.isGuarded() {
			t.Fatalf("the deny rule is not in force after saving %q", text)
		}
	}
}

func TestBrokenListKeepsItsRulesAndIsReportedOnce(t *testing.T) {
	t.Parallel()
	for _, broken := range []string{"\nallow = [", "\ninclude = ['nope']"} {
		dir := listsIn(t, "default", guarded, "other", "")
		w, reports := watch(t, dir, "default", "other")
		save(t, listPath(dir, "default"), broken)
		wantError(t, nextReport(t, reports), "default.toml:2:")

		check(t, put(dir, "other", deny("y.a.test")))
		if allows(w.Current(), "y.a.test") {
			t.Error("one broken list holds up a deny rule in another")
		}
		holds(t, 2*settleTime, "the last good rules stay, in silence", func() bool { return w.isGuarded() && len(reports) == 0 })

		save(t, listPath(dir, "default"), "allow = ['b.test']")
		eventually(t, "the fixed list counts", func() bool { return allows(w.Current(), "b.test") && !allows(w.Current(), "ok.a.test") })
	}
}

func TestBrokenListStopsTheStart(t *testing.T) {
	_, err := Watch(Source{Dir: listsIn(t, "default", "allow = ["), Lists: []string{"default"}}, nil)
	wantError(t, err, "default.toml:1:")
}

func TestDeletedListKeepsItsDenies(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"default", "github"} { // one may be missing, and the other is a preset too
		dir := listsIn(t, name, "include = ['inner']\nallow = ['b.test']\ndeny = ['x.a.test']",
			"inner", "allow = ['c.test']\ndeny = ['y.a.test']", "other", wildcard)
		w, reports := watch(t, dir, name, "other")
		check(t, os.Remove(listPath(dir, name)))
		wantError(t, nextReport(t, reports), name+".toml was deleted")
		for _, host := range []string{"x.a.test", "y.a.test", "b.test", "c.test", "github.com"} {
			if allows(w.Current(), host) || !w.isGuarded() {
				t.Errorf("without %s.toml, %s is allowed", name, host)
			}
		}
		save(t, listPath(dir, name), "")
		eventually(t, "an empty file drops them", func() bool { return allows(w.Current(), "x.a.test") })
	}
}

func TestEditsAreNoticedWithoutRequests(t *testing.T) {
	t.Parallel()
	dir, dotfile := t.TempDir(), filepath.Join(t.TempDir(), "list")
	save(t, dotfile, "allow = ['a.test']")
	check(t, os.Symlink(dotfile, listPath(dir, "default")))
	w, _ := watch(t, dir, "default")
	inForce := func(host string) func() bool { return func() bool { return allows(w.state.Load().set, host) } }

	save(t, listPath(dir, "new"), "allow = ['b.test']")
	save(t, dotfile, "include = ['new']")
	eventually(t, "a link's target is followed", inForce("b.test"))
	save(t, listPath(dir, "new"), "allow = ['c.test']")
	eventually(t, "a new include is followed", inForce("c.test"))

	swapped := listsIn(t, "default", "allow = ['d.test']")
	check(t, os.Rename(dir, filepath.Join(t.TempDir(), "old")))
	check(t, os.Rename(swapped, dir))
	eventually(t, "a swapped directory is followed", inForce("d.test"))
}

func BenchmarkCurrent(b *testing.B) {
	w, _ := watch(b, listsIn(b, "default", guarded), "default")
	for b.Loop() {
		w.Current()
	}
}

// BenchmarkOutsideRemoval measures from a save to its effect.
func BenchmarkOutsideRemoval(b *testing.B) {
	dir := listsIn(b, "default", "")
	w, _ := watch(b, dir, "default")
	for b.Loop() {
		b.StopTimer()
		check(b, put(dir, "default", allow("a.test")))
		w.Current()
		b.StartTimer()
		save(b, listPath(dir, "default"), "")
		for start := time.Now(); allows(w.state.Load().set, "a.test") && time.Since(start) < 5*time.Second; {
			time.Sleep(time.Millisecond)
		}
	}
}

// BenchmarkReload measures from a save of 100,000 rules to its effect.
func BenchmarkReload(b *testing.B) {
	for name, text := range map[string]string{
		"plain": manyRules(100_000, false), "tables": manyRules(100_000, true),
		"denies": "deny" + strings.TrimPrefix(manyRules(100_000, false), "allow"),
	} {
		b.Run(name, func(b *testing.B) {
			dir := listsIn(b, "default", text, "extra", "allow = ['a.test']")
			w, _ := watch(b, dir, "default")
			time.Sleep(2 * pollInterval) // until it has events
			for included := true; b.Loop(); included = !included {
				save(b, listPath(dir, "default"), map[bool]string{true: "include = ['extra']\n"}[included]+text)
				for start := time.Now(); allows(w.state.Load().set, "a.test") != included; time.Sleep(time.Millisecond) {
					if time.Since(start) > time.Minute {
						b.Fatal("the save has no effect")
					}
				}
			}
		})
	}
}
