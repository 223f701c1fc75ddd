package launcher

import "errors"

// The reasons why a finished sandbox could not start its command.
var (
	ErrNotFound      = errors.New("command not found")
	ErrNotExecutable = errors.New("cannot execute")
)

// ErrNoOverlay means that the directories of an Overlay are not fit for one.
var ErrNoOverlay = errors.New("no overlay is possible")

// A SetupError says which step of building the sandbox failed.
type SetupError struct {
	Step Step
	Err  error
}

func (e *SetupError) Error() string { return "cannot " + string(e.Step) + ": " + e.Err.Error() }

func (e *SetupError) Unwrap() error { return e.Err }

// A Step is one layer of the sandbox. Its text completes "cannot ...".
type Step string

// The steps, in order.
const (
	StepLimits     Step = "enforce the limits"
	StepNamespaces Step = "create the namespaces"
	StepPrivileges Step = "use the namespaces' privileges"
	StepNetwork    Step = "set up the network"
	StepProc       Step = "mount a fresh /proc"
	StepOverlay    Step = "mount the overlay"
	StepFiles      Step = "build the file system"
	StepProxy      Step = "attach to the proxy"
	StepDrop       Step = "drop privileges"
	StepLandlock   Step = "apply Landlock"
	StepSeccomp    Step = "apply the seccomp filter"
	StepRemount    Step = "keep a protected path covered"
	StepTerminal   Step = "open a terminal"
)
