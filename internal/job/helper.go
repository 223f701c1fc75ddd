package job

import (
	"context"
	"errors"

	"sbx/internal/backend"
	"sbx/internal/config"
	"sbx/internal/sandbox"
	"sbx/internal/workspace/checkout"
	"sbx/launcher"
)

// RunScript runs one of a checkout's scripts, with the user's tools and git
// identity. Of j's profile only Memory applies: there is no network and no secret,
// and so no gateway and nothing to log. A [checkout.Checkout] takes it for its RunScript.
func (j Job) RunScript(ctx context.Context, s checkout.Script) (exit launcher.Exit, err error) {
	ctx, cancel := withGrace(ctx, s.Grace)
	defer cancel()
	j.Command, j.Origin, j.Workspace = s.Command, s.Origin, s.Workspace
	elsewhere := j.Profile.Place
	j.Profile = config.Profile{Mode: config.Off, Timeout: s.Timeout, Memory: j.Profile.Memory}

	var p pipes
	j.Stdout, j.Stderr = p.readBy(s.ReadStdout), p.readBy(s.ReadStderr)
	if p.err == nil {
		exit, err = runHelper(ctx, j)
	}
	// This machine is nearer, if it can make a sandbox at all. A Mac cannot.
	if failed, ok := errors.AsType[*launcher.SetupError](err); ok && failed.Step == launcher.StepNamespaces && elsewhere.HasOwnSystem() {
		j.Profile.Place = elsewhere
		exit, err = runHelper(ctx, j)
	}
	return exit, errors.Join(err, p.close(), ctx.Err())
}

// runHelper is Run without the gateway, the log and collecting.
func runHelper(ctx context.Context, j Job) (launcher.Exit, error) {
	r := &run{Job: j.withDefaults()}
	request := r.request()
	request.Helper = true
	setup, err := resolve(ctx, request)
	if err != nil {
		return launcher.Exit{}, err
	}
	if r.setup = setup; j.Profile.Place.Kind != "" {
		group := newGroup(r.Job)
		defer group.Close()
		if r.place, err = group.openPlace(j.Profile.Place, setup); err != nil {
			return launcher.Exit{}, err
		}
	}
	prepared, err := r.prepareWorkspace(ctx, setup)
	if err != nil {
		return launcher.Exit{}, err
	}
	spec, err := setup.Spec(prepared)
	if err != nil {
		return launcher.Exit{}, err
	}
	return r.backend().Run(ctx, spec, backend.Streams{Stdout: j.Stdout, Stderr: j.Stderr})
}

// resolve is for a job with an Origin, whose project no killed run can have changed.
func resolve(ctx context.Context, request sandbox.Request) (*sandbox.Setup, error) {
	access, err := sandbox.NewAccess(request)
	if err != nil {
		return nil, err
	}
	return access.Resolve(ctx)
}
