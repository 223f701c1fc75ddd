package sandbox

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/fstree/mountinfo"
	"sbx/internal/hint"
	"sbx/launcher"
)

// An Origin is the repository of which a workspace is a separate checkout. The
// command sees nothing of it but what the Layout shows, and Profile.Dir is unused.
type Origin struct {
	Dir    string // the project, for the log
	GitDir string // the directory with its objects and branches
	Bare   bool   // Dir is no work tree of the user's, so the checkout appears elsewhere
	Home   string // a directory to be the private home, in place of the project's

	// Caches, if set, has the home start with the project's caches. This directory
	// takes the changes to them, which the project never sees.
	Caches string

	// HiddenDirs are not shown, whatever the profile or PATH name.
	HiddenDirs []string
}

// addOrigin makes the origin the project.
func (a *Access) addOrigin() error {
	o := a.origin
	home, err := fstree.Resolve(o.Home)
	if err != nil {
		return err
	}
	a.privateHome = home.Path
	// A work tree that holds the home could not be shown around the private one.
	if dir, err := fstree.Resolve(o.Dir); err == nil && !o.Bare && !fstree.Within(a.home, dir.Path) && !a.isOwn(dir.Path) {
		return a.addProject(o.Dir)
	}
	name := strings.Trim(strings.TrimSuffix(filepath.Base(o.Dir), ".git"), "./")
	a.project = filepath.Join(launcher.ReservedDir, "checkout", name)
	a.writable = append(a.writable, a.project)
	return nil
}

// hideOriginDirs takes the origin's HiddenDirs out of all the mounts so far.
func (p *mountPlan) hideOriginDirs() error {
	if p.origin == nil {
		return nil
	}
	for _, dir := range p.origin.HiddenDirs {
		r, err := fstree.Resolve(dir)
		if err != nil {
			return err
		}
		if fstree.Within(p.home, r.Path) {
			continue // the private home is in its place
		}
		p.mounts = slices.DeleteFunc(p.mounts, func(m launcher.Mount) bool {
			return (m.Kind == launcher.ReadOnly || m.Kind == launcher.Writable) && fstree.Within(cmp.Or(m.Source, m.Path), r.Path)
		})
		for _, m := range p.mounts { // a directory above it may be shown under another name
			if m.Kind == launcher.ReadOnly && m.Source != "" && fstree.Within(r.Path, m.Source) {
				p.hide(m.Path + strings.TrimPrefix(r.Path, m.Source))
			}
		}
		p.hide(r.Path)
	}
	return nil
}

// checkWrite refuses a --write through which the command would reach the origin.
func (o *Origin) checkWrite(write fstree.Resolved) error {
	table, err := mountinfo.Read()
	if err != nil {
		return err
	}
	for _, dir := range []string{o.Dir, o.GitDir} {
		tree, err := fstree.Resolve(dir)
		if err != nil {
			return err
		}
		reaches := fstree.Within(tree.Path, write.Path) || fstree.Within(write.Path, tree.Path)
		if !reaches && write.Info != nil {
			if reaches, err = table.Overlap(write.Path, tree.Path); err != nil {
				return err
			}
		}
		if reaches {
			return hint.With(fmt.Errorf("%s would let the command change the repository %s directly", write.Path, tree.Path),
				"its own checkout is writable already; name only folders beside the repository, or use --read")
		}
	}
	return nil
}
