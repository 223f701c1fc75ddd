package launcher

import (
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A jobControl makes the command behave, towards the shell and the terminal, as if
// it were this process.
//
// The command has a process group of its own, so that it cannot signal ours and
// gets each signal once: from the terminal while it holds that, otherwise from
// us. It is given the terminal when it first needs it, which leaves Ctrl-C and
// the keyboard to a calling script or a pager until then.
//
// With a Spec.Terminal, giving it the terminal means relaying the keys.
type jobControl struct {
	signals chan os.Signal
	ignored []unix.Signal // when we started

	tty           *os.File // nil without a controlling terminal
	modes         *unix.Termios
	wantsTerminal bool
	holdsTerminal bool
	askedToStop   bool
	lastInterrupt time.Time

	relay          Terminal // nil if the command uses tty itself
	keyboardChecks <-chan time.Time
	typedAhead     int       // bytes that are meant for the shell
	unreadSince    time.Time // zero unless more than those wait
}

func newJobControl(spec Spec) *jobControl {
	j := &jobControl{signals: make(chan os.Signal, 16), relay: spec.Terminal}
	if spec.Signals != nil {
		j.signals = spec.Signals
	} else {
		j.catchSignals()
	}
	if j.tty, _ = os.OpenFile("/dev/tty", os.O_RDWR, 0); j.tty != nil {
		j.modes, _ = unix.IoctlGetTermios(int(j.tty.Fd()), unix.TCGETS)
	}
	// Started by a shell and in no pipeline, we share the terminal with nobody.
	j.wantsTerminal = j.hasTerminal() && (j.tty == nil || unix.Getpgrp() == os.Getpid()) && isTerminal(spec.Stdin) && isTerminal(spec.Stdout)
	if j.relay != nil && spec.Stdin == j.relay.File() {
		// A relay cannot give back the lines that were pasted after our own.
		j.keyboardChecks, j.typedAhead = time.Tick(100*time.Millisecond), j.relay.Typed()
		j.wantsTerminal = j.wantsTerminal && j.typedAhead == 0
	}
	j.hold(j.wantsTerminal && j.inForeground())
	return j
}

func (j *jobControl) catchSignals() {
	for _, sig := range []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
		unix.SIGWINCH, unix.SIGTSTP,
	} {
		// The command inherits what nohup ignores, but may choose to handle it.
		if signal.Ignored(sig) {
			j.ignored = append(j.ignored, sig)
		}
		signal.Notify(j.signals, sig)
	}
}

func (j *jobControl) close() {
	signal.Stop(j.signals)
	j.hold(false)
	_ = j.tty.Close()
}

func (j *jobControl) hasTerminal() bool { return j.tty != nil || j.relay != nil }

func (j *jobControl) hold(terminal bool) {
	switch j.holdsTerminal = terminal; {
	case j.relay == nil:
	case terminal:
		j.relay.Resize()
		j.relay.Take()
	default:
		j.relay.Release()
	}
}

func (j *jobControl) forward(sig unix.Signal, send func(request)) {
	to := toCommand
	switch sig {
	case unix.SIGTSTP:
		j.askedToStop, to = true, toGroup
	case unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGWINCH:
		to = toGroup
	}
	if (sig == unix.SIGHUP || sig == unix.SIGINT || sig == unix.SIGTERM) && !slices.Contains(j.ignored, sig) {
		j.lastInterrupt = time.Now()
	}
	if sig == unix.SIGWINCH && j.relay != nil {
		if j.relay.Resize(); j.holdsTerminal {
			return // its terminal has told it
		}
	}
	send(request{Signal: sig, To: to})
}

// interrupted reports whether the command has ended because it was told to.
func (j *jobControl) interrupted() bool {
	const tidyingUp = 30 * time.Second
	return time.Since(j.lastInterrupt) < tidyingUp || j.relay != nil && j.relay.Interrupted()
}

// checkKeyboard relays keys that nobody else reads. A command that polls before it
// reads would never ask for them.
func (j *jobControl) checkKeyboard(send func(request)) {
	switch {
	case j.holdsTerminal || !j.inForeground() || !j.wantsTerminal && j.relay.Typed() <= j.typedAhead:
		j.unreadSince = time.Time{}
	case j.wantsTerminal || !j.unreadSince.IsZero() && time.Since(j.unreadSince) > time.Second:
		j.wantsTerminal = true
		j.hold(true)
		send(request{Foreground: true})
	case j.unreadSince.IsZero():
		j.unreadSince = time.Now()
	}
}

