// Package run joins the launcher, the proxy, the allowlists and the log into
// one run of one command.
package run

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"sbx/allowlists"
	"sbx/internal/agent"
	"sbx/internal/audit"
	"sbx/internal/git"
	"sbx/internal/hint"
	"sbx/launcher"
	"sbx/proxy"
)

// Run runs the job. Result.Code is set whether or not there is an error.
func Run(ctx context.Context, job Job) (Result, error) {
	r := runner{Job: job, result: Result{Code: ExitFailed}}
	err := r.run(ctx)
	return r.result, err
}

type runner struct {
	Job
	result Result

	sandbox   *launcher.Prepared
	view      *view
	env       *environment
	guard     *guard
	keeper    *keeper
	authority *proxy.Authority // nil without a network
	agent     *agent.Agent     // nil for other commands
	args      []string         // the agent's, if sbx changed them
	readOnly  bool             // the agent was told to change nothing
	api       *url.URL         // the agent's, if known
	loggedOut error            // set if the agent has no credential
	source    allowlists.Source
	rules     *allowlists.Watcher // nil without a network
	log       *audit.DB
}

func (r *runner) run(ctx context.Context) (err error) {
	// The namespaces are made while we work out what goes in them.
	r.sandbox = launcher.Prepare(launcher.Spec{
		Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr,
		Limits: launcher.Limits{Memory: r.Profile.Memory, Processes: r.Profile.Processes, CPUs: r.Profile.CPUs},
	})
	defer r.sandbox.Close()
	defer func() { err = errors.Join(err, r.release()) }()
	if err := r.prepare(ctx); err != nil {
		return err
	}
	if r.Workspace != nil {
		if err := r.enterWorkspace(ctx); err != nil {
			return err
		}
	}
	if err := r.guard.hideFromGit(r.env); err != nil {
		return err
	}
	recorder, err := r.log.StartRun(audit.Run{
		Name: r.Profile.Name, Project: r.projectName(), Profile: r.Profile.Profile, Mode: string(r.Profile.Mode),
		Command: r.Command, Lists: r.currentRules().Lists(),
	})
	if err != nil {
		return err
	}
	r.result.ID = recorder.ID()
	if r.Begun != nil {
		r.Begun(r.result.ID)
	}
	defer r.startChores()()
	err = r.execute(ctx, recorder)
	r.result.Code = r.exitCode(err)
	// By now the command's exit code is what matters most.
	r.warn(recorder.End(r.result.Code))
	return err
}

// prepare does all that comes before a run is on record. Whether or not it
// fails, release must follow.
func (r *runner) prepare(ctx context.Context) error {
	if err := r.arrange(ctx); err != nil || r.api == nil {
		return err
	}
	return checkAPI(r.agent.Name, r.api, r.currentRules(), r.Profile)
}

// arrange loads the rules, opens the log and builds the view.
func (r *runner) arrange(ctx context.Context) (err error) {
	r.agent, _ = agent.Recognise(r.Command[0])
	if err := r.loadRules(); err != nil {
		return err
	}
	if r.Group != nil {
		r.log = r.Group.log
	} else if r.log, err = openLog(r.Job); err != nil {
		return err
	}
	return r.buildView(ctx)
}

func openLog(job Job) (*audit.DB, error) {
	log, err := audit.Open(job.Paths.Log())
	if err == nil {
		log.Warn = job.Warn
	}
	return log, err
}

// release closes what is not a group's.
func (r *runner) release() error {
	if r.Group != nil {
		return nil
	}
	if r.rules != nil {
		defer r.rules.Close()
	}
	if r.log == nil {
		return nil
	}
	return r.log.Close()
}

