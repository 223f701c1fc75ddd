package launcher

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

// The host and init talk in gob, which unlike JSON carries any bytes in a
// string. The host sends one orders and then commands; init sends events. When
// the socket closes, init exits and the kernel kills the rest.

const initName = "sbx-init"

// The descriptors that init starts with.
const (
	controlFD = 3 + iota
	parcelFD
	cgroupFD
)

type orders struct {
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
	Proxy, Publish slot

	Root, Nested bool
	Landlock     int // the version to use; 0 is none

	Cgroup      bool
	Approximate Limits // what is left for init to enforce
}

func (o *orders) closesHostSockets() bool { return o.Landlock >= landlockSockets && !o.Nested }

type command struct {
	Signal     syscall.Signal
	To         audience
	Foreground bool // first give the terminal to the command
}

type audience uint8

const (
	toCommand audience = iota
	toGroup            // the command's process group, as from a terminal
	toAll
)

type event struct {
	Started bool
	Status  Status

	Stopped syscall.Signal

	Ended bool
	Exit  Exit
	Alone bool // every process but init is gone

	Failure *failure
}

// final also holds for the zero event, which stands for init's death.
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

// failed labels err, if there is one, with its step, unless it has a label.
func failed(step Step, err error) error {
	if _, labelled := errors.AsType[*SetupError](err); err == nil || labelled {
		return err
	}
	return &SetupError{step, err}
}
