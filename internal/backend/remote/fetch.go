package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sbx/internal/backend"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/sandbox"
	"sbx/internal/statefile"
	"sbx/internal/text/units"
	"sbx/launcher"
)

// A Fetch deals with what a run has left at its place. Close must follow.
type Fetch struct {
	*Record
	Place  Place
	Paths  config.Paths
	Notice func(string)

	session   *session // nil if there is no work
	elsewhere bool     // Place is not the one that the run had
}

// ErrBusy is an error of Open.
var ErrBusy = errors.New("another sbx is at work on it")

// Open reports whether the place has work of the run. If not, Close clears all away.
func (f *Fetch) Open(ctx context.Context) (hasWork bool, err error) {
	if f.lease, err = statefile.Lease(f.dir).Acquire(); err != nil {
		return false, fmt.Errorf("run %s: %w: %w", f.Run, ErrBusy, err)
	} else if !f.Undelivered {
		return false, f.checkSamePlace()
	}
	link, err := f.Place.Reopen(ctx, f.Name)
	if errors.Is(err, ErrGone) {
		if err := f.checkSamePlace(); err != nil {
			return false, err
		}
		f.Undelivered = false
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%s: %w", f.Job.Place, err)
	}
	if f.session, err = newSession(link); err != nil {
		return false, err
	}
	defer context.AfterFunc(ctx, f.session.close)()
	open := f.session.opening(f.Name)
	open.Fetch = true
	opened, err := call[wire.Opened](f.session, wire.OpOpen, open)
	if err != nil {
		return false, fmt.Errorf("%s: %w", f.Job.Place, f.session.explain(err))
	}
	f.Undelivered = opened.Kept
	return opened.Kept, nil
}

// checkSamePlace keeps a look in the wrong place from counting as proof that nothing is left.
func (f *Fetch) checkSamePlace() error {
	if now := f.Place.Where(); now != f.Where {
		f.elsewhere = true
		return hint.With(fmt.Errorf("run %s was in %s, and %s now leads to %s", f.Run, f.Where, f.Job.Place, now), "switch back")
	}
	return nil
}

// Deliver applies the work to the directories that the run itself had, such as a fork's checkout.
// No job guards the protected paths in those of --write, so their changes are left out, and kept.
func (f *Fetch) Deliver(ctx context.Context) error {
	mounts := f.placed()
	for i, m := range mounts {
		if slices.ContainsFunc(f.Write, func(path wire.Name) bool { return fstree.Within(m.Source, config.RealPath(string(path))) }) && !fstree.Within(m.Source, config.RealPath(f.Paths.State)) {
			mounts[i].Kind = launcher.Protected
		}
	}
	return f.deliver(ctx, mounts)
}

func (f *Fetch) deliver(ctx context.Context, mounts []launcher.Placed) error {
	n, err := f.session.deliver(ctx, f.Record, mounts, f.Paths, f.Notice)
	if errors.Is(err, errPartial) {
		return err
	} else if err != nil {
		return newUndeliveredError(f.Record, f.session.explain(err))
	}
	f.Notice(fmt.Sprintf("fetched %s of run %s from %s", units.Count(n, "change"), f.Run, f.Job.Place))
	return nil
}

// Backend returns one that starts no command, and applies the work as if that were its doing.
// So the job saves the project first, and holds the changes to protected paths.
func (f *Fetch) Backend() backend.Backend { return fetchBackend{f} }

type fetchBackend struct{ *Fetch }

func (f fetchBackend) Run(ctx context.Context, spec sandbox.Spec, streams backend.Streams) (launcher.Exit, error) {
	mounts, err := launcher.Place(spec.Mounts)
	if err != nil {
		return launcher.Exit{}, err
	}
	// What was closed to the run stays so, whatever the settings are by now.
	for i, m := range mounts {
		wasWritable := slices.ContainsFunc(f.placed(), func(old launcher.Placed) bool {
			return old.Kind == launcher.Writable && fstree.Within(m.Path, old.Path)
		})
		if m.Kind == launcher.Writable && !wasWritable {
			mounts[i].Kind = launcher.Protected
		}
	}
	for _, old := range f.placed() {
		if old.Kind != launcher.Writable && old.Anchor != "" {
			mounts = append(mounts, old)
		}
	}
	if streams.Started != nil {
		streams.Started(launcher.Status{})
	}
	return launcher.Exit{}, f.deliver(ctx, mounts)
}

// Discard lets the far side drop the work.
func (f *Fetch) Discard() error {
	_, err := call[bool](f.session, wire.OpRelease, nil)
	f.Undelivered = err != nil
	return err
}

// Close removes what is at the place, and the record, unless work is still there.
func (f *Fetch) Close(ctx context.Context) error {
	if f.session != nil {
		f.session.close()
	}
	defer f.Record.Close()
	if f.Undelivered || f.elsewhere || f.lease == nil {
		return nil
	}
	if err := f.Place.Remove(ctx, f.Name); err != nil {
		return errors.Join(fmt.Errorf("%s: %w", f.Job.Place, err), f.save())
	}
	f.remove()
	return nil
}
