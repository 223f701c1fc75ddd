package launcher

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
)

// limited runs a script under limits, by cgroup or by the approximate means as
// this machine allows, and says which.
func limited(t *testing.T, limits Limits, script string) (output string, exit Exit, status Status) {
	t.Helper()
	b := newTestSandbox(t)
	out, err := os.Create(b.Dir + "/out")
	must(t, err)
	defer out.Close()
	b.Args, b.Stdout, b.Stderr, b.Limits = []string{"sh", "-c", script}, out, out, limits
	b.Started = func(s Status) { status = s }
	exit, err = Run(t.Context(), b.Spec)
	if setup, ok := errors.AsType[*SetupError](err); ok && setup.Step == StepLimits && strings.Contains(err.Error(), "controller") {
		testnet.LeaveTo(t, testnet.StepVM, err.Error())
	}
	must(t, err)
	t.Logf("approximate: %v", status.Approximate)
	text, _ := os.ReadFile(out.Name())
	return string(text), exit, status
}

func TestMemoryLimit(t *testing.T) {
	for name, fill := range map[string]string{
		"one process":   "dd if=/dev/zero bs=200M count=1 | hold",
		"many together": "for i in 1 2 3 4 5; do dd if=/dev/zero bs=40M count=1 | hold & done; wait",
		"files":         "head -c 200M /dev/zero >/tmp/file; hold",
	} {
		t.Run(name, func(t *testing.T) {
			_, exit, _ := limited(t, Limits{Memory: 100 << 20}, "hold() { sleep 60; }; "+fill)
			if exit.Code != 137 || !slices.Contains(exit.Reached, LimitMemory) {
				t.Errorf("got %+v, want a kill for memory", exit)
			}
		})
	}
	if out, exit, _ := limited(t, Limits{Memory: 100 << 20}, "dd if=/dev/zero bs=40M count=5 | wc -c"); exit.Code != 0 || exit.Reached != nil {
		t.Errorf("under the limit: got %+v, %s", exit, out)
	}
}

func TestProcessLimit(t *testing.T) {
	const script = "ulimit -p 1000 2>/dev/null; for i in $(seq 40); do sleep 60 & done; echo all"
	if out, exit, _ := limited(t, Limits{Processes: 20}, script); strings.Contains(out, "all") || !slices.Contains(exit.Reached, LimitProcesses) {
		t.Errorf("past the limit: got %+v, %s", exit, out)
	}
	if out, exit, _ := limited(t, Limits{Processes: 80}, script); !strings.Contains(out, "all") || exit.Reached != nil {
		t.Errorf("under the limit: got %+v, %s", exit, out)
	}
}

func TestProcessorAffinity(t *testing.T) {
	out, _, status := limited(t, Limits{CPUs: 1}, "taskset -p ff $$ >/dev/null 2>&1; nproc")
	if len(status.Approximate) == 0 || runtime.NumCPU() == 1 {
		testnet.LeaveTo(t, testnet.StepUnprivileged, "it needs two processors, and no cpu controller")
	}
	if out != "1\n" {
		t.Errorf("the command has %s processors", out)
	}
}

func TestCgroupHoldsTheLimitsAndIsRemoved(t *testing.T) {
	limits := Limits{Memory: 64 << 20, Processes: 20, CPUs: 0.5}
	c, err := newCgroup(limits)
	must(t, err)
	if c == nil {
		testnet.LeaveTo(t, testnet.StepVM, "no cgroup v2 controller is delegated here")
		return
	}
	for _, name := range c.enforced {
		want := map[Limit]string{LimitMemory: "67108864", LimitProcesses: "20", LimitCPUs: "50000 100000"}[name]
		if got := strings.Join(readSetting(c.dir, string(name)+".max"), " "); got != want {
			t.Errorf("%s.max is %q, want %q", name, got, want)
		}
	}
	c.close()
	if _, err := os.Stat(c.dir); err == nil {
		t.Errorf("%s is still there", c.dir)
	}
	if out, _, _ := limited(t, limits, "cat /proc/self/cgroup"); !strings.Contains(out, "/command\n") {
		t.Errorf("the command is in %s", out)
	}
}

func TestALimitThatCannotHoldIsRefused(t *testing.T) {
	if checkApproximate(Limits{Processes: 10}, true) == nil || checkApproximate(Limits{CPUs: 1.5}, false) == nil {
		t.Error("a limit was accepted that nothing enforces")
	}
	must(t, checkApproximate(Limits{Memory: 1, Processes: 10, CPUs: 2}, false))
}
