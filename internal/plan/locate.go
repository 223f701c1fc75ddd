package plan

import (
	"path"
	"slices"
	"strings"
)

// A location is a path that a plan may name, as found in the tree.
type location struct {
	path    string   // clean
	node    *node    // nil if the location is free
	dir     *node    // the nearest directory above it that exists
	missing []string // the directories between dir and the location
}

// clean returns a plan's path without "." and extra slashes.
func clean(raw string) (string, error) {
	const advice = "write the path from the root down, such as \"letters/2024.txt\""
	names := strings.Split(raw, "/")
	switch {
	case raw == "" || strings.Contains(raw, "\x00"):
		return "", fault(advice, "a path is empty or holds a NUL byte")
	case path.IsAbs(raw):
		return "", fault(advice, "%s is an absolute path", quote(raw))
	case slices.Contains(names, ".."):
		return "", fault(advice, `%s has "..", which could leave the root`, quote(raw))
	case len(raw) > maxPath || slices.ContainsFunc(names, func(name string) bool { return len(name) > maxName }):
		return "", fault("shorten it", "%s is too long: a name has at most %d bytes, and a path %d", quote(raw), maxName, maxPath)
	case path.Clean(raw) == ".":
		return "", fault(advice, "%s is the root itself", quote(raw))
	}
	return path.Clean(raw), nil
}

// locate finds a path. Its name is checked before the tree is read, so that the answer
// reveals nothing that is hidden.
func (c *checker) locate(raw string) (p location, err error) {
	if p.path, err = clean(raw); err != nil {
		return p, err
	}
	if err := c.touchable(p.path); err != nil {
		return p, err
	}
	names := strings.Split(p.path, "/")
	p.node = c.top
	at, end := ".", -1
	for i, name := range names {
		switch p.dir = p.node; {
		case p.dir.isLink():
			return p, fault("name the place that the link points to", "%s leads through the symlink %s", quote(p.path), quote(at))
		case !p.dir.mode.IsDir():
			return p, fault("move or delete that file first", "%s is not a folder, so there can be no %s", quote(at), quote(p.path))
		}
		if err := c.need(p.dir, at, toEnter); err != nil {
			return p, err
		}
		c.noteRepository(p.dir)
		c.noteGitName(p.dir, name)
		if p.node, err = c.child(p.dir, name); p.node == nil {
			p.missing = names[i : len(names)-1]
			break
		}
		end += 1 + len(name)
		at = p.path[:end]
	}
	return p, err
}

// source locates what an operation works on.
func (c *checker) source(raw string) (location, error) {
	p, err := c.locate(raw)
	switch {
	case err != nil:
		return p, err
	case p.node == nil:
		return p, fault("check the spelling, and whether an earlier operation moves or deletes it", "%s does not exist", quote(p.path))
	case isGitName(p.path) && !c.policy.Verbatim:
		return p, protectedPath(p.path)
	}
	c.effect().Was, c.effect().Source = p.node.mode, p.node.origin
	c.addToBase(p.node)
	return p, nil
}

// destination locates where an operation puts something.
func (c *checker) destination(raw string, overwrite, forDir bool) (location, error) {
	const fullName = "give the full new path, with the name at its end"
	p, err := c.locate(raw)
	switch {
	case err != nil:
		return p, err
	case isGitName(p.path) && !c.policy.Verbatim:
		return p, protectedPath(p.path)
	case !forDir && strings.HasSuffix(raw, "/"):
		return p, fault(fullName, "%s ends in a slash, but is to be a file", quote(raw))
	case p.node == nil:
		return p, c.need(p.dir, p.dirPath(), toWrite)
	case p.node.mode.IsDir():
		return p, fault(fullName+", or delete the folder first", "%s is a folder that already exists", quote(p.path))
	case !overwrite:
		return p, fault(`add "overwrite": true to replace it`, "%s already exists", quote(p.path))
	}
	return p, c.removable(p)
}

// dirPath returns the path of p.dir.
func (p location) dirPath() string {
	at := p.path
	for range len(p.missing) + 1 {
		at = at[:max(strings.LastIndexByte(at, '/'), 0)]
	}
	return path.Clean(at)
}

// addToBase puts n in the report's base.
func (c *checker) addToBase(n *node) {
	if n.origin != "" {
		c.Base[n.origin] = n.stamp
	}
}

// addFreeToBase notes that the real tree has nothing at a location, unless the plan
// itself has cleared it.
func (c *checker) addFreeToBase(p location) {
	if p.dir.origin == "" || len(p.missing) > 0 {
		return
	}
	origin := path.Join(p.dir.origin, path.Base(p.path))
	if _, known := c.Base[origin]; !known {
		c.Base[origin] = Stamp{}
	}
}

// stampAt returns the stamp of the real tree at a path, following no link.
func (c *checker) stampAt(at string) (_ Stamp, err error) {
	n := c.top
	for name := range strings.SplitSeq(at, "/") {
		if name == "." {
			continue
		}
		if n, err = c.child(n, name); n == nil {
			return Stamp{}, err
		}
	}
	return n.stamp, nil
}
