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
	streams := backend.Streams{Stdout: p.readBy(s.ReadStdout), Stderr: p.readBy(s.ReadStderr)}
	if p.err == nil {
		exit, err = runHelper(ctx, j, streams)
	}
	// This machine is nearer, if it can make a sandbox at all. A Mac cannot.
	if failed, ok := errors.AsType[*launcher.SetupError](err); ok && failed.Step == launcher.StepNamespaces && elsewhere.HasOwnSystem() {
		j.Profile.Place = elsewhere
		exit, err = runHelper(ctx, j, streams)
	}
	return exit, errors.Join(err, p.close(), ctx.Err())
}

// runHelper is Run without the gateway, the log and collecting.
func runHelper(ctx context.Context, j Job, streams backend.Streams) (launcher.Exit, error) {
	r := &run{Job: j.withDefaults()}
	request := r.request()
	request.Helper = true
	setup, err := resolve(ctx, request)
	if err != nil {
		return launcher.Exit{}, err
	}
	if r.setup = setup; j.Profile.Place.Kind != "" {
		r.Group = newGroup(r.Job)
		defer r.Group.Close()
		if err := r.resolvePlace(); err != nil {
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
	spec.Network = streams.Gateway != nil
	return r.backend().Run(ctx, spec, streams)
}

// resolve is for a job with an Origin, whose project no killed run can have changed.
func resolve(ctx context.Context, request sandbox.Request) (*sandbox.Setup, error) {
	access, err := sandbox.NewAccess(request)
	if err != nil {
		return nil, err
	}
	return access.Resolve(ctx)
}
