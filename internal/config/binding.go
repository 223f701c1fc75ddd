package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/tomlfile"
)

// A Binding says that a profile applies, without being named, to the runs in a folder,
// below it and in its worktrees.
type Binding struct {
	Profile string
	Folder  string // a real path
	List    string // the first of the profile's own, which edits there go to; "" if it has none

	root string // Folder, or its counterpart in a worktree
}

func (c *Config) readFolders(profile string, e tomlfile.Item) error {
	folders, err := flagValues(e, Many)
	for _, folder := range folders {
		switch other := c.folders[filepath.Clean(folder)]; {
		case profile == Default:
			return hint.With(errors.New("the default profile applies to every folder"), "put folders in a profile of another name")
		case !isFullPath(folder):
			return hint.With(fmt.Errorf("folders: %q is not a full path", folder), `write it as in "~/shop" or "/srv/shop"`)
		case other != "" && other != profile:
			return hint.With(fmt.Errorf("folders: %s has the profile %q already", folder, other), "join the two profiles")
		}
		c.folders[filepath.Clean(folder)] = profile
	}
	return err
}

func (c *Config) isBound(profile string) bool {
	return slices.Contains(slices.Collect(maps.Values(c.folders)), profile)
}

// BindsFolders reports whether any folder has a profile. c may be nil.
func (c *Config) BindsFolders() bool { return c != nil && len(c.folders) > 0 }

// BindsList reports whether a list is some folder's own. c may be nil.
func (c *Config) BindsList(name string) bool {
	return c != nil && slices.ContainsFunc(slices.Collect(maps.Values(c.folders)), func(profile string) bool { return c.binding(profile, "", "").List == name })
}

// BindingAt returns the nearest binding of the project in dir, or the zero one. c may be nil.
func (c *Config) BindingAt(paths Paths, dir string) Binding {
	if all := c.bindings(paths, dir); len(all) > 0 {
		return all[len(all)-1]
	}
	return Binding{}
}

func (c *Config) binding(profile, folder, root string) Binding {
	b := Binding{Profile: profile, Folder: folder, root: root}
	for _, list := range slices.Backward(c.profiles[profile].Lists) {
		if list = strings.TrimSuffix(list, ".toml"); list != Default && !slices.Contains(allowlists.Presets(), strings.TrimPrefix(list, "@")) {
			b.List = list
		}
	}
	return b
}

// bindings returns those of the project in dir, the outermost first.
func (c *Config) bindings(paths Paths, dir string) (found []Binding) {
	if !c.BindsFolders() {
		return nil
	}
	dir = RealPath(paths.Expand(dir))
	twin, top, main := inMainWorkTree(dir)
	for _, b := range c.Bindings(paths) {
		switch below, inMain := strings.CutPrefix(b.Folder+"/", main+"/"); {
		case main != "" && inMain && fstree.Within(twin, b.Folder):
			b.root = filepath.Join(top, below)
			found = append(found, b)
		case fstree.Within(dir, b.Folder), fstree.Within(twin, b.Folder):
			found = append(found, b)
		}
	}
	slices.SortStableFunc(found, func(a, b Binding) int {
		inWorkTree := func(b Binding) bool { return main != "" && fstree.Within(b.root, top) }
		if inWorkTree(a) != inWorkTree(b) {
			return map[bool]int{true: 1, false: -1}[inWorkTree(a)]
		}
		return len(a.root) - len(b.root)
	})
	return found
}

// inMainWorkTree returns the counterpart of dir if that is in a linked worktree, with the
// tops of the two trees. Otherwise it returns dir alone.
func inMainWorkTree(dir string) (twin, top, main string) {
	for top = dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		if main = git.MainWorkTree(top); main != "" {
			return main + dir[len(top):], top, main
		}
	}
	return dir, "", ""
}

// FindBinding is BindingAt for the user's settings. If they are broken, that is an error
// only if they may bind a folder, so that other users can still withdraw a rule.
func FindBinding(paths Paths, dir string) (Binding, error) {
	c, err := Load(paths.File())
	if raw, _ := textfile.Read(paths.File(), maxFileSize); err != nil && !bytes.Contains(textfile.ToUTF8(raw), []byte("folder")) {
		return Binding{}, nil
	}
	return c.BindingAt(paths, dir), err
}

// Bindings returns those of all bound folders, in the order of their paths. c may be nil.
func (c *Config) Bindings(paths Paths) (all []Binding) {
	if !c.BindsFolders() {
		return nil
	}
	for _, written := range slices.Sorted(maps.Keys(c.folders)) {
		folder := RealPath(paths.Expand(written))
		all = append(all, c.binding(c.folders[written], folder, folder))
	}
	return all
}

// BindingOfRun is BindingAt for a past run. The run's profile tells where it belonged
// if its folder no longer does, as after `git worktree remove`.
func (c *Config) BindingOfRun(paths Paths, profile, dir string) Binding {
	if b := c.BindingAt(paths, cmp.Or(dir, "/")); b.Profile != "" {
		return b
	}
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		for _, b := range c.Bindings(paths) {
			if b.Profile == profile {
				return b
			}
		}
	}
	return Binding{}
}
