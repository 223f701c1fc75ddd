// Package place has the ways to start a guest for --on, a file for each. Start at [Open].
// Each goes through the user's own program, and so has the user's own settings and logins.
package place

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"sbx/internal/backend/remote"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/sandbox"
	"sbx/internal/taint"
	"sbx/launcher"
)

// A Host is what a place may know of this machine.
type Host struct {
	Paths   config.Paths
	Config  *config.Config
	Environ []string // for the programs that reach the place
}

func (h Host) history() taint.History { return taint.Open(h.Paths) }

// A Place is a remote.Place, which must be closed.
type Place interface {
	remote.Place
	// IsLocal reports whether a run's files stay on this machine.
	IsLocal() bool
	Close()
}

// Open starts nothing. It fails if the place's program is missing.
func Open(p config.Place, h Host) (_ Place, err error) {
	if p.Kind == config.E2B {
		return asPlace(newE2B(p, h))
	}
	name, advice := string(p.Kind), "install it, or add its folder to PATH"
	switch p.Kind {
	case config.GVisor:
		name, advice = "runsc", "install gVisor, as with `apt install runsc`"
	case config.Kubernetes:
		name = "kubectl"
	case config.Shell:
		name, advice = h.Paths.Expand(p.Command[0]), "correct the command of [place."+p.Name+"] in "+h.Paths.File()
	}
	program, err := h.find(name)
	if err != nil {
		return nil, hint.With(fmt.Errorf("--on %s: %w", p.Name, err), cmp.Or(hint.Of(err), advice))
	}
	switch p.Kind {
	case config.Podman, config.Docker:
		return newEngine(p, program), nil
	case config.GVisor:
		return gVisor{program}, nil
	case config.Kubernetes:
		return newCluster(p, program), nil
	case config.SSH:
		return newSSH(p.Target, program), nil
	}
	return asPlace(newShell(p, program))
}

// asPlace keeps a nil pointer out of the interface.
func asPlace[P Place](p P, err error) (Place, error) {
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Check refuses by name what a place cannot enforce.
func Check(p config.Profile) error {
	kind := p.Place.Kind
	isEngine := kind == config.Podman || kind == config.Docker
	for _, refusal := range []struct {
		applies      bool
		flag, advice string
	}{
		{p.Stage == config.StageOverlay && kind != config.GVisor, "--stage=overlay", "use --stage, which works on a copy"},
		{p.Nested && (isEngine || kind == config.GVisor || kind == config.Kubernetes), "--nested", "leave it out; bubblewrap does not run there"},
		{len(p.Devices) > 0 && (kind == config.GVisor || kind == config.Kubernetes), "--device", "leave it out; on Kubernetes, a place's `limits` can ask for a GPU"},
		{p.Processes > 0 && (kind == config.GVisor || kind == config.Kubernetes), "--pids", "leave it out, and bound the run with --memory"},
	} {
		if refusal.applies {
			return hint.With(fmt.Errorf("%s cannot be had on %s", refusal.flag, p.Place.Name), refusal.advice)
		}
	}
	return nil
}

// checkPlainFiles refuses the mounts that only this machine's kernel could show.
func checkPlainFiles(spec sandbox.Spec) error {
	for _, m := range spec.Mounts {
		if m.Kind != launcher.ReadOnly && m.Kind != launcher.Writable {
			continue
		}
		if info, err := os.Lstat(cmp.Or(m.Source, m.Path)); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			return hint.With(fmt.Errorf("%s is a socket or the like, which cannot be reached from there", m.Path), "leave out its --read or --write")
		}
	}
	return nil
}

// checkSendable is for a place to which files travel.
func checkSendable(spec sandbox.Spec) error {
	home := homeOf(spec)
	if slices.ContainsFunc(spec.Mounts, func(m launcher.Mount) bool { return m.Path == home && m.Kind != launcher.Private }) {
		return hint.With(errors.New("your whole home is not sent to another machine"), "name the folders in it that the command needs")
	}
	return checkPlainFiles(spec)
}

func homeOf(spec sandbox.Spec) string {
	return spec.Mounts[slices.IndexFunc(spec.Mounts, func(m launcher.Mount) bool { return m.Kind == launcher.Private })].Path
}
