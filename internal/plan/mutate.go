package plan

import (
	"io/fs"
	"math"
	"path"
)

// step adds a step to the report.
func (c *checker) step(s Step) error {
	if len(c.Steps) >= maxSteps {
		return c.spend(maxWork + 1)
	}
	s.Operation = c.current
	c.Steps = append(c.Steps, s)
	return nil
}

// put has the step s bring n to a location, after those that clear it or make the
// directories above it.
func (c *checker) put(p location, n *node, s Step) error {
	if p.node != nil {
		c.effect().Replaces = p.node.origin
		if err := c.remove(p); err != nil {
			return err
		}
	} else if s.Action != MakeDir { // two plans may well make the same directory
		c.addFreeToBase(p)
	}
	dir, at := p.dir, p.dirPath()
	for _, name := range p.missing {
		at = path.Join(at, name)
		if err := c.step(Step{Action: MakeDir, Path: at, Mode: dirMode}); err != nil {
			return err
		}
		if err := c.spend(len(at) / 8); err != nil { // for the memory of long paths
			return err
		}
		made := &node{mode: fs.ModeDir | dirMode, listed: true, volume: dir.volume}
		c.noteGitName(dir, name)
		dir.attach(name, made)
		dir = made
	}
	c.noteGitName(dir, path.Base(p.path))
	dir.attach(path.Base(p.path), n)
	n.volume, n.placedBy = dir.volume, c.current
	if s.Action == MakeLink {
		c.placed = append(c.placed, n)
	}
	return c.step(s)
}

// removable fails unless all that is at a location may go into the backups.
func (c *checker) removable(p location) error {
	if err := c.mayLeave(p); err != nil {
		return err
	}
	if p.node.mode.IsDir() { // it is renamed, which rewrites its ".."
		if err := c.need(p.node, p.path, toWrite); err != nil {
			return err
		}
	}
	inGit := InGit(p.path)
	return c.walk(p.node, p.path, func(n *node, at string) error {
		_, known := c.policy.Base[n.origin]
		switch {
		case n.volume != p.dir.volume:
			return mountPoint(at)
		case c.policy.Base != nil && n.origin != "" && !known:
			return fault(StaleHint, "%s has appeared since the plan was made", quote(n.origin))
		case inGit:
			return c.touchable(at)
		}
		return nil
	})
}

// remove takes away what is at a location, which is removable.
func (c *checker) remove(p location) error {
	effect := c.effect()
	err := c.walk(p.node, p.path, func(n *node, at string) error {
		c.addToBase(n)
		if effect.Carries == "" && !c.policy.Verbatim && protectedByName(at) {
			effect.Carries = at
		}
		if !n.mode.IsDir() {
			effect.Deletions++
			c.Totals.Deletions++
			grow(&c.Totals.Backup, n.size)
		}
		return nil
	})
	if err != nil {
		return err
	}
	p.node.detach()
	return c.step(Step{Action: Remove, Path: p.path, Was: p.node.mode})
}

func (c *checker) setMode(n *node, at string, mode fs.FileMode) error {
	was := n.mode
	if n.mode = was.Type() | mode; n.mode == was {
		return nil
	}
	return c.step(Step{Action: SetMode, Path: at, Mode: mode, Was: was})
}

func (c *checker) countBytes(n *node) {
	grow(&c.effect().Bytes, n.size)
	grow(&c.Totals.Bytes, n.size)
}

// grow adds without overflow, which a few huge sparse files could cause.
func grow(total *int64, n int64) { *total += min(n, math.MaxInt64-*total) }
