package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"
)

// The host and init talk in gob, which unlike JSON carries any bytes in a
// string. The host sends one initConfig and then requests; init sends
// events. When the socket closes, init exits and the kernel kills the rest.

const initName = "sbx-init"

// The descriptors that init starts with.
const (
	controlFD = 3 + iota
	filesFD
	cgroupFD
)

// An initConfig is all that init knows about the sandbox.
type initConfig struct {
	Args, Env  []string
	Dir        string
	Mounts     []placement
	Timeout    time.Duration
	Ignored    []syscall.Signal
	Foreground bool // the command starts with the terminal

	// MayClaimTerminal says that outside, the command would be in the foreground.
	MayClaimTerminal bool

	Network        bool
	HostPorts      []uint16
	Proxy, Publish fdIndex
	Execs          fdIndex

	Root, Nested bool
	Landlock     int // the version to use; 0 is none

	Cgroup      bool
	Approximate Limits // what is left for init to enforce
}

func newInitConfig(spec Spec, landlock int) initConfig {
	return initConfig{
		Args: spec.Args, Env: spec.Env, Dir: cmp.Or(spec.Dir, "/"), Timeout: spec.Timeout,
		Network: spec.Network, HostPorts: spec.HostPorts,
		Root: isRoot(), Nested: spec.Nested, Landlock: landlock,
	}
}

func (c *initConfig) closesHostSockets() bool { return c.Landlock >= landlockSockets && !c.Nested }

// A request has init send a signal, or put the time-out off.
type request struct {
	Signal     syscall.Signal
	To         recipient
	Foreground bool // first give the terminal to the command
	Background bool // first take a Spec.Terminal from it

	Extend time.Duration
}

type recipient uint8

const (
	toCommand recipient = iota
	toGroup             // the command's process group, as from a terminal
	toAll
)

// An event says that the command has started, stopped or ended, or that init has failed.
type event struct {
	Started bool
	Status  Status

	Stopped syscall.Signal

	Ended bool
	Exit  Exit

	Failure *failure
}

// final also holds for the zero event, which means that init died.
func (e event) final() bool { return !e.Started && e.Stopped == 0 }

// A failure is an error that keeps its meaning across the socket.
type failure struct {
	Step  Step // empty if the command itself could not be started
	Text  string
	Errno syscall.Errno
}

func newFailure(err error) *failure {
	f := &failure{Text: err.Error()}
	if setup, ok := errors.AsType[*SetupError](err); ok {
		f.Step, f.Text = setup.Step, setup.Err.Error()
	}
	f.Errno, _ = errors.AsType[syscall.Errno](err)
	return f
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Unwrap() error { return f.Errno }

// restore returns the error that Run reports for the command name.
func (f *failure) restore(name string) error {
	switch {
	case f.Step != "":
		return &SetupError{f.Step, f}
	case f.Errno == syscall.ENOENT:
		return fmt.Errorf("%s: %w", name, ErrNotFound)
	}
	return fmt.Errorf("%s: %w: %w", name, ErrNotExecutable, f.Errno)
}
