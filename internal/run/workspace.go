package run

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/fstree/mountinfo"
	"sbx/internal/hint"
	"sbx/launcher"
)

// A Workspace decides what the command finds at the project's path. With one,
// neither the command nor the run writes to the real tree or to its git folder.
type Workspace interface {
	// Prepare is called once, when the view is known and the sandbox is about
	// to start. What it makes is the caller's to remove.
	Prepare(ctx context.Context, p Project) (Layout, error)
}

// A Layout is a Workspace's answer. Its folders may be among sbx's own.
type Layout struct {
	// The first of these that is set applies, and with none it is ReadOnly.
	ReadOnly    bool   // the real tree
	Copy        string // a folder to show in its place, writable
	Upper, Work string // an overlay on it, as in launcher.Mount

	Mounts []launcher.Mount  // beside the project
	Env    map[string]string // over all other variables
}

// mount returns what puts the layout at the path of project.
func (l Layout) mount(project string) launcher.Mount {
	switch {
	case l.ReadOnly:
	case l.Copy != "":
		return launcher.Mount{Kind: launcher.Writable, Path: project, Source: l.Copy}
	case l.Upper != "":
		return launcher.Mount{Kind: launcher.Overlay, Path: project, Upper: l.Upper, Work: l.Work}
	}
	return launcher.Mount{Kind: launcher.ReadOnly, Path: project}
}

// enterWorkspace puts the workspace where the finished view has the project.
func (r *runner) enterWorkspace(ctx context.Context) error {
	v := r.view
	layout, err := r.Workspace.Prepare(ctx, r.guard.describe())
	if err != nil {
		return err
	}
	added := append([]launcher.Mount{layout.mount(v.project)}, layout.Mounts...)
	for i := range added {
		if err := resolveSources(&added[i]); err != nil {
			return err
		}
	}
	var kept []launcher.Mount
	for _, m := range v.mounts {
		switch {
		case !within(m.Path, v.project):
		case m.Kind == launcher.Writable, m.Kind == launcher.Protected:
			continue // protected paths are kept out of the plan instead, so that tools can work
		case m.Kind == launcher.ReadOnly && m.Path != v.project:
			m.Kind = launcher.Protected // --read: a part of the workspace, not of the real tree
		}
		kept = append(kept, m)
	}
	// The last mount at a path wins, and --read may name the project itself.
	v.mounts = slices.Concat(added[:1], kept, added[1:])
	maps.Copy(r.env.given, layout.Env)
	return nil
}

// resolveSources takes the symlinks out of m's host paths, since the way to
// sbx's state may have some, and the launcher follows none.
func resolveSources(m *launcher.Mount) error {
	for _, path := range []*string{&m.Source, &m.Upper, &m.Work} {
		if *path == "" || m.Kind == launcher.Link {
			continue
		}
		t, err := walk(*path)
		if err != nil {
			return err
		}
		*path = t.path
	}
	return nil
}

// checkWrites refuses a --write through which the command would reach the
// project or gitFolder, and says that the others take effect at once.
func (v *view) checkWrites(gitFolder string) error {
	direct := slices.DeleteFunc(slices.Clone(v.writable), v.spares)
	if len(direct) == 0 {
		return nil
	}
	table, err := mountinfo.Read()
	if err != nil {
		return err
	}
	trees := []string{v.project}
	if t, err := walk(gitFolder); err == nil && t.info != nil {
		trees = append(trees, t.path)
	}
	for _, path := range direct {
		for _, tree := range trees {
			aliased, err := table.Overlap(path, tree)
			if err != nil {
				return err
			}
			if aliased || within(tree, path) || within(path, tree) {
				return hint.With(fmt.Errorf("--write %s would let the command change %s directly, with no plan", path, tree),
					"name only folders beside it, or use --read")
			}
		}
	}
	v.notice("--write is direct: changes to " + strings.Join(direct, ", ") + " are in no plan, and cannot be rolled back")
	return nil
}

// spares reports whether path is in a project for which a workspace stands in.
func (v *view) spares(path string) bool { return v.spared && within(path, v.project) }
