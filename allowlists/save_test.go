package allowlists

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestEditLeavesABrokenListAlone(t *testing.T) {
	t.Parallel()
	const broken = "deny = [\n'a' 'b']"
	dir := listsIn(t, "default", broken)
	wantError(t, put(dir, "default", allow("n")), "default.toml:2:")
	if got := string(must(os.ReadFile(listPath(dir, "default")))); got != broken {
		t.Errorf("the list became %q", got)
	}
}

func TestEditDoesNotOverwriteAnotherSave(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	err := EditList(dir, "default", func(*List) (string, error) {
		save(t, listPath(dir, "default"), "deny = ['d']")
		return "allow = ['n']", nil
	})
	wantError(t, err, "another program saved")
}

func TestEditWaitsForAListThatWasMovedAside(t *testing.T) {
	t.Parallel()
	dir := listsIn(t, "default", guarded)
	path, edited := listPath(dir, "default"), make(chan error)
	check(t, os.Rename(path, path+"~"))
	go func() { edited <- put(dir, "default", allow("n.test")) }()
	holds(t, settleTime/6, "no list takes its place", func() bool { return stampOf(path) == stamp{} })
	check(t, os.Rename(path+"~", path))
	check(t, <-edited)
	if s := must(loadDefault(dir)); len(s.Rules()) != 3 {
		t.Errorf("rules: %v", s.Rules())
	}
}

func TestNewListWithAPresetsNameKeepsItsHosts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, put(dir, "pypi", allow("a.test")))
	if s := must(Load(Source{Dir: dir, Lists: []string{"pypi"}})); !allows(s, "pypi.org") || !allows(s, "a.test") {
		t.Errorf("rules: %v", s.Rules())
	}
}

func addAndExit(dir, host string) {
	if err := put(dir, "default", allow(host)); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(0)
}

func TestFiftyProcessesLoseNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet")
	w, _ := watch(t, dir, "default")
	results := make(chan error)
	for i := range 50 {
		go func() {
			host := fmt.Sprintf("h%d.test", i)
			cmd := exec.Command(must(os.Executable()), dir)
			cmd.Env = []string{"SBX_TEST_ADD=" + host, "GORACE=atexit_sleep_ms=0"}
			out, err := cmd.CombinedOutput()
			if err != nil || !allows(w.Current(), host) {
				err = fmt.Errorf("%s is not in force after its edit: %w %s", host, err, out)
			}
			results <- err
		}()
	}
	for range 50 {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
	if n := len(must(loadDefault(dir)).Rules()); n != 50 {
		t.Errorf("the list has %d rules", n)
	}
}