// commandStopped gives the terminal to a command that sig stopped for want of it.
// After Ctrl-Z, it suspends this process too.
func (j *jobControl) commandStopped(sig unix.Signal, send func(request)) {
	forTerminal := j.hasTerminal() && (sig == unix.SIGTTIN || sig == unix.SIGTTOU)
	j.wantsTerminal = j.wantsTerminal || forTerminal
	switch {
	case forTerminal && j.inForeground():
		j.hold(true)
		send(request{Signal: unix.SIGCONT, To: toGroup, Foreground: true})
		return
	case forTerminal:
		// An orphaned process cannot stop, and would spin here.
		time.Sleep(20 * time.Millisecond)
	case j.askedToStop || j.holdsTerminal:
		sig = unix.SIGTSTP
	default:
		return // a signal from inside must not stop an unattended caller
	}
	// Nothing inside should run while the proxy and the watchers here do not.
	send(request{Signal: unix.SIGSTOP, To: toAll})
	if j.holdsTerminal && !forTerminal && j.relay == nil {
		setForeground(j.tty, unix.Getpgrp())
	}
	j.hold(false)
	suspend(sig, !j.askedToStop)
	j.askedToStop = false
	j.hold(j.wantsTerminal && j.inForeground())
	send(request{Signal: unix.SIGCONT, To: toAll, Foreground: j.holdsTerminal, Background: !j.holdsTerminal && j.relay != nil})
}

// reclaimTerminal takes the terminal back from a sandbox that has ended. A shell resets
// the modes after a killed program, but it will only see us exit.
func (j *jobControl) reclaimTerminal(killed bool) {
	if !j.holdsTerminal || j.relay != nil {
		return
	}
	if group := j.foreground(); group <= 0 || unix.Kill(-group, 0) == unix.ESRCH {
		setForeground(j.tty, unix.Getpgrp())
	}
	if killed && j.modes != nil && j.inForeground() {
		_ = unix.IoctlSetTermios(int(j.tty.Fd()), unix.TCSETS, j.modes)
	}
}

func (j *jobControl) foreground() int {
	group, _ := unix.IoctlGetUint32(int(j.tty.Fd()), unix.TIOCGPGRP)
	return int(group)
}

// inForeground always holds for a terminal that is not the controlling one.
func (j *jobControl) inForeground() bool { return j.tty == nil || j.foreground() == unix.Getpgrp() }

func isTerminal(f *os.File) bool {
	if f == nil {
		return false
	}
	_, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS)
	return err == nil
}

// setForeground works from the background too, by blocking the signal that
// would stop the caller. It fails only if the terminal has gone.
func setForeground(tty *os.File, group int) {
	whileBlocked(unix.SIGTTOU, func() { _ = unix.IoctlSetPointerInt(int(tty.Fd()), unix.TIOCSPGRP, group) })
}

// suspend stops this process with sig, and its group too if the terminal has
// not signalled them, and returns when it is continued. Unlike SIGSTOP, sig does
// nothing where no shell could continue us.
func suspend(sig unix.Signal, group bool) {
	defer swapAction(sig, swapAction(sig, action{}))
	// A shell may continue the job as soon as another of its processes has
	// stopped. Our own stop is pending before that, so SIGCONT cancels it.
	whileBlocked(sig, func() {
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig)
		if group {
			_ = unix.Kill(0, sig)
		}
	})
}

// restoreTerminalStops lets the calling thread's children be stopped when they
// use the terminal, which is how they ask for it. tmux starts commands with both
// signals ignored, and a read from the background then fails instead.
func restoreTerminalStops() {
	var set unix.Sigset_t
	for _, sig := range []unix.Signal{unix.SIGTTIN, unix.SIGTTOU} {
		swapAction(sig, action{})
		set.Val[0] |= 1 << (sig - 1)
	}
	_ = unix.PthreadSigmask(unix.SIG_UNBLOCK, &set, nil)
}
