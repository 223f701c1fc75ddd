package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/attach"
	"sbx/internal/backend"
	"sbx/internal/backend/local"
	"sbx/internal/backend/wire"
	"sbx/launcher"
)

// start runs the command, and returns once no process of the sandbox is left.
func (g *guest) start(s *wire.Stream) error {
	start, err := wire.ReadOrder[wire.Start](s)
	if err != nil {
		return err
	} else if !g.proved.Load() {
		return fmt.Errorf("%w, for all that is known", launcher.ErrWayOut)
	}
	b := local.Backend{Enclosure: g.open.Enclosure, Self: self()}
	if g.store != nil {
		b.TempDir = filepath.Join(g.store.dir, "tmp")
		if err := g.arrange(&start); err != nil {
			return err
		}
	}
	if start.Spec.Elsewhere != nil {
		start.Spec.Env = g.environment(start.Spec.Env)
	}
	signals := make(chan os.Signal, 16)
	stdio, err := g.openStdio(start.Stdio, true, func(sig syscall.Signal) { offer[os.Signal](signals, launcher.TerminalSignal(sig)) })
	if err != nil {
		return err
	}
	defer stdio.close()
	streams := backend.Streams{Stdin: stdio.files[0], Stdout: stdio.files[1], Stderr: stdio.files[2], ForwardSignals: start.Signals, Signals: signals}
	if stdio.terminal != nil {
		streams.Terminal = stdio.terminal
	}
	network, err := g.openNetwork(&streams, start.Services)
	if err != nil {
		return err
	}
	defer network.close()

	// The end of the stream is a stop, so that the command can save what it has.
	stopping, stop := context.WithCancel(g.ctx)
	defer stop()
	defer context.AfterFunc(g.evicted, stop)()
	ctx, abort := context.WithCancelCause(context.Background())
	defer abort(nil)
	if g.open.Filtered {
		go watchPolicy(ctx, abort)
	}
	extend := make(chan time.Duration, 64)
	g.execs = make(chan *net.UnixConn)
	streams.Stop, streams.Extend, streams.Execs = stopping.Done(), extend, g.execs
	streams.Started = func(status launcher.Status) {
		close(g.running)
		_ = wire.Report(s, wire.Event{Started: &status})
		go readControls(s, func(c wire.Control) {
			switch {
			case c.Stop:
				stop()
			case c.Extend != 0:
				offer(extend, c.Extend)
			case c.Signal != "":
				offer[os.Signal](signals, unix.SignalNum(c.Signal))
			}
		})
	}
	exit, err := b.Run(ctx, start.Spec, streams)
	if network.uploads.Wait(); err != nil {
		return g.explain(err)
	}
	return wire.Report(s, wire.Event{Exit: &exit, Evicted: exit.Stopped && g.evicted.Err() != nil})
}

// offer drops v if c is full.
func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

// readControls returns when the host has closed the stream.
func readControls(s *wire.Stream, each func(wire.Control)) {
	for {
		c, err := wire.ReadOrder[wire.Control](s)
		if err != nil {
			return
		}
		each(c)
	}
}

func (g *guest) awaitCommand() error {
	select {
	case <-g.running:
		return nil
	case <-g.ctx.Done():
		return launcher.ErrEnded
	}
}

// exec runs a further command in the sandbox.
func (g *guest) exec(s *wire.Stream) error {
	p, err := wire.ReadOrder[wire.Process](s)
	if err = cmp.Or(err, g.awaitCommand()); err != nil {
		return err
	}
	signals := make(chan syscall.Signal, 16)
	stdio, err := g.openStdio(p.Stdio, false, func(sig syscall.Signal) { offer(signals, sig) })
	if err != nil {
		return err
	}
	defer stdio.close()
	ours, theirs, err := attach.Pair()
	if err != nil {
		return err
	}
	defer ours.Close()
	select {
	case g.execs <- theirs:
	case <-g.ctx.Done():
		return errors.Join(launcher.ErrEnded, theirs.Close())
	}
	go func() {
		defer ours.Close() // which is a SIGHUP
		readControls(s, func(c wire.Control) { offer(signals, unix.SignalNum(c.Signal)) })
	}()
	command := launcher.Command{Args: p.Args, Env: p.Env, Stdin: stdio.files[0], Stdout: stdio.files[1], Stderr: stdio.files[2], Signals: signals}
	if stdio.terminal != nil {
		command.Terminal = stdio.terminal.relay
	}
	exit, err := launcher.Exec(ours, command)
	if err != nil {
		return err
	}
	return wire.Report(s, wire.Event{Exit: &exit})
}
