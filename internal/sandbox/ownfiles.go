package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/hint"
)

// hideOwnFiles keeps sbx's config and state out of the sandbox, and refuses one
// in which a symlink would let the command rewrite them all the same.
func (a *Access) hideOwnFiles() error {
	files := []string{a.paths.Config, a.paths.State, a.paths.File(), a.paths.Lists(), a.paths.Log()}
	// Every list counts, since a later run may use it.
	lists, _ := os.ReadDir(a.paths.Lists())
	for _, list := range lists {
		if list.Type() == os.ModeSymlink && strings.HasSuffix(list.Name(), ".toml") {
			files = append(files, filepath.Join(a.paths.Lists(), list.Name()))
		}
	}
	for _, file := range files {
		if err := a.checkNoWritableLink(file); err != nil {
			return err
		}
	}
	for _, dir := range []string{a.configDir, a.stateDir} {
		if root := fstree.Outermost(dir, a.writable); root != "" && a.request.Profile.Nested {
			return hint.With(fmt.Errorf("with --nested, the command could replace %s, which is in the writable %s", dir, root),
				"make only the folders beside it writable, or set SBX_HOME to a place outside")
		}
		a.hide(dir)
	}
	return nil
}

func (p *mountPlan) checkNoWritableLink(file string) error {
	r, err := fstree.Resolve(file)
	if err != nil {
		return err
	}
	for _, link := range r.Links {
		target, err := fstree.Resolve(link.Path)
		if err != nil {
			return err
		}
		root := fstree.Outermost(target.Path, p.writable)
		if root == "" && !p.isOwn(link.Path) {
			root = fstree.Outermost(link.Path, p.writable)
		}
		if root != "" {
			return hint.With(
				fmt.Errorf("%s would be writable inside the sandbox, through the symlink %s and the writable %s", file, link.Path, root),
				"the command could change its own rules: replace the link with a copy, or set SBX_HOME for this run")
		}
	}
	return nil
}

// isOwn reports whether path is among sbx's config or state.
func (p *mountPlan) isOwn(path string) bool {
	return fstree.Within(path, p.configDir) || fstree.Within(path, p.stateDir)
}

func (p *mountPlan) checkNotOwn(path string) error {
	if p.isOwn(path) {
		return hint.With(fmt.Errorf("%s is among sbx's own files, which no sandbox may see", path), "copy what the command needs elsewhere")
	}
	return nil
}
