package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"sbx/internal/backend/wire"
	"sbx/internal/ptyrelay"
	"sbx/launcher"
)

// stopGrace is how long a guest has to end a command, which its launcher does in eight seconds.
const stopGrace = 20 * time.Second

// catchSignals returns those to forward. It leaves out what nohup has had ignored.
func catchSignals(forward bool) chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGTSTP} {
		if forward && !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	return signals
}

func endsRun(sig os.Signal) bool {
	return sig == unix.SIGHUP || sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGTERM
}

// untilInterrupted returns a context for the time before the command, which a stop, a signal
// and the time-out end. finish then returns an exit with a code.
func (r *run) untilInterrupted(parent context.Context) (ctx context.Context, finish func() launcher.Exit) {
	ctx, cancel := context.WithCancel(parent)
	finished, result := make(chan struct{}), make(chan launcher.Exit)
	var timeout <-chan time.Time
	if r.spec.Timeout > 0 {
		timeout = time.After(max(r.spec.Timeout, 5*time.Minute)) // an image may have to be fetched
	}
	go func() {
		var exit launcher.Exit
		for waiting := true; waiting && exit.Code == 0; {
			select {
			case <-finished:
				waiting = false
			case <-timeout:
				exit = launcher.Exit{Code: 128 + int(unix.SIGTERM), TimedOut: true}
			case <-r.streams.Stop:
				exit = launcher.Exit{Code: 128 + int(unix.SIGTERM), Stopped: true}
			case sig := <-r.signals:
				if number := sig.(unix.Signal); endsRun(sig) {
					exit = launcher.Exit{Code: 128 + int(number), Signal: number, Interrupted: true}
				}
			}
		}
		cancel()
		result <- exit
	}()
	return ctx, func() launcher.Exit {
		close(finished)
		return <-result
	}
}

// runCommand returns once the guest says that the command has ended. finishOutput then waits for the rest of that.
func (r *run) runCommand(ctx context.Context, start wire.Start) (exit launcher.Exit, finishOutput func(*launcher.Exit), err error) {
	finishOutput = func(*launcher.Exit) {}
	r.offered = true
	network, err := r.openNetwork()
	if err != nil {
		return exit, finishOutput, err
	}
	defer network.close()
	stdio, err := r.openMainStdio()
	if err != nil {
		return exit, finishOutput, err
	}
	began := time.Now()
	finishOutput = func(exit *launcher.Exit) { r.deliverOutput(ctx, stdio, exit, began) }
	start.Stdio = stdio.order
	if r.session.Sent {
		if r.record.Undelivered = true; r.record.save() != nil {
			r.record.Undelivered = false
			return exit, finishOutput, errors.New("cannot record where the run's work will be")
		}
	}
	stream, err := r.session.open(wire.OpStart, start)
	if err != nil {
		return exit, finishOutput, err
	}
	defer wire.Finish(stream)
	ended := make(chan struct{})
	defer close(ended)
	go r.mirror.follow(ended)
	if exit, err = r.supervise(ctx, stream, network); !r.started && wire.IsFailure(err) {
		r.record.Undelivered = false
	}
	return exit, finishOutput, err
}

type event struct {
	wire.Event
	err error
}

// readEvents yields a start, if there is one, and then an exit or an error.
func readEvents(stream *wire.Stream) <-chan event {
	events := make(chan event, 2)
	go func() {
		e, err := wire.ReadReport[wire.Event](stream)
		if err == nil && e.Started != nil {
			events <- event{Event: wire.Event{Started: checkStatus(*e.Started)}}
			e, err = wire.ReadReport[wire.Event](stream)
		}
		if err == nil && (e.Exit == nil || e.Exit.Code < 0 || e.Exit.Code > 255 || e.Exit.Signal < 0 || e.Exit.Signal > 64) {
			err = fmt.Errorf("%w: no exit of a command", wire.ErrProtocol)
		}
		if err != nil {
			events <- event{err: err}
			return
		}
		e.Exit.Reached = knownLimits(e.Exit.Reached)
		events <- event{Event: wire.Event{Exit: e.Exit, Evicted: e.Evicted}}
	}()
	return events
}

func checkStatus(s launcher.Status) *launcher.Status {
	s.NoCapture, s.Approximate = wire.Clean(s.NoCapture), knownLimits(s.Approximate)
	return &s
}

func knownLimits(named []launcher.Limit) []launcher.Limit {
	return slices.DeleteFunc([]launcher.Limit{launcher.LimitMemory, launcher.LimitProcesses, launcher.LimitCPUs}, func(l launcher.Limit) bool {
		return !slices.Contains(named, l)
	})
}

var errOverdue = errors.New("the far side did not end the command when it had to")

