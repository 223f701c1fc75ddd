// Package inside is what sbx does within a sandbox, and the host's side of that.
//
// [Rules] and [Request] reach the run's [Server], which can do nothing but read the
// rules and note a request. [Starter] stands in for an agent's program, and has a
// socket of its own on which to wait for the end of a usage limit.
package inside

import (
	"fmt"
	"os"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
	"sbx/launcher"
)

// Where a sandbox finds sbx, and its sockets.
const (
	Program     = launcher.ReservedDir + "/bin/sbx"
	Socket      = launcher.ReservedDir + "/run/run.sock"
	RetrySocket = launcher.ReservedDir + "/run/retry.sock"
)

// IsSandbox reports whether this process runs in one.
func IsSandbox() bool {
	_, err := os.Lstat(Socket)
	return err == nil
}

type query struct {
	Host   string // "" for all rules
	Port   uint16
	Reason *string // set for a request
}

// A View is what a sandbox may know of its run.
type View struct {
	Run       audit.RunID
	Mode      config.Mode
	HostPorts []uint16
	Rules     []rules.RuleJSON // in force, without their authors' notes
	More      int              // rules that did not fit

	// Answer is the user's on the target, if one holds for the rest of the run.
	Answer audit.QuestionState
}

// Rules returns the rules that have a say on target, or all for the zero Target.
func Rules(target allowlists.Target) (View, error) {
	return call[View](Socket, query{Host: target.Host(), Port: target.Port()})
}

// Request tells the user why a host is needed. It grants nothing.
func Request(target allowlists.Target, reason string) error {
	_, err := call[View](Socket, query{target.Host(), target.Port(), &reason})
	return err
}

func call[T any](socket string, request any) (value T, err error) {
	conn, err := attach.Connect(socket)
	if err != nil {
		return value, fmt.Errorf("cannot reach the sbx that started this sandbox: %w", err)
	}
	defer conn.Close()
	return attach.Call[T](conn, request)
}

// Set returns the view's rules.
func (v View) Set() (*allowlists.Set, error) {
	all := make([]allowlists.Rule, len(v.Rules))
	for i, shown := range v.Rules {
		var err error
		if all[i], err = shown.Rule(); err != nil {
			return nil, err
		}
	}
	return allowlists.NewSet(all), nil
}

// Check is rules.Check for the view of q's target. If something other than the rules
// decides, exception says what. The advice for the user is left out.
func (v View) Check(set *allowlists.Set, q rules.Question, now time.Time) (a rules.Answer, exception string) {
	a = rules.Check(set, q, now)
	a.Advice = advice.Explanation{}
	_, literal := q.Target.Addr()
	verdict := allowlists.Allowed
	switch {
	case q.Target.Local() && slices.Contains(v.HostPorts, q.Target.Port()):
		exception = "it leads to the same port of the host"
	case q.Target.Local():
		exception = "it is the sandbox's own, and not the host's"
	case v.Mode == config.Off:
		verdict, exception = allowlists.Denied, "this run has no network"
	case !a.Decision.Unsettled() || v.Mode == config.Enforce:
		return a, ""
	case v.Mode == config.Learn && literal:
		exception = "this run is learning, so it passes unless it is a private address"
	case v.Mode == config.Learn:
		exception = "this run is learning, so public hosts pass"
	case v.Answer == audit.ApprovedForRun:
		exception = "the user has approved it for this run"
	case v.Answer == audit.RefusedForRun:
		verdict, exception = allowlists.Denied, "the user has refused it for this run"
	default:
		verdict, exception = allowlists.Denied, "no rule allows it, so a connection waits while the user is asked"
	}
	a.Decision.Verdict = verdict
	return a, exception
}
