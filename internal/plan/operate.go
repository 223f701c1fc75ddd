package plan

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

const (
	fileMode fs.FileMode = 0o644
	dirMode  fs.FileMode = 0o755

	// maxSteps bounds the memory of a dry run.
	maxSteps = 2 * MaxOperations
)

// operate checks an operation and, if it is valid, carries it out on the model.
func (c *checker) operate(o Operation) error {
	switch o.Op {
	case Mkdir:
		return c.mkdir(o)
	case Write:
		return c.write(o)
	case Copy:
		return c.copy(o)
	case Move:
		return c.move(o)
	case Delete:
		return c.delete(o)
	case Chmod:
		return c.chmod(o)
	case Symlink:
		return c.symlink(o)
	}
	return fault(opHint, "there is no operation %s", quote(string(o.Op)))
}

func (o Operation) modeOr(usual fs.FileMode) fs.FileMode {
	if o.Mode == nil {
		return usual
	}
	return *o.Mode & modeBits
}

func (c *checker) mkdir(o Operation) error {
	p, err := c.locate(o.Path)
	switch {
	case err != nil:
		return err
	case p.node != nil && p.node.mode.IsDir():
		return nil
	case p.node != nil:
		return fault("move or delete it first", "%s exists and is not a folder", quote(p.path))
	}
	mode := o.modeOr(dirMode)
	if err := c.checkSetID(mode, 0, p.path); err != nil {
		return err
	}
	if err := c.need(p.dir, p.dirPath(), toWrite); err != nil {
		return err
	}
	return c.put(p, &node{mode: fs.ModeDir | mode, listed: true}, Step{Action: MakeDir, Path: p.path, Mode: mode})
}

func (c *checker) write(o Operation) error {
	p, err := c.destination(o.Path, o.Overwrite, false)
	if err != nil {
		return err
	}
	n := &node{mode: o.modeOr(fileMode), size: int64(len(o.Content))}
	if p.node != nil && p.node.mode.IsRegular() {
		n.mode = o.modeOr(p.node.mode &^ setID)
	}
	if err := c.checkSetID(n.mode, 0, p.path); err != nil {
		return err
	}
	if o.Blob != "" {
		if n.size, err = c.blobSize(o.Blob); err != nil {
			return err
		}
	}
	c.countBytes(n)
	return c.put(p, n, Step{Action: MakeFile, Path: p.path, Content: o.Content, Blob: o.Blob, Mode: n.mode, ModTime: o.ModTime})
}

func (c *checker) blobSize(b Blob) (int64, error) {
	if c.policy.Blobs != "" && b.valid() {
		if info, err := os.Lstat(filepath.Join(c.policy.Blobs, string(b))); err == nil && info.Mode().IsRegular() {
			return info.Size(), nil
		}
	}
	return 0, fault(`only sbx run --stage stores blobs: give text in "content"`, "the plan comes with no blob %s", quote(string(b)))
}

func (c *checker) symlink(o Operation) error {
	p, err := c.destination(o.Path, o.Overwrite, false)
	if err != nil {
		return err
	}
	if o.To == "" || len(o.To) > maxPath || strings.Contains(o.To, "\x00") {
		return fault("name a file or folder", "%s cannot be the target of a link", quote(o.To))
	}
	n := &node{mode: fs.ModeSymlink | fs.ModePerm, target: o.To}
	if err := c.mayArrive(n, p.path); err != nil {
		return err
	}
	return c.put(p, n, Step{Action: MakeLink, Path: p.path, To: o.To, ModTime: o.ModTime})
}

func (c *checker) chmod(o Operation) error {
	p, err := c.source(o.Path)
	switch {
	case err != nil:
		return err
	case o.Mode == nil:
		return fault(`write it like "0644"`, `"mode" is missing`)
	case p.node.isLink():
		return fault("name the place that the link points to", "%s is a symlink, which has no mode", quote(p.path))
	case !p.node.mode.IsDir() && !p.node.mode.IsRegular():
		return specialFile(p.path)
	case !c.owns(p.node):
		return fault("ask its owner", "%s belongs to another user", quote(p.path))
	}
	mode := *o.Mode & modeBits
	if err := c.checkSetID(mode, p.node.mode, p.path); err != nil {
		return err
	}
	return c.setMode(p.node, p.path, mode)
}

