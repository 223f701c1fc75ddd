package box

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/repo"
	"sbx/internal/sandbox"
)

const (
	// patience is how long a stopped task may take to end. The launcher kills a
	// command sooner, so this is for one that is stuck before its start.
	patience = 15 * time.Second

	// maxDenials bounds the calls of Task.Denied, since a command can make up names.
	maxDenials = 1000
)

// Local is the Backend of this machine's namespaces.
type Local struct {
	template job.Job
}

// NewLocal returns a backend whose tasks have the paths, settings, profile and
// variables of job, and share one proxy and log. The caller must call Close.
func NewLocal(j job.Job) (_ *Local, err error) {
	j.Stdin, j.Stdout, j.Stderr, j.ForwardSignals = nil, nil, nil, false
	if j.Notice == nil {
		j.Notice = func(string) {}
	}
	if j.Warn == nil {
		j.Warn = func(err error) { j.Notice(err.Error()) }
	}
	if j.Group, err = job.NewGroup(j); err != nil {
		return nil, err
	}
	return &Local{template: j}, nil
}

// Close must not be called while a task runs.
func (l *Local) Close() error { return l.template.Group.Close() }

// Check returns what would keep command from working on r: the sandbox flags,
// the program, or an agent's credentials and API host. It starts nothing.
func (l *Local) Check(ctx context.Context, r *repo.Repo, command []string) error {
	if len(command) == 0 {
		return errors.New("there is no command to run")
	}
	if err := CheckProfile(l.template.Profile); err != nil {
		return err
	}
	home, err := os.MkdirTemp(l.template.Paths.State, "check-")
	if err != nil {
		return err
	}
	j := l.job(Task{Repo: r, Command: command}, home)
	j.Workspace = &workspace{}
	// They are of no use beside an error, which may say the same.
	var notices []string
	j.Notice = func(text string) { notices = append(notices, text) }
	if err := errors.Join(job.Check(ctx, j), Remove(home)); err != nil {
		return err
	}
	for _, text := range notices {
		l.template.Notice(text)
	}
	return nil
}

// CheckProfile refuses the options that do not go with a checkout.
func CheckProfile(p config.Profile) error {
	const remove = "leave it out, or choose a profile without it"
	switch {
	case p.Stage != "":
		return hint.With(errors.New("--stage does not apply: the work is done in a checkout, and comes back as a branch"), remove)
	case p.Inbox:
		return hint.With(errors.New("--inbox does not apply: the work is done in a checkout, and comes back as a branch"), remove)
	case len(p.Publish) > 0:
		return hint.With(errors.New("--publish does not apply: several sandboxes cannot share a port of the host"), remove)
	}
	return nil
}

// Run implements Backend.
func (l *Local) Run(ctx context.Context, t Task) (Outcome, error) {
	if err := os.MkdirAll(t.Dir, 0o700); err != nil {
		return Outcome{Code: job.ExitFailed}, err
	}
	err := t.Repo.Checkout(ctx, t.Start, folder(t.Dir).checkout(), t.Branch, objectsAt)
	if err == nil {
		err = l.smudge(ctx, t)
	}
	if ctx.Err() != nil {
		return Outcome{Code: job.ExitFailed, Stopped: true}, nil //nolint:nilerr // being stopped is an outcome
	}
	if err != nil {
		return Outcome{Code: job.ExitFailed}, fmt.Errorf("cannot make the checkout: %w", err)
	}
	outcome, err := l.execute(ctx, t, &workspace{task: t})
	if !t.Discard && outcome.Run != "" {
		err = errors.Join(err, l.collect(ctx, t, &outcome))
	}
	return outcome, err
}

// Salvage brings back the work in t.Dir after sbx was killed. It needs the
// task's Repo, Start, Branch and Dir.
func (l *Local) Salvage(ctx context.Context, t Task) (outcome Outcome, err error) {
	// In a checkout that was never finished, the missing files are no deletions.
	if _, err := os.Lstat(folder(t.Dir).stamp()); errors.Is(err, os.ErrNotExist) {
		return Outcome{Tip: t.Start.Commit}, nil
	}
	err = l.collect(ctx, t, &outcome)
	return outcome, err
}

func (l *Local) execute(ctx context.Context, t Task, w *workspace) (Outcome, error) {
	j := l.job(t, folder(t.Dir).home())
	j.Workspace = w
	return Execute(ctx, j, t)
}

// Execute runs a finished job with t's streams and callbacks until ctx ends. It
// brings nothing back.
func Execute(ctx context.Context, j job.Job, t Task) (Outcome, error) {
	j.Stop, j.Begun, j.Denied = ctx.Done(), t.Started, reportOnce(t.Denied)

	var p pipes
	j.Stdin, j.Stdout, j.Stderr = p.from(t.Stdin), p.into(t.Stdout), p.into(t.Stderr)
	if p.err != nil {
		return Outcome{Code: job.ExitFailed}, p.close()
	}
	lasting, giveUp := withGrace(ctx, patience)
	defer giveUp()
	result, err := job.Run(lasting, j)
	err = errors.Join(err, p.close())

	for _, d := range result.Denied { // news only if the proxy is another process
		j.Denied(d.Target, d.Reason)
	}
	for _, c := range result.Changes {
		j.Notice(fmt.Sprintf("protected path %s: %s", c.Kind, c.Path))
	}
	for _, limit := range result.Exit.Reached {
		j.Notice(fmt.Sprintf("the sandbox reached its %s limit", limit))
	}
	return Outcome{
		Run: result.ID, Code: result.Code, Denied: result.Denied,
		TimedOut: result.Exit.TimedOut, Stopped: result.Exit.Stopped || lasting.Err() != nil,
	}, err
}

// job fills in the template for t, with home as its private home.
func (l *Local) job(t Task, home string) job.Job {
	j := l.template
	j.Command = t.Command
	j.Profile.Name, j.Profile.Timeout = cmp.Or(t.Name, j.Profile.Name), cmp.Or(t.Timeout, j.Profile.Timeout)
	j.Origin = Origin(t.Repo, home)
	if t.Notice != nil {
		j.Notice = t.Notice
	}
	return j
}

// Origin describes r to a run whose private home is home.
func Origin(r *repo.Repo, home string) *sandbox.Origin {
	return &sandbox.Origin{Dir: r.Dir, GitDir: r.GitDir, Bare: r.URL != "" || filepath.Clean(r.Dir) == filepath.Clean(r.GitDir), Home: home}
}

// reportOnce passes each target and reason on to denied, which may be nil, once.
func reportOnce(denied func(hostPort, reason string)) func(allowlists.Target, allowlists.Reason) {
	type denial struct {
		target allowlists.Target
		reason allowlists.Reason
	}
	var mu sync.Mutex
	seen := map[denial]bool{}
	return func(target allowlists.Target, reason allowlists.Reason) {
		mu.Lock()
		defer mu.Unlock()
		if d := (denial{target, reason}); denied != nil && !seen[d] && len(seen) < maxDenials {
			seen[d] = true
			denied(target.String(), string(reason))
		}
	}
}
