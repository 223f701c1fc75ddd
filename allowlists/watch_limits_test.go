package allowlists

import (
	"os"
	"syscall"
	"testing"
)

// The limit is the whole process's, so this test must not be parallel.
func TestChangeWithoutDescriptorsAllowsNothing(t *testing.T) {
	dir := listsIn(t, "default", guarded, "next", "allow = ['b.test']", "other", "allow = ['c.test']\ndeny = ['d.test']")
	w, reports := watch(t, dir, "default", "other")
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	restore := func() { check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }
	defer restore()
	check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))

	check(t, os.Rename(listPath(dir, "next"), listPath(dir, "default")))
	if s := w.Current(); allows(s, "ok.a.test") || allows(s, "c.test") || s.Decide(Query{Target: target("d.test"), Time: epoch}).Reason != ReasonDenied {
		t.Errorf("with a change unread, the rules are %v", s.Rules())
	}
	wantError(t, nextReport(t, reports), "no allow rule counts until", "too many open files", "ulimit")

	restore()
	eventually(t, "the change counts", func() bool {
		s := w.Current()
		if allows(s, "ok.a.test") {
			t.Fatal("the withdrawn rule is back")
		}
		return allows(s, "b.test") && allows(s, "c.test")
	})
}