// buildView goes from what the user granted, through what is taken away from
// that, to what sbx adds where neither applies.
func (r *runner) buildView(ctx context.Context) (err error) {
	if r.view, err = newView(r.Paths, r.Profile, r.Origin, r.Notice); err != nil {
		return err
	}
	r.view.spared = r.Workspace != nil
	if err := r.view.addPaths(r.Profile); err != nil {
		return err
	}
	if err := r.view.hideSecrets(r.Settings.SecretFiles(r.Paths.Home)); err != nil {
		return err
	}
	if err := r.view.addDevices(r.Profile.Devices); err != nil {
		return fmt.Errorf("--device: %w", err)
	}
	if r.env, err = newEnvironment(r.Environ, r.Profile, r.view); err != nil {
		return err
	}
	r.guard = &guard{view: r.view, git: git.User{Home: r.Paths.Home, Getenv: r.env.getenv}}
	if err := r.guard.prepare(r.log); err != nil {
		return err
	}
	if err := r.checkPorts(); err != nil {
		return err
	}
	if err := r.view.hideOwnFiles(); err != nil {
		return err
	}
	if err := r.loadSecrets(ctx); err != nil {
		return err
	}
	r.view.protectSelf()
	r.view.addTools(r.env.trusted, r.Command[0])
	if err := r.addAgent(ctx); err != nil {
		return err
	}
	r.closeSideDoors()
	if r.NoAgentKeys {
		r.withhold(agent.KeyVariables())
	}
	r.withhold(r.Withheld)
	if err := r.view.hideUnseen(); err != nil {
		return err
	}
	if r.rules != nil {
		if r.authority, err = proxy.NewAuthority(); err != nil {
			return err
		}
		r.view.trustAuthority(r.authority.PEM(), r.env)
	}
	return r.guard.addIdentity(r.env, r.keeper)
}

// execute runs the sandbox under the guard, and fills in the result.
func (r *runner) execute(ctx context.Context, recorder *audit.Recorder) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	finishGuard, err := r.guard.watch(recorder.ID(), abort)
	if err != nil {
		return err
	}
	err = r.launch(ctx, recorder, abort)

	changes, guardErr := finishGuard()
	r.result.Changes = changes
	r.warn(r.log.RecordTouches(recorder.ID(), touches(changes)))
	return errors.Join(err, guardErr, r.tally(recorder.ID()))
}

func (r *runner) launch(ctx context.Context, recorder *audit.Recorder, abort func(error)) (err error) {
	p, spec := r.Profile, &r.sandbox.Spec
	if r.readOnly {
		r.view.makeReadOnly(p.Write)
	}
	spec.Args, spec.Env, spec.Dir, spec.Mounts = r.Command, r.env.list(r.rules != nil, r.Notice), r.view.project, r.view.mounts
	if r.args != nil {
		spec.Args = append([]string{r.Command[0]}, r.args...)
	}
	spec.Network, spec.HostPorts, spec.Nested = r.rules != nil, p.HostPorts, p.Nested
	spec.StandIn, spec.Timeout, spec.Started, spec.Stop = r.StandIn, p.Timeout, r.Started, r.Stop
	link, err := r.connect(ctx, recorder)
	if err != nil {
		return err
	}
	if link != nil {
		defer link.Close()
		spec.Proxy = link.Conn
		// Without a proxy nothing gets out, but nothing would be on record either.
		go func() {
			select {
			case err := <-link.Lost():
				abort(err)
			case <-ctx.Done():
			}
		}()
	}
	if spec.Publish, err = listenToPublish(p); err != nil {
		return err
	}
	r.result.Exit, err = r.sandbox.Run(ctx)
	if errors.Is(err, launcher.ErrNotFound) {
		return hint.With(err, "check the name and PATH; a program or interpreter elsewhere needs --read")
	}
	if errors.Is(err, launcher.ErrNoOverlay) {
		return hint.With(err, "use --stage, which works on a copy")
	}
	return err
}

func (r *runner) exitCode(err error) int {
	switch result := r.result; {
	case errors.Is(err, launcher.ErrNotFound):
		return ExitNotFound
	case errors.Is(err, launcher.ErrNotExecutable):
		return ExitNotExecutable
	case err != nil:
		return ExitFailed
	case result.Exit.TimedOut:
		return ExitTimeout
	case result.Exit.Code == 0 && r.Profile.FailOnDeny && len(result.Denied)+result.Others > 0:
		return ExitDenied
	}
	return r.result.Exit.Code
}

func (r *runner) warn(err error) {
	if err != nil {
		r.Warn(err)
	}
}