// supervise passes on what is for the command. It keeps the time itself too, since the guest may not.
func (r *run) supervise(ctx context.Context, stream *wire.Stream, network *network) (launcher.Exit, error) {
	controls := make(chan wire.Control, 64)
	defer close(controls)
	go func() {
		for c := range controls {
			_ = wire.Order(stream, c) // the events tell if the stream has ended
		}
	}()
	send := func(c wire.Control) {
		if len(controls) < cap(controls) {
			controls <- c
		}
	}
	var (
		events        = readEvents(stream)
		stop, aborted = r.streams.Stop, ctx.Done()
		execs         <-chan *net.UnixConn
		signals       <-chan os.Signal
		due, overdue  = time.Now().Add(r.spec.Timeout + stopGrace), time.After(answerTimeout)
		stopped       bool
		signalled     = r.streams.Terminal != nil || ptyrelay.IsTerminal(r.streams.Stdin) // or it may have been, by a key
	)
	askToStop := func() {
		send(wire.Control{Stop: true})
		stop, aborted, stopped, overdue = nil, nil, true, time.After(stopGrace)
	}
	keepTime := func() {
		if !stopped && r.spec.Timeout > 0 {
			overdue = time.After(time.Until(due))
		} else if !stopped {
			overdue = nil
		}
	}
	for {
		select {
		case <-stop:
			askToStop()
		case <-aborted:
			if !r.session.Sent { // nothing watches the host's files any more
				return launcher.Exit{}, context.Cause(ctx)
			}
			network.close()
			askToStop()
		case <-overdue:
			return launcher.Exit{Stopped: stopped, TimedOut: !stopped}, errOverdue
		case by := <-r.streams.Extend:
			send(wire.Control{Extend: by})
			due = due.Add(by)
			keepTime()
		case sig := <-signals:
			if sig == unix.SIGTSTP { // the guest would take our silence for the end
				r.Notice("a run in another place cannot be suspended")
			} else {
				signalled = true
				send(wire.Control{Signal: unix.SignalName(sig.(unix.Signal))})
			}
		case conn := <-execs:
			go launcher.ServeExec(conn, r.session.exec)
		case e := <-events:
			if r.evicted = e.Evicted; e.Started == nil {
				return exitOf(e, launcher.Exit{Stopped: stopped, TimedOut: r.spec.Timeout > 0, Interrupted: signalled})
			}
			r.started, execs, signals, due = true, r.streams.Execs, r.signals, time.Now().Add(r.spec.Timeout+stopGrace)
			e.Started.Approximate = knownLimits(append(e.Started.Approximate, r.session.Approximate...))
			if keepTime(); r.streams.Started != nil {
				r.streams.Started(*e.Started)
			}
		}
	}
}

// exitOf believes no reason for an end that there cannot have been.
func exitOf(e event, possible launcher.Exit) (launcher.Exit, error) {
	if e.err != nil {
		return launcher.Exit{}, e.err
	}
	exit := *e.Exit
	exit.Stopped, exit.TimedOut = exit.Stopped && possible.Stopped, exit.TimedOut && possible.TimedOut
	exit.Interrupted = exit.Interrupted && possible.Interrupted
	return exit, nil
}

// exec runs a further command.
func (s *session) exec(c launcher.Command) (launcher.Exit, error) {
	files := [3]*os.File{c.Stdin, c.Stdout, c.Stderr}
	var slave *os.File
	if c.Terminal != nil {
		master, opened, err := pty.Open()
		if err != nil {
			return launcher.Exit{}, err
		}
		defer opened.Close()
		if slave = opened; c.Terminal(master) != nil {
			return launcher.Exit{}, launcher.ErrEnded
		}
		for i := range files {
			files[i] = cmp.Or(files[i], slave)
		}
	}
	stdio, err := s.openStdio(files, slave, nil)
	if err != nil {
		return launcher.Exit{}, launcher.ErrEnded
	}
	defer stdio.close()
	stream, err := s.open(wire.OpExec, wire.Process{Args: c.Args, Env: c.Env, Stdio: stdio.order})
	if err != nil {
		return launcher.Exit{}, launcher.ErrEnded
	}
	defer wire.Finish(stream)
	for events := readEvents(stream); ; {
		select {
		case sig := <-c.Signals:
			_ = wire.Order(stream, wire.Control{Signal: unix.SignalName(sig)}) // the events tell if the stream has ended
		case e := <-events:
			if e.err != nil && (!wire.IsFailure(e.err) || errors.Is(e.err, launcher.ErrEnded)) {
				return launcher.Exit{}, launcher.ErrEnded
			} else if e.Started == nil {
				<-stdio.delivered
				return exitOf(e, launcher.Exit{})
			}
		}
	}
}
