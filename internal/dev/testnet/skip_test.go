package testnet

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// An endedTest records how a test was ended.
type endedTest struct {
	testing.TB
	how string
}

func (e *endedTest) Skip(...any)  { e.how = "skipped"; runtime.Goexit() }
func (e *endedTest) Fatal(...any) { e.how = "failed"; runtime.Goexit() }

func TestNoSkipIsSilentInCI(t *testing.T) {
	lacks := func(t testing.TB) { Lacks(t, "why") }
	leaves := func(t testing.TB) { LeaveTo(t, StepVM, "why") }
	for _, c := range []struct {
		ci, step     string
		skip         func(testing.TB)
		want, listed string
	}{
		{"", "test", lacks, "skipped", ""},
		{"true", "test", lacks, "failed", ""},
		{"true", "test", leaves, "skipped", "why; `.ci/run vm` runs it"},
		{"true", "vm", leaves, "failed", ""},
	} {
		list := filepath.Join(t.TempDir(), "skips")
		if err := os.WriteFile(list, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv("CI", c.ci)
		t.Setenv("SBX_TEST_STEP", c.step)
		t.Setenv("SBX_TEST_SKIPS", list)
		test := &endedTest{TB: t}
		var running sync.WaitGroup
		running.Go(func() { c.skip(test) })
		running.Wait()
		if listed, _ := os.ReadFile(list); test.how != c.want || !strings.Contains(string(listed), c.listed) {
			t.Errorf("CI=%s in step %s: it %s and listed %q; want that it %s and listed %q", c.ci, c.step, test.how, listed, c.want, c.listed)
		}
	}
}
