package launcher

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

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
	toForeground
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
	if f.Errno, _ = errors.AsType[syscall.Errno](err); errors.Is(err, ErrNotFound) {
		f.Errno = syscall.ENOENT
	}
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
