package run

import (
	"os"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/protect"
	"sbx/internal/rules/advice"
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

// A Job is a command to run, and all that the run may know of the host.
type Job struct {
	Paths    config.Paths
	Settings *config.Config
	Profile  config.Profile
	Command  []string
	Environ  []string

	Stdin, Stdout, Stderr *os.File
	StandIn               bool // as in launcher.Spec

	// Workspace, if set, stands in for the project, which then stays as it is.
	Workspace Workspace

	// Origin, if set, says that the Workspace is a repository of its own.
	Origin *Origin

	// NoPreset keeps an agent's preset from joining the profile's lists.
	NoPreset bool

	// NoAgentKeys withholds the variables with an agent's key, even if the
	// profile passes them.
	NoAgentKeys bool

	// Withheld are other variables to treat in that way.
	Withheld []string

	// OnlyAgentEnv passes, of the profile's variables, only those that the agent
	// uses to reach its model.
	OnlyAgentEnv bool

	// Group, if set, holds what the job shares with others of its profile.
	Group *Group

	// Server, if set, is the proxy to use, which many jobs may share.
	Server *proxy.Server

	// Notice and Warn tell the user of things that do not stop the run. They
	// may be called while the command runs.
	Notice func(string)
	Warn   func(error)

	Started func(launcher.Status) // as in launcher.Spec
	Stop    <-chan struct{}       // likewise

	// Begun, if set, is called once the run is in the log.
	Begun func(audit.RunID)

	// Denied, if set, is told of each refused request as it happens, unless the
	// proxy is another process. It must be quick, and safe for concurrent use.
	Denied func(allowlists.Target, allowlists.Reason)
}

// A Result is how a run went.
type Result struct {
	ID      audit.RunID // empty if the run never began
	Code    int         // for sbx to exit with
	Exit    launcher.Exit
	List    string // the one that advice would edit, if any
	Allowed int
	Denied  []Denial
	Others  int // denied requests beyond those, after a flood of names
	Changes []protect.Change
}

// A Denial is a refused target with what can be done about it.
type Denial struct {
	audit.Denial
	Advice advice.Explanation
}