func (c *checker) delete(o Operation) error {
	p, err := c.source(o.Path)
	if err != nil {
		return err
	}
	if !o.Recursive && c.mayLeave(p) == nil {
		if entries, _ := c.list(p.node); len(entries) > 0 { // removable reports a failure
			return fault(`add "recursive": true to delete all that is in it`, "the folder %s is not empty", quote(p.path))
		}
	}
	if err := c.removable(p); err != nil {
		return err
	}
	return c.remove(p)
}

// ends locates the source and destination of a move or copy.
func (c *checker) ends(o Operation) (from, to location, err error) {
	from, err = c.source(o.Path)
	if err != nil {
		if _, also := c.locate(o.To); also != nil {
			c.Problems.add(c.current, err)
			err = also
		}
		return from, to, err
	}
	if at, _ := clean(o.To); at == from.path || from.node.mode.IsDir() && strings.HasPrefix(at, from.path+"/") {
		return from, to, fault("choose a destination outside it", "cannot %s %s onto or into itself", o.Op, quote(from.path))
	}
	if to, err = c.destination(o.To, o.Overwrite, from.node.mode.IsDir()); err != nil {
		return from, to, err
	}
	if err := c.sameTopDir(from, to); err != nil {
		return from, to, err
	}
	if err := c.visible(from); err != nil {
		return from, to, err
	}
	return from, to, c.mayArrive(from.node, to.path)
}

func (c *checker) move(o Operation) error {
	from, to, err := c.ends(o)
	if err != nil {
		return err
	}
	n := from.node
	if err := c.mayLeave(from); err != nil {
		return err
	}
	if n.volume != to.dir.volume {
		return fault("copy it, then delete it", "%s and %s are on different file systems", quote(from.path), quote(to.path))
	}
	if n.mode.IsDir() && path.Dir(from.path) != path.Dir(to.path) { // its ".." is rewritten
		if err := c.need(n, from.path, toWrite); err != nil {
			return err
		}
	}
	if InGit(from.path) {
		if err := c.walk(n, from.path, func(_ *node, at string) error { return c.touchable(at) }); err != nil {
			return err
		}
	}
	n.detach()
	c.placed = append(c.placed, n)
	return c.put(to, n, Step{Action: Rename, Path: from.path, To: to.path, Was: n.mode})
}

func (c *checker) copy(o Operation) error {
	from, to, err := c.ends(o)
	if err != nil {
		return err
	}
	err = c.walk(from.node, from.path, func(n *node, at string) error {
		return c.copyable(n, at, to.path+at[len(from.path):])
	})
	if err != nil {
		return err
	}
	return c.duplicate(from.node, from.path, to)
}

func (c *checker) copyable(n *node, at, to string) error {
	if _, err := clean(to); err != nil {
		return err
	}
	switch {
	case protectedByName(at), c.protected.covers(at):
		return protectedPath(at)
	case n.isLink():
		_, err := c.readLink(n)
		return err
	case n.mode.IsDir():
		return c.need(n, at, toRead|toEnter)
	case !n.mode.IsRegular():
		return specialFile(at)
	}
	if err := c.checkSetID(n.mode, 0, to); err != nil {
		return err
	}
	return c.need(n, at, toRead)
}

// duplicate copies n, which is at the path at and is copyable.
func (c *checker) duplicate(n *node, at string, to location) error {
	c.addToBase(n)
	mode := n.mode & modeBits &^ setID
	dup := &node{mode: n.mode &^ setID, size: n.size, target: n.target, listed: true}
	switch {
	case n.isLink():
		return c.put(to, dup, Step{Action: MakeLink, Path: to.path, To: n.target})
	case n.mode.IsRegular():
		c.countBytes(n)
		return c.put(to, dup, Step{Action: CopyFile, Path: at, To: to.path, Mode: mode, Was: n.mode})
	}
	dup.mode |= 0o700 // until it is filled
	if err := c.put(to, dup, Step{Action: MakeDir, Path: to.path, Mode: mode | 0o700}); err != nil {
		return err
	}
	entries, _ := c.list(n) // the walk has read it
	for _, entry := range entries {
		if err := c.duplicate(entry, at+"/"+entry.name, location{path: to.path + "/" + entry.name, dir: dup}); err != nil {
			return err
		}
	}
	return c.setMode(dup, to.path, mode)
}
