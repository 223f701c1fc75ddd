package inplace

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"sbx/internal/fstree"
	"sbx/internal/plan/store"
	"sbx/internal/protect"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/restore"
	"sbx/internal/snapshot/summary"
)

// An Outcome is what a run did to the project.
type Outcome struct {
	Project string
	Summary summary.Summary // of what stayed

	Held     []protect.Change // the changes to protected paths that are not in the project
	Plans    []store.Record   // which make them
	SetAside []protect.Change // those that could not be held

	WorkTrees []WorkTree // made outside the project
}

// ErrNotRecorded is the error of a Finish that did all but store the second snapshot.
// A later command does that, and the run can be undone meanwhile.
var ErrNotRecorded = errors.New("cannot record what the run changed")

// Finish ends the run, once the sandbox is gone. If ctx ends, it only saves less.
func (p *Project) Finish(ctx context.Context, progress func(done, total int64)) (Outcome, error) {
	if p.stopMirrors == nil {
		p.discard()
		return Outcome{}, nil
	}
	defer p.run.Release()
	p.run.Stop()
	p.stopMirrors()
	p.progress = progress
	return p.finish(ctx)
}

func (p *Project) journalDir() string { return filepath.Join(p.run.Dir, "journal") }

func (p *Project) finish(saving context.Context) (outcome Outcome, err error) {
	ctx := context.WithoutCancel(saving)
	outcome.Project = p.run.Project
	inUse, err := p.store.Use(ctx)
	if err != nil {
		return outcome, fmt.Errorf("%w: %w", errUnsafe, err)
	}
	defer inUse.Unlock()

	after, err := p.whatIsLeft(saving, &outcome)
	if err != nil {
		return outcome, fmt.Errorf("%w: %w", errUnsafe, err)
	}
	h, err := p.newHold(after)
	if err != nil {
		return outcome, fmt.Errorf("%w: %w", errUnsafe, err)
	} else if len(h.changes) > 0 {
		var settled *snapshot.Tree
		if settled, err = h.apply(ctx, &outcome); settled != nil {
			after = settled
		}
	}
	p.before = h.base // so that no undo brings back another run's held change
	outcome.Summary = summary.Of(ctx, p.store, p.before, after, func(string) bool { return true })
	if err != nil {
		return outcome, err
	}
	for _, plan := range outcome.Plans {
		p.run.HeldIn = append(p.run.HeldIn, string(plan.ID))
		if outcome.Summary.Commits() > 0 {
			p.store.Flag(string(plan.ID))
		}
	}
	if err := p.recordEnd(after, !outcome.Summary.IsEmpty()); err != nil {
		return outcome, fmt.Errorf("%w: %w", ErrNotRecorded, err)
	}
	return outcome, nil
}

// whatIsLeft returns the files as the command left them.
func (p *Project) whatIsLeft(ctx context.Context, outcome *Outcome) (*snapshot.Tree, error) {
	if !p.run.Unheld.IsZero() { // an earlier sbx got as far as holding
		if err := restore.Recover(p.journalDir()); err != nil {
			return nil, err
		}
		return p.store.Load(p.run.Unheld)
	}
	if err := p.closeCopies(ctx); err != nil {
		p.host.noticef("cannot tidy the private copies: %v", err)
	}
	outcome.WorkTrees = p.releaseWorkTrees(context.WithoutCancel(ctx))
	left, err := p.scan(ctx, p.before, p.sources())
	if err != nil {
		return nil, err
	}
	return p.withoutUserChanges(left), nil
}

func (p *Project) recordEnd(after *snapshot.Tree, changed bool) error {
	if err := errors.Join(p.store.Commit(p.before), p.store.Commit(after)); err != nil {
		return err
	}
	p.store.SetLatest(after)
	p.run.Before = p.before.Sum()
	p.run.After, p.run.Unheld, p.run.Baseline, p.run.Changed = after.Sum(), snapshot.Sum{}, snapshot.Sum{}, changed
	return p.retire()
}

// retire files the record among those that have ended.
func (p *Project) retire() error {
	if err := p.run.Finish(); err != nil {
		return err
	}
	return fstree.Remove(p.copiesDir())
}
