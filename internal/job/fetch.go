package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/audit"
	"sbx/internal/backend/place"
	"sbx/internal/backend/remote"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
)

// FindUndelivered returns the record of a run whose work may still be at its place.
// [audit.Last] stands for the only such run of the project that dir is in.
func FindUndelivered(paths config.Paths, id audit.RunID, dir string) (*remote.Record, error) {
	left, err := remote.Left(paths)
	var found, others []string
	left = slices.DeleteFunc(left, func(r *remote.Record) bool {
		isMeant := r.Run == id || id == audit.Last && fstree.Within(config.RealPath(dir), string(r.Project))
		switch {
		case r.Run == "" || !r.Undelivered && r.Run != id:
			return true
		case isMeant:
			found = append(found, string(r.Run))
		default:
			others = append(others, string(r.Run))
		}
		return !isMeant
	})
	switch {
	case len(left) == 1:
		return left[0], nil
	case len(left) > 1:
		return nil, hint.With(errors.New("several runs of this project have left work"), "name one of "+strings.Join(found, ", "))
	case err != nil:
		return nil, err
	case id == audit.Last:
		err = errors.New("no run of this project has left work in another place")
	default:
		err = fmt.Errorf("no run %q has ended with work left in another place", id)
	}
	if len(others) > 0 {
		err = hint.With(err, "these have: "+strings.Join(others, ", "))
	}
	return nil, err
}

// WithFetch calls do with the means to deal with what a run has left at its place. Unless
// work is still there afterwards, it then removes the rest.
func (j Job) WithFetch(ctx context.Context, record *remote.Record, do func(f *remote.Fetch, hasWork bool) error) error {
	named, err := j.Config.Place(record.Place)
	if err != nil {
		return hint.With(err, "put its [place."+record.Place+"] back in "+j.Paths.File())
	}
	p, err := place.Open(named, place.Host{Paths: j.Paths, Config: j.Config, Environ: withoutKeys(j.Environ, record.Secrets)})
	if err != nil {
		return err
	}
	defer p.Close()
	f := &remote.Fetch{Record: record, Place: p, Paths: j.Paths, Notice: j.Notice}
	hasWork, err := f.Open(ctx)
	if err == nil {
		err = do(f, hasWork)
	}
	return errors.Join(err, f.Close(ctx))
}

// Fetching returns a job that makes the changes of f in place of a command. They reach the
// project as that run's would have: after a snapshot, or as a plan.
func (j Job) Fetching(f *remote.Fetch) (Job, error) {
	flags := config.Flags{}.With("dir", string(f.Project)).With("on", "local")
	settings, err := config.Resolve(j.Paths, config.Selection{Flags: flags})
	j.Command, j.Backend = []string{"sbx", "fetch", string(f.Run)}, f.Backend()
	j.Profile = config.Profile{
		Dir: string(f.Project), Mode: config.Off, NoOutput: true, SnapshotLimit: settings.Profile.SnapshotLimit,
		Stage: f.Stage, Inbox: f.Inbox, NoSnapshot: f.NoSnapshot,
	}
	for _, path := range f.Write {
		j.Profile.Write = append(j.Profile.Write, string(path))
	}
	return j, err
}
