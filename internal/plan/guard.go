package plan

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

const byHand = "leave it out of the plan, and make this change yourself"

func protectedPath(at string) error {
	return fault(byHand, "%s is protected: programs outside the sandbox take commands from it", quote(at))
}

func isGitName(at string) bool { return fold(path.Base(at)) == ".git" }

// protectedByName reports whether a protected path may go along when a directory above it
// is moved or deleted. Its name then protects it wherever it lands.
func protectedByName(at string) bool { return IsProtected(at) || isGitName(at) }

// PinsParents reports whether a protected path, existing or not, keeps the directories
// above it from being moved or deleted. The HEAD of a work tree need not: checkGitLike
// covers it anywhere.
func PinsParents(at string) bool { return !protectedByName(at) && path.Base(at) != "HEAD" }

// touchable fails for a path that no operation may name.
func (c *checker) touchable(at string) error {
	switch {
	case c.hidden.covers(at):
		return fault(byHand, "%s is out of this plan's reach", quote(at))
	case c.policy.Verbatim:
	case IsProtected(at), c.protected.covers(at):
		return protectedPath(at)
	}
	return nil
}

// visible fails for a directory with a hidden path in it.
func (c *checker) visible(p location) error {
	if p.node.mode.IsDir() && c.hidden.at(p.path) != nil {
		return fault("name the files in it instead", "a part of %s is out of this plan's reach", quote(p.path))
	}
	return nil
}

// mayLeave fails if what is at a location must stay there.
func (c *checker) mayLeave(p location) error {
	if err := c.visible(p); err != nil {
		return err
	}
	if c.pinning.at(p.path) != nil {
		return fault("name the other files in it instead", "%s leads to a protected path", quote(p.path))
	}
	return c.detachable(p)
}

// mayArrive fails if n, put at a path, would be or bring something out of bounds.
func (c *checker) mayArrive(n *node, at string) error {
	for _, set := range []*pathSet{c.hidden, c.protected} {
		if reached, err := c.reaches(n, set.at(at)); err != nil {
			return err
		} else if reached {
			return fault(byHand, "%s would supply a path that is protected or out of this plan's reach", quote(at))
		}
	}
	if !InGit(at) || c.policy.Verbatim {
		return nil
	}
	return c.walk(n, at, func(n *node, at string) error {
		if !n.mode.IsDir() && !n.mode.IsRegular() {
			return fault(byHand, "%s would be a link or special file in a git folder", quote(at))
		}
		if n.mode.IsDir() {
			c.gitLike[n] = c.current
		}
		return c.touchable(at)
	})
}

// reaches reports whether n has, or as a link could have, a member of set.
func (c *checker) reaches(n *node, set *pathSet) (bool, error) {
	if set == nil || set.member || n.isLink() {
		return set != nil, nil
	}
	entries, err := c.list(n)
	if err == nil {
		err = c.spend(len(entries))
	}
	for _, entry := range entries {
		if reached, err := c.reaches(entry, set.below[fold(entry.name)]); reached || err != nil {
			return reached, err
		}
	}
	return false, err
}

// sameTopDir fails if a move or copy leaves its top-level directory. A file that
// lies in the root itself belongs to none, and may go anywhere.
func (c *checker) sameTopDir(from, to location) error {
	top, _, inside := strings.Cut(from.path, "/")
	if !c.policy.KeepTopFolders || !inside && !from.node.mode.IsDir() || strings.HasPrefix(to.path, top+"/") {
		return nil
	}
	return fault("keep it in its folder, or turn off keep-top-folders under [plan] in config.toml",
		"%s is outside the top-level folder %s", quote(to.path), quote(top))
}

// noteRepository adds dir to the report if it is a work tree below the root.
func (c *checker) noteRepository(dir *node) {
	if dir.entered || dir == c.top || dir.origin == "" {
		return
	}
	dir.entered = true
	if n, _ := c.child(dir, ".git"); n != nil && n.origin != "" { // locate reports the error
		c.Repositories = append(c.Repositories, dir.origin)
	}
}

// noteGitName remembers a directory in which an operation names one of the things
// that make up or configure a git directory.
func (c *checker) noteGitName(dir *node, name string) {
	switch fold(name) {
	case "hooks", "config", "config.worktree", "commondir":
		c.gitLike[dir] = c.current
	case "head", "objects", "refs":
		if n, _ := c.child(dir, name); n == nil { // locate reports the error
			c.gitLike[dir] = c.current
		}
	}
}

// checkGitLike covers git directories of other names. Git takes any directory with HEAD,
// objects and refs for a bare repository, and obeys its config and hooks.
func (c *checker) checkGitLike() {
	for _, dir := range slices.SortedFunc(maps.Keys(c.gitLike), func(a, b *node) int { return c.gitLike[a] - c.gitLike[b] }) {
		has := func(name string) bool { n, _ := c.child(dir, name); return n != nil }
		configured := has("commondir") || has("objects") && has("refs") && (has("config") || has("hooks"))
		if c.stopped() || !has("HEAD") || !configured {
			continue
		}
		at, err := c.pathOf(dir)
		if err == nil && at != "" && !IsProtected(at+"/config") { // else its name guards it
			err = fault(byHand, "%s would be a bare git repository whose config or hooks come from the plan", quote(at))
		}
		c.Problems.add(c.gitLike[dir], err)
	}
}

// checkSetID fails for set-id bits. A directory may keep the set-group-id bit
// that it has, which only hands its group on.
func (c *checker) checkSetID(mode, was fs.FileMode, at string) error {
	if was.IsDir() {
		mode &^= was & fs.ModeSetgid
	}
	if mode&setID != 0 && !c.policy.Verbatim {
		return fault("use a mode below 2000", "%s would have a set-user-id or set-group-id bit", quote(at))
	}
	return nil
}

func specialFile(at string) error {
	return fault(byHand, "%s is a special file, such as a pipe, socket or device", quote(at))
}
