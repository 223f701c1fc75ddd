package run

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree/mountinfo"
	"sbx/internal/hint"
	"sbx/launcher"
)

// An Origin is the repository of which a Workspace is a separate checkout. The
// command sees nothing of it but what the Layout shows, and Profile.Dir is unused.
type Origin struct {
	Dir    string // the project, for the log
	GitDir string // the folder with its objects and branches
	Bare   bool   // Dir is no work tree of the user's, so the checkout appears elsewhere
	Home   string // a folder to be the private home, in place of the project's

	// Unseen are folders of which nothing is shown, whatever the profile or PATH name.
	Unseen []string
}

// addOrigin makes the origin the project.
func (v *view) addOrigin() error {
	o := v.origin
	home, err := walk(o.Home)
	if err != nil {
		return err
	}
	v.private = home.path
	// A work tree that holds the home could not be shown around the private one.
	if dir, err := walk(o.Dir); err == nil && !o.Bare && !within(v.home, dir.path) && !withinAny(dir.path, v.own) {
		return v.addProject(o.Dir)
	}
	name := strings.Trim(strings.TrimSuffix(filepath.Base(o.Dir), ".git"), "./")
	v.setProject(filepath.Join(launcher.OwnFolder, "checkout", name))
	v.writable = append(v.writable, v.project)
	return nil
}

// hideUnseen takes the origin's Unseen folders out of a finished view.
func (v *view) hideUnseen() error {
	if v.origin == nil {
		return nil
	}
	for _, dir := range v.origin.Unseen {
		t, err := walk(dir)
		if err != nil {
			return err
		}
		if within(v.home, t.path) {
			continue // the private home is in its place
		}
		v.mounts = slices.DeleteFunc(v.mounts, func(m launcher.Mount) bool {
			return (m.Kind == launcher.ReadOnly || m.Kind == launcher.Writable) && within(cmp.Or(m.Source, m.Path), t.path)
		})
		for _, m := range v.mounts { // a folder above it may be shown under another name
			if m.Kind == launcher.ReadOnly && m.Source != "" && within(t.path, m.Source) {
				v.hide(trail{path: m.Path + strings.TrimPrefix(t.path, m.Source)})
			}
		}
		v.hide(trail{path: t.path})
	}
	return nil
}

// checkWrite refuses a --write through which the command would reach the origin.
func (o *Origin) checkWrite(t trail) error {
	table, err := mountinfo.Read()
	if err != nil {
		return err
	}
	for _, dir := range []string{o.Dir, o.GitDir} {
		tree, err := walk(dir)
		if err != nil {
			return err
		}
		reaches := within(tree.path, t.path) || within(t.path, tree.path)
		if !reaches && t.info != nil {
			if reaches, err = table.Overlap(t.path, tree.path); err != nil {
				return err
			}
		}
		if reaches {
			return hint.With(fmt.Errorf("%s would let the command change the repository %s directly", t.path, tree.path),
				"its own checkout is writable already; name only folders beside the repository, or use --read")
		}
	}
	return nil
}

func (r *runner) projectName() string {
	if r.Origin != nil && within(r.view.project, launcher.OwnFolder) {
		return r.Origin.Dir
	}
	return r.view.project
}
