package job

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"sbx/internal/audit"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
	"sbx/internal/workspace"
)

// stopGrace is how long a stopped job may take to end. The launcher kills a
// command sooner, so this is for a job that is stuck before its start.
const stopGrace = 15 * time.Second

// runPiped runs j with pipes for its streams. The command is asked to end once
// stop is closed, which it must be at the latest when ctx ends.
func runPiped(ctx context.Context, stop <-chan struct{}, j Job, stdin string, stdout, stderr io.Writer) (Result, error) {
	var p pipes
	j.Stdin, j.Stdout, j.Stderr = p.from(stdin), p.into(stdout), p.into(stderr)
	if p.err != nil {
		return Result{Code: ExitFailed}, p.close()
	}
	w := &boundWorkspace{ctx: ctx, inner: j.Workspace}
	if j.Workspace != nil {
		j.Workspace = w
	}
	j.Stop, j.ForwardSignals = stop, false
	closePipes, drained := sync.OnceValue(p.close), j.drain
	j.drain = func(exitCode int) {
		if _ = closePipes(); drained != nil { // the error is returned below
			drained(exitCode)
		}
	}
	graceful, cancel := withGrace(ctx, stopGrace)
	defer cancel()

	result, err := Run(graceful, j)
	switch {
	case result.ID == "" && ctx.Err() != nil: // stopped before it began, which is no failure
		result.Exit.Stopped, err = true, nil
	case err != nil && graceful.Err() != nil:
		result.Exit.Stopped = true
	}
	return result, errors.Join(err, closePipes(), w.collectErr)
}

// withGrace returns a context that ends that long after ctx does.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return graceful, func() {
		stop()
		cancel()
	}
}

// A boundWorkspace gives a workspace the caller's context, since stopGrace is only
// for the command. It holds back Collect's error, which would change the exit code.
type boundWorkspace struct {
	ctx        context.Context
	inner      workspace.Workspace
	collectErr error
}

// Prepare implements workspace.Workspace.
func (w *boundWorkspace) Prepare(_ context.Context, p plan.Project) (sandbox.Layout, error) {
	layout, err := w.inner.Prepare(w.ctx, p)
	return layout, cmp.Or(err, w.ctx.Err())
}

// Collect implements workspace.Workspace.
func (w *boundWorkspace) Collect(_ context.Context, run audit.RunID) error {
	w.collectErr = w.inner.Collect(w.ctx, run)
	return nil
}
