// Package job runs one command in one sandbox. `sbx run`, a staged run, a fork,
// its check and a flow's stage are all a Job, and all go through [Run]: start there.
package job

import (
	"context"
	"os"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/backend"
	"sbx/internal/config"
	"sbx/internal/protect"
	"sbx/internal/rules/advice"
	"sbx/internal/sandbox"
	"sbx/internal/snapshot"
	"sbx/internal/workspace"
	"sbx/internal/workspace/inplace"
	"sbx/launcher"
	"sbx/proxy"
)

// The exit codes that are sbx's and not the command's.
const (
	ExitDenied        = 3
	ExitTimeout       = 124
	ExitFailed        = 125
	ExitNotExecutable = 126
	ExitNotFound      = 127
)

// A Job is a command to run, and all that the run may know of the host. Only
// Settings and Command are required.
type Job struct {
	config.Settings
	Command []string
	Environ []string

	// Role and Parent say in the log what started the job, if `sbx run` did not.
	Role   audit.Role
	Parent string

	// Workspace takes the project's place, which then stays as it is. With none,
	// the command works on the project itself, which is saved first.
	Workspace workspace.Workspace

	// WhileSaving is called before each snapshot, and done after it. The context that
	// it returns stops the saving, and progress counts bytes.
	WhileSaving func(context.Context) (_ context.Context, progress func(done, total int64), done func())

	// Recovered reports an earlier run of the project that was killed, once this one has finished it.
	Recovered func(snapshot.Record, inplace.Outcome)

	// Origin says that the Workspace is a repository of its own.
	Origin *sandbox.Origin

	// Withhold takes variables away from those that the profile passes.
	Withhold sandbox.Withhold

	// NoPreset keeps an agent's preset from joining the profile's lists.
	NoPreset bool

	// StayHere refuses a place to which the files would be sent.
	StayHere bool

	// Backend takes the place of the one that the profile names.
	Backend backend.Backend

	// Group holds what the job shares with others of the same settings.
	Group *Group

	// Server is the proxy to use in place of one that the settings describe.
	Server *proxy.Server

	// These are as in backend.Streams. Without Started, what is new of the status gets a notice.
	Stdin, Stdout, Stderr *os.File
	ForwardSignals        bool
	Stop                  <-chan struct{}
	Started               func(launcher.Status)

	// Notice and Warn report things that do not stop the run. They may
	// be called while the command runs. Warn's default is Notice.
	Notice func(string)
	Warn   func(error)

	// Detached says that nobody will read them once the command runs, so they go
	// into its output too.
	Detached bool

	// Logged is called once the run is in the log, and Running once its command runs.
	Logged, Running func(audit.RunID)

	// Denied is called for each refused request as it happens, unless the proxy is
	// another process. It must be quick, and safe for concurrent use.
	Denied func(allowlists.Target, allowlists.Reason)

	// RunAgent reads the streams itself. It sets these, and drain returns once it has read all.
	activity *activity
	drain    func(exitCode int)
}

// A Result is how a job went.
type Result struct {
	ID       audit.RunID // empty if the run never began
	Code     int         // for sbx to exit with
	Exit     launcher.Exit
	Outcome  audit.Outcome
	Cause    string        // as in audit.Ending
	Waited   time.Duration // for --retry
	List     advice.List   // the one that advice would edit
	Allowed  int
	Denied   []Denial
	Unlisted int              // denied requests that Denied leaves out, after a flood of names
	Changes  []protect.Change // to protected paths, on the host
	Blocked  []string         // git's config files that the command tried to change

	Unreached []audit.Unreached // only if the run did not end well

	InPlace inplace.Outcome // if the project was saved
	Saved   int64           // bytes that its snapshots and its output took

	// UnnamedAgent is one that the command seems to start, and that got no login.
	UnnamedAgent string
}

// DeniedHosts counts the hosts of Denied, which has one for each port.
func (r Result) DeniedHosts() int {
	hosts := map[string]bool{}
	for _, d := range r.Denied {
		hosts[d.Target.Host()] = true
	}
	return len(hosts)
}

// A Denial is a refused target with what can be done about it.
type Denial struct {
	audit.Denial
	Advice advice.Explanation
}
