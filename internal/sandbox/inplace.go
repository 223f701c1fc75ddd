package sandbox

import (
	"slices"

	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/launcher"
)

// Saved reports whether the command works on the project itself, after a snapshot.
func (a *Access) Saved() bool { return !a.replaced && !a.request.Profile.NoSnapshot }

// An Area is what a command that works on the project itself can change there.
type Area struct {
	Roots   []string // the project, and then its git directory if that lies outside
	Fixed   []string // what is hidden or read-only in them
	Exempt  []string // the protected paths that --write names
	Outside []string // the other writable paths

	Home, HomeDir string // where the private home appears, and where it is
	Git           git.User
}

// Area returns what must be saved before the run.
func (s *Setup) Area() Area {
	a := Area{Roots: []string{s.project}, Exempt: s.unprotected, Home: s.home, HomeDir: s.privateHome, Git: s.gitUser()}
	if shared := s.gitLayout.Shared; slices.Contains(s.writable, shared) {
		a.Roots = append(a.Roots, shared)
	}
	a.Outside = slices.DeleteFunc(slices.Clone(s.writable), func(path string) bool { return fstree.WithinAny(path, a.Roots) })
	for _, m := range s.mounts {
		writableInside := slices.ContainsFunc(s.writable, func(path string) bool { return fstree.Within(path, m.Path) })
		if fstree.WithinAny(m.Path, a.Roots) && (m.Kind == launcher.Hidden || m.Kind == launcher.ReadOnly) && !writableInside {
			a.Fixed = append(a.Fixed, m.Path)
		}
	}
	return a
}

// InPlace says how a saved project differs from the real one.
type InPlace struct {
	ReadOnly []string // what could not be saved
	Copies   []Copy
}

// A Copy is a directory that the command finds at Path, and that is Dir on the host.
type Copy struct{ Path, Dir string }

func (b *specBuilder) addInPlace(p InPlace) error {
	covered := slices.Clone(p.ReadOnly)
	for _, c := range p.Copies {
		covered = append(covered, c.Path)
	}
	// No --write leads to what is not saved, or past a copy.
	b.mounts = slices.DeleteFunc(b.mounts, func(m launcher.Mount) bool {
		return m.Kind == launcher.Writable && fstree.WithinAny(m.Path, covered)
	})
	for _, c := range p.Copies {
		m := launcher.Mount{Kind: launcher.Writable, Path: c.Path, Source: c.Dir, Pinned: true}
		if err := resolveSources(&m); err != nil {
			return err
		}
		b.add(m)
	}
	for _, path := range p.ReadOnly {
		b.add(launcher.Mount{Kind: launcher.ReadOnly, Path: path})
	}
	return nil
}
