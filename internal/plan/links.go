package plan

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// maxHops is the number of links that Linux follows in one path.
const maxHops = 40

// checkPlaced checks the links that were made or moved, also inside a directory.
// No step follows a link, so only the finished tree counts, and a directory is
// walked once however often it moved.
func (c *checker) checkPlaced() {
	seen := map[*node]bool{}
	for _, placed := range slices.Backward(c.placed) { // a problem belongs to the last operation that moved the link
		if seen[placed] || c.stopped() {
			continue
		}
		c.current = placed.placedBy
		at, err := c.pathOf(placed)
		if err == nil && at != "" {
			err = c.walk(placed, at, func(n *node, at string) error {
				if seen[n] || c.stopped() {
					return fs.SkipDir
				}
				if seen[n] = true; c.effect().Carries == "" && protectedByName(at) {
					c.effect().Carries = at
				}
				if n.isLink() {
					c.Problems.add(max(c.current, n.placedBy), c.checkLink(n, at))
				}
				return nil
			})
		}
		seen[placed] = true
		c.Problems.add(c.current, err)
	}
}

func (c *checker) checkLink(n *node, at string) error {
	target, err := c.readLink(n)
	if err != nil {
		return err
	}
	old := n.origin != ""
	if old && (at == n.origin || path.IsAbs(target)) {
		return nil // it means what it meant
	}
	if protectedByName(at) && slices.Contains(strings.Split(target, "/"), "..") {
		return protectedPath(at)
	}
	end, err := c.follow(n, path.Dir(at))
	switch {
	case err != nil:
		return err
	case end == inside, end == atProgram, old && end == outsideByOldLink:
		return nil
	case end == atHidden:
		return fault(byHand, "the link %s would point to a path that is out of this plan's reach", quote(at))
	}
	if before := path.Join(path.Dir(n.origin), target); old && strings.HasPrefix(before+"/", "../") && before == path.Join(path.Dir(at), target) {
		return nil // it led to the same place outside before
	}
	return fault("give it a relative target that stays in the root", "the link %s would point out of the root, to %s", quote(at), quote(target))
}

// LinksProgram reports whether a link in the directory dir may lead out of the root to target.
func (p Policy) LinksProgram(dir, target string) bool {
	return p.IsProgram != nil && path.Base(dir) == "bin" && path.IsAbs(target) && p.IsProgram(target)
}

// An ending is where a link leads.
type ending int

const (
	inside ending = iota // or nowhere
	atHidden
	atProgram // outside, but allowed by the policy
	outside
	outsideByOldLink // through an absolute link that was there before
)

// follow resolves a link in the directory dir as the kernel would. A name that does
// not exist counts as a directory, which it may yet become.
func (c *checker) follow(link *node, dir string) (ending, error) {
	type level struct {
		node   *node // nil if there is nothing
		hidden *pathSet
	}
	levels := []level{{c.top, c.hidden}}
	names := append(strings.Split(dir, "/"), link.name)
	for hops := 0; len(names) > 0 && hops <= maxHops; {
		name, here := names[0], levels[len(levels)-1]
		switch names = names[1:]; {
		case name == "", name == ".":
			continue
		case name == ".." && len(levels) == 1:
			return outside, nil
		case name == "..":
			levels = levels[:len(levels)-1]
			continue
		}
		next := level{hidden: here.hidden.at(name)}
		if next.hidden != nil && next.hidden.member {
			return atHidden, nil
		}
		var err error
		if here.node != nil && len(name) <= maxName {
			if next.node, err = c.child(here.node, name); err != nil {
				return outside, err
			}
		}
		if next.node == nil || !next.node.isLink() {
			levels = append(levels, next)
			continue
		}
		target, err := c.readLink(next.node)
		if len(names) == 0 && c.policy.LinksProgram(dir, target) {
			return atProgram, nil
		}
		names = append(strings.Split(target, "/"), names...)
		switch err := cmp.Or(err, c.spend(len(names))); {
		case err != nil:
			return outside, err
		case path.IsAbs(target) && next.node.origin != "":
			return outsideByOldLink, nil
		case path.IsAbs(target):
			return outside, nil
		}
		hops++
	}
	return inside, nil
}
