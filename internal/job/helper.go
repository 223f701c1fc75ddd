package job

import (
	"context"

	"sbx/internal/backend"
	"sbx/internal/config"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// RunHelper runs a command of sbx's own in the job's Workspace, with the user's
// tools and git identity. Of the profile only Timeout and Memory apply: there is
// no network and no secret, and so no gateway and nothing to log. The workspace
// is not collected.
func RunHelper(ctx context.Context, j Job) (launcher.Exit, error) {
	j.Profile = config.Profile{Mode: config.Off, Timeout: j.Profile.Timeout, Memory: j.Profile.Memory}
	r := &run{Job: j.withDefaults()}
	request := r.request()
	request.Helper = true
	setup, err := resolve(ctx, request)
	if err != nil {
		return launcher.Exit{}, err
	}
	prepared, err := r.prepareWorkspace(ctx, setup)
	if err != nil {
		return launcher.Exit{}, err
	}
	spec, err := setup.Spec(prepared)
	if err != nil {
		return launcher.Exit{}, err
	}
	return r.Backend.Run(ctx, spec, backend.Streams{Stdout: j.Stdout, Stderr: j.Stderr})
}

// resolve is for a job with an Origin, whose project no killed run can have changed.
func resolve(ctx context.Context, request sandbox.Request) (*sandbox.Setup, error) {
	access, err := sandbox.NewAccess(request)
	if err != nil {
		return nil, err
	}
	return access.Resolve(ctx)
}
