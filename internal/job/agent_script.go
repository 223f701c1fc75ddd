package job

import (
	"context"
	"errors"

	"sbx/internal/workspace/checkout"
	"sbx/launcher"
)

// RunScript runs one of a checkout's scripts as a helper with j's settings. It is
// what a [checkout.Checkout] takes for its RunScript.
func (j Job) RunScript(ctx context.Context, s checkout.Script) (exit launcher.Exit, err error) {
	ctx, cancel := withGrace(ctx, s.Grace)
	defer cancel()
	j.Command, j.Origin, j.Workspace, j.Profile.Timeout = s.Command, s.Origin, s.Workspace, s.Timeout

	var p pipes
	j.Stdout, j.Stderr = p.readBy(s.ReadStdout), p.readBy(s.ReadStderr)
	if p.err == nil {
		exit, err = RunHelper(ctx, j)
	}
	return exit, errors.Join(err, p.close(), ctx.Err())
}
