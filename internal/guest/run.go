package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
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
	stdio, err := g.openStdio(start.Stdio, true)
	if err != nil {
		return err
	}
	defer stdio.close()
	streams := backend.Streams{Stdin: stdio.files[0], Stdout: stdio.files[1], Stderr: stdio.files[2], ForwardSignals: start.Signals}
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
			case c.Extend != 0 && len(extend) < cap(extend):
				extend <- c.Extend
			case c.Signal != "" && start.Signals && ctx.Err() == nil:
				_ = unix.Kill(os.Getpid(), unix.SignalNum(c.Signal)) // the launcher forwards it
			}
		})
	}
	if start.Signals { // one that comes after the launcher has ended must not end us
		signal.Notify(make(chan os.Signal, 1), unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM)
	}
	exit, err := b.Run(ctx, start.Spec, streams)
	if network.uploads.Wait(); err != nil {
		return g.explain(err)
	}
	return wire.Report(s, wire.Event{Exit: &exit})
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
	stdio, err := g.openStdio(p.Stdio, false)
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
	signals := make(chan syscall.Signal, 16)
	go func() {
		defer ours.Close() // which is a SIGHUP
		readControls(s, func(c wire.Control) {
			if len(signals) < cap(signals) {
				signals <- unix.SignalNum(c.Signal)
			}
		})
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
