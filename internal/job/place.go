package job

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/backend"
	"sbx/internal/backend/local"
	"sbx/internal/backend/place"
	"sbx/internal/backend/remote"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/sandbox"
)

// backend returns where the sandbox is to run.
func (r *run) backend() backend.Backend {
	p := r.Profile
	switch {
	case r.Backend != nil:
		return r.Backend
	case r.place == nil:
		return local.Backend{TempDir: filepath.Join(r.Paths.State, "tmp")}
	}
	j := remote.Job{
		Run: r.result.ID, Place: p.Place.Name, Project: wire.Name(r.setup.ProjectName()), Role: r.Role, Parent: r.Parent,
		Stage: p.Stage, Inbox: p.Inbox, NoSnapshot: p.NoSnapshot,
	}
	for _, path := range p.Write {
		j.Write = append(j.Write, wire.Name(path))
	}
	return remote.Backend{Place: r.place, Paths: r.Paths, Job: j, Notice: r.Notice}
}

// openPlace returns one place for all the group's jobs. Its programs get none of the
// run's secrets, since ssh and the like can be told to pass variables on.
func (g *Group) openPlace(p config.Place, setup *sandbox.Setup) (_ remote.Place, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.place == nil {
		environ := slices.DeleteFunc(slices.Clone(g.template.Environ), func(variable string) bool {
			name, value, _ := strings.Cut(variable, "=")
			return setup.IsSecret(value) || slices.Contains(agent.KeyVariables(), name)
		})
		g.place, err = place.Open(p, place.Host{Paths: g.template.Paths, Environ: environ})
	}
	return g.place, err
}

// OpenFetch returns the means to deal with what a run has left at its place. done must follow.
func OpenFetch(settings config.Settings, environ []string, record *remote.Record, notice func(string)) (_ *remote.Fetch, done func(context.Context) error, err error) {
	named, err := settings.Config.Place(record.Place)
	if err != nil {
		return nil, nil, hint.With(err, "put its [place."+record.Place+"] back in "+settings.Paths.File())
	}
	p, err := place.Open(named, place.Host{Paths: settings.Paths, Environ: environ})
	if err != nil {
		return nil, nil, err
	}
	f := &remote.Fetch{Record: record, Place: p, Paths: settings.Paths, Notice: notice}
	return f, func(ctx context.Context) error {
		defer p.Close()
		return f.Close(ctx)
	}, nil
}
