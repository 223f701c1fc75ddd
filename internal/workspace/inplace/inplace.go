// Package inplace makes it safe for a command to work on the project itself. Start at
// [Project.Begin] and [Project.Finish].
//
// Before the run, the project is saved (save.go). After it, a second snapshot shows
// what changed (finish.go). Changes to protected paths (protected.go) that are not the
// user's own (own.go) are then taken out again, and become a plan (hold.go).
package inplace

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/snapshot"
	"sbx/internal/statefile"
)

// A Host is what the package needs of its caller.
type Host struct {
	Paths  config.Paths
	Config *config.Config
	Notice func(string)
}

func (h Host) noticef(format string, args ...any) { h.Notice(fmt.Sprintf(format, args...)) }

// A Project is one run's use of a project: Open, Begin, Start, Finish.
type Project struct {
	host   Host
	store  *snapshot.Store
	run    *snapshot.Run
	inUse  *statefile.Handle // held until a record names before
	latest chan *snapshot.Tree
	before *snapshot.Tree
	index  indexes

	mirrors     []*mirror // one for each of Copied; none after a kill
	stopMirrors func()    // nil until Start

	progress func(done, total int64) // of saving, in bytes; may be nil
}

// Open starts to read the project's latest snapshot, while the caller sets up the rest
// of the run. Unless it fails, Finish must follow.
func Open(ctx context.Context, host Host, project string) (_ *Project, err error) {
	p := &Project{host: host, store: snapshot.Open(host.Paths, project), latest: make(chan *snapshot.Tree, 1)}
	if p.inUse, err = p.store.Use(ctx); err != nil {
		return nil, errCannotSave(err)
	}
	go func() { p.latest <- p.store.Latest() }()
	return p, nil
}

// Start ties the snapshot to a run, which may then start.
func (p *Project) Start(run string) error {
	defer p.inUse.Unlock()
	p.run.Run = run
	if err := p.run.Start(); err != nil {
		return errCannotSave(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	for _, m := range p.mirrors {
		following.Go(func() { m.follow(ctx) })
	}
	p.stopMirrors = func() {
		cancel()
		following.Wait()
	}
	return nil
}

// Added returns how many bytes the snapshots of this run have taken.
func (p *Project) Added() int64 { return p.store.Added() }

// Recover finishes the runs in store whose sbx was killed, and reports each one. It
// fails if an unreviewed change to a protected path may still be in the project.
func Recover(ctx context.Context, host Host, store *snapshot.Store, report func(snapshot.Record, Outcome)) error {
	records, err := store.Unfinished()
	if err != nil {
		host.noticef("cannot tell what an earlier run changed: %v", err)
	}
	for _, record := range records {
		run, err := store.Resume(record)
		if run == nil && err == nil {
			continue
		}
		var outcome Outcome
		if err == nil {
			outcome, err = (&Project{host: host, store: store, run: run}).resume(ctx)
			report(run.Record, outcome)
		}
		if errors.Is(err, errUnsafe) {
			return hint.With(fmt.Errorf("cannot finish run %s: %w", record.Run, err),
				"look through the project's protected paths yourself, and then delete "+record.Dir)
		} else if err != nil {
			host.noticef("cannot finish run %s: %v; sbx tries again until you delete %s", record.Run, err, record.Dir)
		}
	}
	return nil
}

func (p *Project) resume(ctx context.Context) (_ Outcome, err error) {
	defer p.run.Release()
	if p.run.Finished() { // it was killed at the very end
		return Outcome{}, p.retire()
	}
	if p.before, err = p.store.Load(p.run.Before); err != nil {
		return Outcome{}, fmt.Errorf("%w: %w", errUnsafe, err)
	}
	return p.finish(ctx)
}

func errCannotSave(err error) error {
	return hint.With(fmt.Errorf("cannot save the project, so the command did not run: %w", err),
		"`sbx clean` frees room in sbx's state, --read keeps a folder out of the snapshot, and --snapshot=false runs without one")
}
