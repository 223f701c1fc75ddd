package run

import (
	"context"
	"slices"

	"sbx/internal/config"
	"sbx/internal/git"
	"sbx/launcher"
)

// Errand runs a command of sbx's own in the job's Workspace, with the user's
// tools and git identity. Of the profile only Timeout and Memory apply: there is
// no network and no secret, and so nothing to log.
func Errand(ctx context.Context, job Job) (_ launcher.Exit, err error) {
	sandbox := launcher.Prepare(launcher.Spec{
		Args: job.Command, Stdout: job.Stdout, Stderr: job.Stderr,
		Timeout: job.Profile.Timeout, Limits: launcher.Limits{Memory: job.Profile.Memory},
	})
	defer sandbox.Close()
	r := runner{Job: job}
	if r.view, err = newView(r.Paths, config.Profile{}, r.Origin, r.Notice); err != nil {
		return launcher.Exit{}, err
	}
	if err := r.buildErrandView(ctx); err != nil {
		return launcher.Exit{}, err
	}
	spec := &sandbox.Spec
	spec.Env, spec.Dir, spec.Mounts = r.env.list(false, r.Notice), r.view.project, r.view.mounts
	return sandbox.Run(ctx)
}

func (r *runner) buildErrandView(ctx context.Context) (err error) {
	r.view.spared = true
	if err := r.view.hideSecrets(r.Settings.SecretFiles(r.Paths.Home)); err != nil {
		return err
	}
	// A checkout has only what was committed of such a file, and must not lose that.
	r.view.mounts = slices.DeleteFunc(r.view.mounts, func(m launcher.Mount) bool {
		return r.Origin != nil && m.Kind == launcher.Hidden && within(m.Path, r.view.project)
	})
	if err := r.view.hideOwnFiles(); err != nil {
		return err
	}
	if r.env, err = newEnvironment(r.Environ, config.Profile{}, r.view); err != nil {
		return err
	}
	r.view.addTools(r.env.trusted, r.Command[0])
	r.guard = &guard{view: r.view, git: git.User{Home: r.Paths.Home, Getenv: r.env.getenv}}
	if err := r.guard.addIdentity(r.env, &keeper{}); err != nil {
		return err
	}
	return r.enterWorkspace(ctx)
}
