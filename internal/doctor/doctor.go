// Package doctor tries each layer of the sandbox, and knows the fix for those
// that fail.
//
// [Examine] is `sbx doctor`: it starts real sandboxes in which [Probe] tests each
// layer from the inside. [Explain] adds a fix to the error of any run that could
// not start.
package doctor

import (
	"context"
	"os"
	"slices"

	"sbx/internal/hint"
)

// A Check is the finding about one layer.
type Check struct {
	Name   string `json:"name"`
	State  State  `json:"state"`
	Detail string `json:"detail"`        // what is in force, or what went wrong
	Fix    string `json:"fix,omitempty"` // may have several lines
}

// A State says what a finding means for `sbx run`.
type State string

// The states.
const (
	OK      State = "ok"
	Warning State = "warning" // it works, with something weaker or missing
	Failed  State = "failed"  // it would not work
	Skipped State = "skipped" // the layer could not be tried
)

// A Report is every finding, in the order for reading.
type Report struct {
	OK     bool    `json:"ok"` // no check failed
	Checks []Check `json:"checks"`
}

// Examine tries every layer. It writes only to a temporary directory, and its
// sandboxes reach nothing outside this process. They run this program with
// probeArgs, which must make it call Probe.
func Examine(ctx context.Context, probeArgs []string) Report {
	h := thisHost()
	checks := []Check{h.checkSystem()}
	scratch, err := os.MkdirTemp("", "sbx-doctor-")
	if err != nil {
		checks = append(checks, Check{"scratch", Warning, err.Error(), "Set TMPDIR to a folder that you can write, so that every check can run."})
	} else {
		defer os.RemoveAll(scratch)
	}
	settingsChecks, profile := checkSettings(scratch)
	checks = slices.Concat(checks, prober{h, scratch, probeArgs, h.launchHere}.checkSandbox(ctx, profile), settingsChecks, []Check{checkInotify(), h.checkPath()})
	return newReport(checks)
}

func newReport(checks []Check) Report {
	return Report{!slices.ContainsFunc(checks, func(c Check) bool { return c.State == Failed }), checks}
}

func pass(name, detail string) Check { return Check{Name: name, State: OK, Detail: detail} }

func skip(name, why string) Check {
	return Check{Name: name, State: Skipped, Detail: "not tried, since " + why}
}

// problem reports err in the words that `sbx run` would use.
func problem(name string, state State, err error) Check {
	return Check{name, state, err.Error(), hint.Of(err)}
}

// failedIf is the state of a fault that stops only the runs that meet it.
func failedIf(needed bool) State {
	if needed {
		return Failed
	}
	return Warning
}
