package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
)

// Profile returns the profile with that name, for no project; "" is the default one.
// If there is none, one with only the default's hide and deny comes with the error.
func (c *Config) Profile(name string) (Profile, error) { return c.layered(name, nil) }

// ProfileAt is Profile for the project in dir, with the profiles that are bound to it.
func (c *Config) ProfileAt(paths Paths, name, dir string) (Profile, error) {
	bindings := c.bindings(paths, dir)
	p, err := c.layered(name, bindings)
	if bindings != nil {
		return p, err
	}
	// dir may be a bound folder that was moved, and must not show what it used to hide.
	for _, b := range c.Bindings(paths) {
		if _, err := os.Lstat(b.Folder); errors.Is(err, fs.ErrNotExist) {
			c.apply(&p, b.Profile, paths.WorkTreeAt(paths.Expand(dir)), func(key string) bool { return keyMeans(key, "hide", Many) })
			p.Notices = append(p.Notices, fmt.Sprintf("the profile %q is for %s, which is gone; until you change `folders` in %s, its `hide` holds in every unbound folder",
				b.Profile, b.Folder, paths.File()))
		}
	}
	return p, err
}

// layered applies the default profile, those that are bound, and the named one. In
// the place of the default, a named profile keeps only what that hides and denies.
func (c *Config) layered(name string, bindings []Binding) (Profile, error) {
	p := newProfile(name)
	_, defined := c.profiles[p.ID]
	if !defined {
		p.Undefined = hint.With(fmt.Errorf("%s has no profile %q", c.file, name), "its profiles are: "+strings.Join(c.ProfileNames(), ", "))
	}
	named := p.ID != Default
	// A folder's profile is written to go with the default one, wherever it is used.
	if named && c.isBound(p.ID) {
		if !slices.ContainsFunc(bindings, func(b Binding) bool { return b.Profile == p.ID }) {
			for _, b := range bindings {
				c.apply(&p, b.Profile, b.root, isRestriction)
			}
			bindings = []Binding{c.binding(p.ID, "", "")}
		}
		named = false
	}

	notLists := func(key string) bool { return !keyMeans(key, "list", Many) }
	if named {
		c.apply(&p, Default, "", isRestriction)
	} else {
		c.apply(&p, Default, "", nil)
	}
	var ownLists []string
	for _, b := range bindings {
		c.apply(&p, b.Profile, b.root, notLists)
		ownLists, p.Binding = slices.Concat(c.profiles[b.Profile].Lists, ownLists), b
	}
	if named {
		c.apply(&p, p.ID, "", nil)
	}
	if lists := p.lists(); ownLists != nil && (!named || slices.Contains(lists, Default)) {
		p.Lists = slices.Concat(ownLists, slices.DeleteFunc(lists, func(list string) bool { return slices.Contains(ownLists, list) }))
	}
	return p, p.Undefined
}

func isRestriction(key string) bool {
	return keyMeans(key, "hide", Many) || keyMeans(key, "deny", Many)
}

// apply sets the wanted keys of a profile in p, or all for nil.
func (c *Config) apply(p *Profile, name, dir string, wanted func(key string) bool) {
	for _, e := range c.keys[name] {
		if wanted == nil || wanted(e.Key) {
			_ = p.setKey(&document{name: filepath.Base(c.file)}, name, e, dir) // Load has checked it
		}
	}
}
