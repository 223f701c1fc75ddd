package sandbox

import (
	"maps"
	"slices"

	"sbx/internal/fstree"
	"sbx/launcher"
)

// A Layout says what a workspace shows at the project's path. Its directories
// may be among sbx's own. The zero Layout shows the real tree, read-only.
type Layout struct {
	Copy        string // a directory to show in the project's place, writable
	Upper, Work string // or an overlay on the project, as in launcher.Mount

	Mounts []launcher.Mount  // more of them; one at the project's path wins
	Env    map[string]string // over all other variables

	Unwanted bool // nobody will read what the command changes
}

func (l Layout) mountAt(project string) launcher.Mount {
	switch {
	case l.Copy != "":
		return launcher.Mount{Kind: launcher.Writable, Path: project, Source: l.Copy}
	case l.Upper != "":
		return launcher.Mount{Kind: launcher.Overlay, Path: project, Upper: l.Upper, Work: l.Work}
	}
	return launcher.Mount{Kind: launcher.ReadOnly, Path: project}
}

// addWorkspace puts the layout in the place of a replaced project.
func (b *specBuilder) addWorkspace(layout Layout) error {
	if !b.replaced {
		return nil
	}
	added := append([]launcher.Mount{layout.mountAt(b.project)}, layout.Mounts...)
	for i := range added {
		if err := resolveSources(&added[i]); err != nil {
			return err
		}
	}
	var kept []launcher.Mount
	for _, m := range b.mounts {
		switch {
		case !fstree.Within(m.Path, b.project):
		case m.Kind == launcher.Writable, m.Kind == launcher.Protected:
			continue // protected paths are kept out of the plan instead, so that tools can work
		case m.Kind == launcher.ReadOnly && m.Path != b.project:
			m.Kind = launcher.Protected // --read: a part of the workspace, not of the real tree
		}
		kept = append(kept, m)
	}
	// The last mount at a path wins, and --read may name the project itself.
	b.mounts = slices.Concat(added[:1], kept, added[1:])
	maps.Copy(b.env.given, layout.Env)
	if layout.Unwanted && b.elsewhere != nil {
		b.elsewhere.Unwanted = append(b.elsewhere.Unwanted, b.project)
	}
	return nil
}

// resolveSources takes the symlinks out of m's host paths, since the way to
// sbx's state may have some, and the launcher follows none.
func resolveSources(m *launcher.Mount) error {
	for _, path := range []*string{&m.Source, &m.Upper, &m.Work} {
		if *path == "" || m.Kind == launcher.Link {
			continue
		}
		r, err := fstree.Resolve(*path)
		if err != nil {
			return err
		}
		*path = r.Path
	}
	return nil
}
