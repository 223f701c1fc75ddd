package job

import (
	"context"
	"fmt"
	"net"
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
	"sbx/internal/inside"
	"sbx/internal/sandbox"
	"sbx/internal/workspace"
	"sbx/launcher"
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
		Stage: p.Stage, Inbox: p.Inbox, NoSnapshot: p.NoSnapshot, Secrets: secretVariables(r.Environ, r.setup),
	}
	for _, path := range p.Write {
		j.Write = append(j.Write, wire.Name(path))
	}
	return remote.Backend{Place: r.place, Paths: r.Paths, Job: j, Notice: r.Notice}
}

// newStandby has a sandbox's init start up during the steps before it is needed. The jobs
// of a group keep the processors busy as it is.
func (r *run) newStandby() *launcher.Standby {
	if kind := r.Profile.Place.Kind; !r.ownsGroup || r.Backend != nil || kind != "" && kind != config.GVisor {
		return nil
	}
	return launcher.NewStandby()
}

func (r *run) resolvePlace() (err error) {
	if err := place.Check(r.Profile); err != nil {
		return err
	} else if r.place, err = r.Group.openPlace(r.Profile.Place, r.setup); err != nil {
		return err
	} else if r.StayHere && !r.place.IsLocal() {
		return hint.With(fmt.Errorf("the data would leave this machine, for %s", r.Profile.Place.Name),
			"use --on local; or, if the data may go there, add --data-may-leave")
	}
	return nil
}

// openPlace returns one place for all the group's jobs. Its programs get none of the
// run's secrets, since ssh and the like can be told to pass variables on.
func (g *Group) openPlace(p config.Place, setup *sandbox.Setup) (_ place.Place, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.place == nil {
		environ := withoutKeys(g.template.Environ, secretVariables(g.template.Environ, setup))
		g.place, err = place.Open(p, place.Host{Paths: g.template.Paths, Config: g.template.Config, Environ: environ})
	}
	return g.place, err
}

func secretVariables(environ []string, setup *sandbox.Setup) (names []string) {
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); setup.IsSecret(value) {
			names = append(names, name)
		}
	}
	return names
}

func withoutKeys(environ, secrets []string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(secrets, name) || slices.Contains(agent.KeyVariables(), name)
	})
}

// Probe runs a program of sbx's own in an empty project, which is dir, for `sbx doctor --on`.
// Of spec it takes the arguments, the streams, the proxy and the limits.
func (j Job) Probe(ctx context.Context, dir string, spec launcher.Spec) (launcher.Exit, error) {
	j.Command, j.Origin = spec.Args, &sandbox.Origin{Dir: "probe", Bare: true, Home: dir + ".home"}
	j.Workspace = workspace.Scratch{Dir: dir, Writable: true}
	j.Profile = config.Profile{
		Place: j.Profile.Place, Mode: config.Off, Timeout: spec.Timeout,
		Memory: spec.Limits.Memory, Processes: spec.Limits.Processes, CPUs: spec.Limits.CPUs,
	}
	return runHelper(ctx, j, backend.Streams{
		Stdin: spec.Stdin, Stdout: spec.Stdout, Stderr: spec.Stderr, Gateway: spec.Proxy, Started: spec.Started,
		Services: map[string]func(*net.UnixConn){inside.Socket: func(*net.UnixConn) {}}, // with which sbx is there
	})
}
