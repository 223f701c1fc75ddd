package term

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// StopSignals returns SIGINT, SIGTERM and SIGHUP, without those that this
// process was started to ignore, as under nohup.
func StopSignals() []syscall.Signal {
	all := []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
	return slices.DeleteFunc(all, func(sig syscall.Signal) bool { return signal.Ignored(sig) })
}

// OnSignal calls handle for each of signals that arrives, one at a time, until
// stop is called. stop waits for handle to return, and may be called again.
func OnSignal(handle func(syscall.Signal), signals ...syscall.Signal) (stop func()) {
	received := make(chan os.Signal, 4)
	for _, sig := range signals {
		signal.Notify(received, sig)
	}
	var handling sync.WaitGroup
	handling.Go(func() {
		for sig := range received {
			handle(sig.(syscall.Signal))
		}
	})
	return sync.OnceFunc(func() {
		signal.Stop(received)
		close(received)
		handling.Wait()
	})
}

// CancelOnSignal returns a context that the first of signals cancels. Later ones
// are dropped until stop is called, so that the caller can clean up. stop cancels
// the context too, and returns the first signal or 0. It may be called again.
//
// To let a second Ctrl-C kill the process, stop as soon as the context ends:
//
//	context.AfterFunc(ctx, func() { stop() })
func CancelOnSignal(parent context.Context, signals ...syscall.Signal) (ctx context.Context, stop func() syscall.Signal) {
	ctx, cancel := context.WithCancelCause(parent)
	var first syscall.Signal
	stopHandling := OnSignal(func(sig syscall.Signal) {
		if first == 0 {
			first = sig
			cancel(signalError(sig))
		}
	}, signals...)
	return ctx, func() syscall.Signal {
		stopHandling()
		cancel(nil)
		return first
	}
}

// A signalError is the cause of a context that a signal cancelled.
type signalError syscall.Signal

func (e signalError) Error() string { return syscall.Signal(e).String() + " signal received" }

func (signalError) Is(target error) bool { return errors.Is(target, context.Canceled) }

// IgnoreSIGPIPE makes a write to a closed stdout or stderr fail, instead of
// ending the process. Unlike [signal.Ignore], it is not inherited by children.
func IgnoreSIGPIPE() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// DieIfInterrupted kills this process with SIGINT if sig is SIGINT and a shell
// started it. A shell reports 130 either way, but leaves a loop or a script only
// if its child died of the signal. Stop handling SIGINT first.
func DieIfInterrupted(sig syscall.Signal) {
	if sig == syscall.SIGINT && startedFromShell() {
		raiseInterrupt()
	}
}

// startedFromShell reports whether stdin is the terminal of a session that
// another process leads.
func startedFromShell() bool {
	_, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	session, _ := unix.Getsid(0)
	return err == nil && session != os.Getpid()
}

func raiseInterrupt() {
	if !signal.Ignored(syscall.SIGINT) && syscall.Kill(os.Getpid(), syscall.SIGINT) == nil {
		time.Sleep(time.Second) // the signal may reach another thread
	}
}

// Suspend stops this process, as an unhandled Ctrl-Z would, and returns once it
// is continued.
func Suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		<-continued // this thread may run on for a moment
	}
}
