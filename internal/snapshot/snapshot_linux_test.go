package snapshot

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sbx/internal/config"
	"sbx/internal/dev/testnet"
	"sbx/internal/statefile"
)

// A fixture is a project and its store.
type fixture struct {
	testing.TB
	*Store
	root string
}

func newFixture(t testing.TB, script string) fixture {
	root := t.TempDir()
	x := fixture{t, Open(config.Paths{State: t.TempDir()}, root), root}
	x.must(os.MkdirAll(x.dir, 0o700))
	x.sh(script)
	return x
}

func (x fixture) must(err error) {
	x.Helper()
	if err != nil {
		x.Fatal(err)
	}
}

func (x fixture) sh(script string) {
	x.Helper()
	cmd := exec.CommandContext(x.Context(), "sh", "-ec", script)
	cmd.Dir = x.root
	if out, err := cmd.CombinedOutput(); err != nil {
		x.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// take commits a snapshot, and returns how many files it read.
func (x fixture) take(req Request) (t *Tree, read int) {
	x.Helper()
	var reads atomic.Int64
	req.Roots, req.Progress = []string{x.root}, func(done, _ int64) {
		if done > 0 {
			reads.Add(1)
		}
	}
	req.MustSave = func(string, []string) bool { return false }
	if req.Limit == 0 {
		req.Limit = math.MaxInt64
	}
	t, err := x.Take(x.Context(), req)
	x.must(err)
	x.must(x.Commit(t))
	return t, int(reads.Load())
}

// settled takes snapshots until one can be trusted wholly.
func (x fixture) settled() *Tree {
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		t, _ := x.take(Request{})
		racy := false
		for _, e := range t.All() {
			racy = racy || e.racy
		}
		if !racy {
			return t
		}
	}
	x.Fatal("the files never settled")
	return nil
}

func (x fixture) skipped(t *Tree, why Reason) (names []string) {
	for path, e := range t.All() {
		if e.Skipped == why {
			names = append(names, "."+path[len(x.root):])
		}
	}
	return names
}

func (x fixture) changed(before, after *Tree) (names []string) {
	for _, c := range Diff(before, after) {
		if !c.TimeOnly() {
			names = append(names, "."+c.Path[len(x.root):])
		}
	}
	return names
}

func expect(t *testing.T, what string, got []string, want string) {
	t.Helper()
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("%s: got %q, want %s", what, got, want)
	}
}

func TestUnchangedDataIsNeitherReadNorStoredAgain(t *testing.T) {
	x := newFixture(t, "mkdir d; seq 100000 >big; cp big d/copy; echo a >a; echo b >d/b")
	x.SetLatest(x.settled())
	first, added := x.Latest(), x.Added()
	if added > 2*588895 {
		t.Errorf("two equal files took %d bytes", added)
	}
	second, read := x.take(Request{Previous: first})
	if read != 0 || x.Added() != added || second.Sum() != first.Sum() {
		t.Errorf("it read %d files, and added %d bytes", read, x.Added()-added)
	}

	x.sh("cp -p d/b old; echo B >d/b; touch -r old d/b; rm old") // only the change time tells
	third, read := x.take(Request{Previous: second})
	if expect(t, "changes", x.changed(second, third), "./d/b"); read != 1 {
		t.Errorf("it read %d files, want 1", read)
	}
}

func TestAFileOfTheSameTickIsReadAgain(t *testing.T) {
	x := newFixture(t, "echo a >a")
	first := x.settled()
	first.Find(x.root + "/a").racy = true
	if _, read := x.take(Request{Previous: first}); read != 1 {
		t.Errorf("it read %d files, want 1", read)
	}
}

func TestLargestFoldersAreLeftOut(t *testing.T) {
	x := newFixture(t, `mkdir -p .git data/raw data/small video src
		truncate -s 900 .git/pack; truncate -s 800 data/raw/1; truncate -s 100 data/small/1; truncate -s 500 video/1; truncate -s 10 src/1`)
	for limit, want := range map[int64]string{2310: "", 2000: "./data/raw", 1100: "./data/raw ./video", 950: "./data ./video", 20: "./.git ./data ./video"} {
		tree, _ := x.take(Request{Limit: limit})
		got := x.skipped(tree, TooLarge)
		if limit < 1000 { // the two parts of data go one after the other
			want = strings.Replace(want, "./data", "./data/raw ./data/small", 1)
		}
		expect(t, fmt.Sprint("limit ", limit), got, want)
	}

	x.sh("for i in $(seq 200); do truncate -s 1000 photo$i; done")
	tree, _ := x.take(Request{Limit: 5000})
	expect(t, "too many to name", x.skipped(tree, TooLarge), ".")
}

func TestAfterARunTheSmallestFilesAreSaved(t *testing.T) {
	x := newFixture(t, "")
	before, _ := x.take(Request{})
	x.sh("echo a >small; seq 100000 >big")
	after, _ := x.take(Request{Previous: before, AfterRun: true, Limit: 10_000})
	if expect(t, "changes", x.changed(before, after), "./big ./small"); after.Find(x.root+"/big").IsSaved() || !after.Find(x.root+"/small").IsSaved() {
		t.Error("the wrong file was saved")
	}
}

