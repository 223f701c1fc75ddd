package testnet

import (
	"fmt"
	"os"
	"testing"
)

// These functions are the only way to skip a test: the linter forbids t.Skip.
// Under CI=true a skip either fails, or names the step that runs the test.

// A Step is a step of .ci/run, which puts the current one in SBX_TEST_STEP.
type Step string

// The steps that run tests.
const (
	StepTest         Step = "test"         // as root, with -short
	StepUnprivileged Step = "unprivileged" // as an ordinary user, without -short or the race detector
	StepPlaces       Step = "places"       // as root, who starts each place and then becomes an ordinary user
	StepVM           Step = "vm"           // on Debian's kernel, with cgroup v2
)

// Lacks skips a test that this machine cannot run. Under CI=true, where
// everything should be installed, it fails the test instead.
func Lacks(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	skip(t, reason)
}

// LeaveTo skips a test that cannot run here but does run in step. In that step
// it is the same as [Lacks].
func LeaveTo(t testing.TB, step Step, reason string) {
	t.Helper()
	if os.Getenv("SBX_TEST_STEP") == string(step) {
		Lacks(t, reason)
	}
	skipAndList(t, fmt.Sprintf("%s; `.ci/run %s` runs it", reason, step))
}

// NeedsRoot skips a test unless root runs it.
func NeedsRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		LeaveTo(t, StepTest, "it needs root")
	}
}

// NeedsOrdinaryUser skips a test if root runs it, who passes checks of permissions.
// .ci/run finds the packages that call it, and runs them as an ordinary user.
func NeedsOrdinaryUser(t testing.TB) {
	t.Helper()
	if os.Geteuid() == 0 {
		LeaveTo(t, StepUnprivileged, "it needs an ordinary user")
	}
}

// Slow skips a test under -short. .ci/run finds the packages that call it, and
// runs them without that flag.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		skip(t, "slow")
	}
}

// OnRequest is for a test function that checks nothing and only writes fixtures.
// It returns the value of variable, and skips the function if that is empty.
func OnRequest(t testing.TB, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		skipAndList(t, "it only writes fixtures, when "+variable+" is set")
	}
	return value
}

// skipAndList also adds a line to the file SBX_TEST_SKIPS, which .ci/run prints,
// since go test shows a skip only with -v.
func skipAndList(t testing.TB, reason string) {
	t.Helper()
	if list, err := os.OpenFile(os.Getenv("SBX_TEST_SKIPS"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintf(list, "skipped %s: %s\n", t.Name(), reason)
		list.Close()
	}
	skip(t, reason)
}

// RepeatSkip skips a test that ran in another process, and was skipped there by
// one of these functions. output is what that process printed.
func RepeatSkip(t testing.TB, output string) {
	t.Helper()
	skip(t, output)
}

func skip(t testing.TB, reason string) {
	t.Helper()
	t.Skip(reason) //nolint:forbidigo // the one place that skips
}
