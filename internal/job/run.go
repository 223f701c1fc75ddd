package job

import (
	"context"
	"errors"

	"sbx/internal/gateway"
	"sbx/internal/protect"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// Run runs the job. Result.Code is set whether or not there is an error.
func Run(ctx context.Context, j Job) (Result, error) {
	r := newRun(j)
	r.standby = r.newStandby()

	// 1. Resolve the settings: rules, paths, variables, secrets and the agent.
	setup, err := r.resolveSettings(ctx)
	if err != nil {
		return r.collect(ctx, err)
	}
	// 2. Prepare the workspace: a snapshot, a copy or a checkout, the home, protected paths.
	prepared, err := r.prepareWorkspace(ctx, setup)
	if err != nil {
		return r.collect(ctx, err)
	}
	prepared.Registry = r.followTranscripts()

	// 3. Build the spec, which is plain data.
	spec, err := setup.Spec(prepared)
	if err != nil {
		return r.collect(ctx, err)
	}
	// 4. Open the gateway, which is the only way out. The run is now in the log.
	link, err := r.openGateway(ctx, setup)
	if err != nil {
		return r.collect(ctx, err)
	}
	// 5. Start on a back end, and wait until the sandbox is gone.
	r.result.Exit, err = r.runSandbox(ctx, spec, link)

	// 6. Collect: what was denied, what changed, and the workspace's work.
	return r.collect(ctx, err)
}

func (r *run) prepareWorkspace(ctx context.Context, setup *sandbox.Setup) (prepared sandbox.Prepared, err error) {
	if err := setup.PrepareHost(); err != nil {
		return prepared, err
	}
	if r.guard, err = protect.Prepare(setup.Scope(), r.Notice); err != nil {
		return prepared, err
	}
	if setup.Saved() {
		if prepared.InPlace, err = r.saveProject(ctx, setup); err != nil {
			return prepared, err
		}
	}
	prepared.Protected = r.guard.Existing
	if r.ca != nil {
		prepared.CA = r.ca.PEM()
	}
	if r.Workspace != nil {
		r.mustCollect = true
		prepared.Layout, err = r.Workspace.Prepare(ctx, setup.Project(r.guard.Found))
	}
	return prepared, err
}

// openGateway returns nil if nothing may leave the sandbox.
func (r *run) openGateway(ctx context.Context, setup *sandbox.Setup) (_ *gateway.Link, err error) {
	p := r.Profile
	if err := r.startRecord(); err != nil {
		return nil, err
	}
	r.stopBackground = r.startBackground()
	return gateway.OpenLink(ctx, gateway.Run{
		Client: gateway.Client{
			Run: r.result.ID, Log: r.Paths.Log(), Source: r.ruleSource(), Bound: p.Binding.List != "",
			Mode: p.Mode, AskTimeout: p.AskTimeout, HostPorts: p.HostPorts,
			CA: r.ca, Secrets: setup.Secrets(),
		},
		Paths: r.Paths, DB: r.log, Recorder: r.recorder, Rules: r.rules,
		Socket: setup.ProxySocket(), Server: r.server,
		Notice: r.Notice, Warn: r.Warn, Denied: r.Denied,
	})
}

// runSandbox closes the link. It kills the sandbox if the guard or the proxy
// fails, since the command would then be unwatched.
func (r *run) runSandbox(ctx context.Context, spec sandbox.Spec, link *gateway.Link) (launcher.Exit, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	streams := r.streams(ctx)
	if link != nil {
		defer link.Close()
		streams.Gateway = link.Conn
		go func() {
			select {
			case err := <-link.Lost():
				abort(err)
			case <-ctx.Done():
			}
		}()
	}
	if err := r.guard.Start(string(r.result.ID), abort); err != nil {
		return launcher.Exit{}, err
	}
	if r.inPlace != nil {
		if err := r.inPlace.Start(string(r.result.ID)); err != nil {
			return launcher.Exit{}, err
		}
	}
	r.setup.ReportNew(spec.Differences)
	var prompt pipes
	if r.setup.Prompt != "" {
		if streams.Stdin = prompt.from(r.setup.Prompt); prompt.err != nil {
			return launcher.Exit{}, prompt.err
		}
	}
	finishOutput := r.keepOutput(&streams)
	exit, err := r.backend().Run(ctx, spec, streams)
	close(r.sandboxGone)
	err = errors.Join(err, finishOutput(&exit), prompt.close())
	return exit, err
}