func TestRebuildableFolders(t *testing.T) {
	x := newFixture(t, `mkdir -p node_modules/x .venv/bin target mixed/bin photos
		touch .venv/pyvenv.cfg target/CACHEDIR.TAG mixed/pyvenv.cfg mixed/main.py photos/1`)
	before, _ := x.take(Request{})
	const want = "./.venv ./node_modules ./target"
	expect(t, "before", x.skipped(before, Rebuildable), want)

	x.sh("touch photos/CACHEDIR.TAG")
	marked, _ := x.take(Request{Previous: before})
	expect(t, "marked by the user", x.skipped(marked, Rebuildable), "./.venv ./node_modules ./photos ./target")
	after, _ := x.take(Request{Previous: before, AfterRun: true})
	expect(t, "marked by a run", x.skipped(after, Rebuildable), want)
}

func TestUnreadableEntries(t *testing.T) {
	testnet.NeedsOrdinaryUser(t)
	x := newFixture(t, "mkdir d; echo a >d/a; echo b >b")
	before, _ := x.take(Request{})
	x.sh("echo A >d/a; echo B >b; chmod 0 d b")
	defer x.sh("chmod 700 d")
	after, _ := x.take(Request{Previous: before, AfterRun: true})
	expect(t, "after a run", x.changed(before, after), "./b ./d ./d/a")
	next, _ := x.take(Request{})
	expect(t, "with the modes back", x.skipped(next, Unreadable), "./b ./d")
}

func TestInterruptedSnapshotFails(t *testing.T) {
	x := newFixture(t, "echo a >a")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := x.Take(ctx, Request{Roots: []string{x.root}, Limit: 1000}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAnObjectThatAPowerCutLeftShortIsSavedAgain(t *testing.T) {
	x := newFixture(t, "mkdir d; echo a >d/a")
	tree := x.settled()
	sum := tree.Find(x.root + "/d/a").Sum
	x.must(os.Truncate(x.object(sum), 0))
	x.must(writeUnsynced(x.latestFile(), latest{formatVersion, tree.Sum(), "an earlier boot"}))
	x.take(Request{Previous: x.Latest()})
	x.must(x.Verify(t.Context(), sum))
}

func TestAnObjectThatWasDeletedIsSavedAgain(t *testing.T) {
	x := newFixture(t, "echo a >a")
	tree := x.settled()
	x.SetLatest(tree)
	sum := tree.Find(x.root + "/a").Sum
	x.must(os.Remove(x.object(sum)))
	x.take(Request{Previous: x.Latest()})
	x.must(x.Verify(t.Context(), sum))
}

func TestDamageIsReportedAndThenMended(t *testing.T) {
	for _, name := range []string{"/d", "/d/a"} {
		x := newFixture(t, "mkdir d; echo a >d/a")
		tree := x.settled()
		x.SetLatest(tree)
		sum := tree.Find(x.root + name).Sum
		data, err := x.Read(sum)
		x.must(err)
		data[len(data)-1]++
		x.must(os.WriteFile(x.object(sum), data, 0o600))
		if _, err = x.Load(tree.Sum()); err == nil {
			err = x.Verify(t.Context(), sum)
		}
		if !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
		x.take(Request{Previous: x.Latest()})
		x.must(x.Verify(t.Context(), sum))
	}
}

// record stores a finished run, in which script is the command.
func (x fixture) record(id, script string) Record {
	run, err := x.NewRun()
	x.must(err)
	before, _ := x.take(Request{})
	run.Run, run.Project, run.Before = id, "/caf\xe9", before.Sum()
	x.must(run.Start())
	x.sh(script)
	run.Stop()
	after, _ := x.take(Request{Previous: before, AfterRun: true})
	run.After = after.Sum()
	x.must(run.Finish())
	return run.Record
}

func TestPruneKeepsWhatRecordsNeed(t *testing.T) {
	x := newFixture(t, "echo first >a; echo shared >b")
	x.record("old", "echo second >a")
	kept := x.record("new", "echo third >a")
	dropOld := func(r Record) bool { return r.Run == "old" }

	lock, err := x.Use(t.Context())
	x.must(err)
	if err := x.Prune(dropOld); !errors.Is(err, statefile.ErrLocked) {
		t.Errorf("a store in use: got %v", err)
	}
	lock.Unlock()
	x.must(x.Prune(dropOld))

	records, err := x.Records()
	if err != nil || len(records) != 1 || records[0].After != kept.After || records[0].Project != "/caf\xe9" {
		t.Errorf("the records are %+v, %v", records, err)
	}
	objects, _ := filepath.Glob(x.objects() + "/*/*")
	var contents []string
	for _, object := range objects {
		if data, _ := os.ReadFile(object); data[0] != listingFormat {
			contents = append(contents, strings.TrimSpace(string(data)))
		}
	}
	slices.Sort(contents)
	expect(t, "objects", contents, "second shared third")
}

func TestPruneLeavesAStoreFromANewerRelease(t *testing.T) {
	x := newFixture(t, "echo a >a")
	r := x.record("run", "rm a")
	x.must(os.WriteFile(filepath.Join(r.Dir, recordFile), []byte(`{"version": 99}`), 0o600))
	if _, newer := errors.AsType[*statefile.NewerError](x.Prune(func(Record) bool { return true })); !newer {
		t.Error("it was not refused")
	}
	_, err := x.Load(r.Before)
	x.must(err)
}

func BenchmarkUnchanged(b *testing.B) {
	x := newFixture(b, "for i in $(seq 1250); do d=$((i/50))/$i; mkdir -p $d; for f in 1 2 3 4 5 6 7 8 9 10 11 12; do echo $i $f >$d/file$f; done; done")
	x.SetLatest(x.settled())
	for b.Loop() {
		before, _ := x.take(Request{Previous: x.Latest()})
		x.SetLatest(before)
		x.take(Request{Previous: before, AfterRun: true})
	}
}
