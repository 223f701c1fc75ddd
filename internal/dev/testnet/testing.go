package testnet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Run runs test in a closed network of its own. It does so by running the
// test binary again for t alone, so whatever t did before the call is done again.
func Run(t *testing.T, test func(*Network)) {
	t.Helper()
	if Inside() {
		runInside(t, test)
		return
	}
	// Only -v tells a skip from a pass.
	args := []string{"-test.run=" + only(t.Name()), "-test.v", "-test.timeout=10m", fmt.Sprint("-test.short=", testing.Short())}
	var output bytes.Buffer
	err := Rerun(args, &output, &output)
	if errors.Is(err, ErrUnavailable) {
		Lacks(t, err.Error())
	}
	report := strings.TrimSpace(framing.ReplaceAllString(output.String(), ""))
	ended := func(how string) bool { return strings.Contains(output.String(), "--- "+how+": "+t.Name()+" (") }
	switch {
	case err != nil:
		t.Fatalf("in the closed network: %v\n%s", err, report)
	case ended("SKIP"):
		RepeatSkip(t, report)
	case !ended("PASS"):
		t.Fatalf("the test did not run in the closed network\n%s", output.String())
	case report != "":
		t.Log(report)
	}
}

// framing is the inner test binary's own account, which the outer one repeats.
var framing = regexp.MustCompile(`(?m)^( *(=== [A-Z]+|--- [A-Z]+:) .*|PASS|FAIL)\n`)

func runInside(t *testing.T, test func(*Network)) {
	t.Helper()
	n, err := Open()
	if errors.Is(err, ErrUnavailable) {
		Lacks(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
	test(n)
}

// only is the -run pattern for the named test and no other.
func only(name string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
}

// Program finds a program on PATH, or calls [Lacks].
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lacks(t, name+" is not installed")
	}
	return path
}

// Tools is the directory into which .ci/run installs.
func Tools() string {
	return cmp.Or(os.Getenv("SBX_TEST_TOOLS"), fmt.Sprintf("/var/tmp/sbx-tools-%d", os.Getuid()))
}

// Installed finds an agent's client or another pinned tool where .ci/run installs it, or calls [Lacks].
// It never looks on PATH: that copy is somebody's own, of any version, and may
// be wrapped with their login.
func Installed(t testing.TB, name string) string {
	t.Helper()
	tools := Tools()
	path := filepath.Join(tools, "node_modules", ".bin", name)
	if name == "uv" {
		path = filepath.Join(tools, "uv", "bin", name)
	}
	if _, err := exec.LookPath(path); err != nil {
		Lacks(t, fmt.Sprintf("%s is not installed in %s; `.ci/run install` puts it there", name, tools))
	}
	return path
}
