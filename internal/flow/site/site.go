package site

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sbx/internal/config"
	"sbx/internal/flow/spec"
	"sbx/internal/fstree"
	"sbx/internal/sandbox"
	"sbx/internal/statefile"
	gitcheckout "sbx/internal/workspace/checkout"
	"sbx/launcher"
)

// A Site is one flow's workspaces. It runs one task at a time.
type Site struct {
	options Options
	subject subject
}

// A subject is what a flow is over: a repository or a data room.
type subject interface {
	origin(home string) *sandbox.Origin

	// folders returns those that hold any of it.
	folders() []string

	// layout shows it at the path at. Kind applies to the part that a stage may change.
	layout(ctx context.Context, at string, kind launcher.MountKind) (sandbox.Layout, error)

	snapshot(ctx context.Context, dir string) error
	deliver(ctx context.Context, dir string) (Delivery, error)
}

// Open returns the site in o.Dir. The first call fixes the commit from which
// work on a repository starts.
func Open(ctx context.Context, o Options) (_ *Site, err error) {
	job := &o.Job
	job.Stdin, job.Stdout, job.Stderr, job.ForwardSignals, job.Group = nil, nil, nil, false, nil
	if job.Notice == nil {
		job.Notice = func(string) {}
	}
	if job.Warn == nil {
		job.Warn = func(err error) { job.Notice(err.Error()) }
	}
	if err := gitcheckout.CheckProfile(job.Profile); err != nil {
		return nil, err
	}
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, err
	}
	o.Target = cmp.Or(o.Target, ".")
	s := &Site{options: o}
	switch o.Over {
	case spec.Repo:
		s.subject, err = openCheckout(ctx, o)
	case spec.DataRoom:
		s.subject, err = openRoom(o)
	default:
		err = fmt.Errorf("a flow cannot be over %q", o.Over)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close drops the last task's home. The workspaces stay.
func (s *Site) Close() error { return fstree.Remove(s.home()) }

func (s *Site) home() string { return filepath.Join(s.options.Dir, "home") }

// Snapshot freezes the work so far in dir: DiffFile, and what Deliver needs. It
// touches nothing of the user's.
func (s *Site) Snapshot(ctx context.Context, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	// The manifest is written last, so that half a snapshot cannot be delivered.
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.RemoveAll(filepath.Join(dir, manifestFile))); err != nil {
		return err
	}
	return s.subject.snapshot(ctx, dir)
}

// Deliver gives the user exactly the snapshot in dir. It is safe to repeat,
// also after a kill, and leaves dir as it is.
func (s *Site) Deliver(ctx context.Context, dir string) (Delivery, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Delivery{}, err
	}
	return s.subject.deliver(ctx, dir)
}

// Remove deletes a folder with a site in it, whatever modes the tasks left there.
func Remove(dir string) error { return fstree.Remove(dir) }

// Tainted reports whether a sandbox may have written file.
func Tainted(paths config.Paths, file string) bool { return sandbox.Tainted(paths, file) }

// manifestFile says what a snapshot holds.
const manifestFile = "snapshot.json"

func save[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return statefile.Write(path, data, 0o600)
}

func load[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return value, nil
}

// write makes a file of what fill writes, and waits until it is on the disk.
func write(path string, fill func(*os.File) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fill(f), f.Sync(), f.Close())
}
