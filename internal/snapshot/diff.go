package snapshot

// A Change is a path at which two trees differ. An entry is nil where there is none.
type Change struct {
	Path          string
	Before, After *Entry
}

// TimeOnly reports whether nothing but the modification time differs.
func (c Change) TimeOnly() bool { return alike(c.Before, c.After) }

// Diff returns what differs from before to after, a directory before its entries.
// Each entry of a directory that was made or deleted is a Change too.
func Diff(before, after *Tree) (changes []Change) {
	var walk func(path string, b, a *Entry)
	walk = func(path string, b, a *Entry) {
		if differ(b, a) && path != "" {
			changes = append(changes, Change{path, b, a})
		}
		if sameListing(b, a) || unknownBelow(b, a) {
			return
		}
		for _, name := range namesOf(b, a) {
			walk(join(path, name), b.child(name), a.child(name))
		}
	}
	walk("", &before.top, &after.top)
	return changes
}

// Same reports whether two entries hold the same, with all that is in them. Times
// do not count.
func Same(a, b *Entry) bool {
	if !alike(a, b) {
		return false
	} else if sameListing(a, b) || unknownBelow(a, b) {
		return true
	}
	for _, name := range namesOf(a, b) {
		if !Same(a.child(name), b.child(name)) {
			return false
		}
	}
	return true
}

// alike reports whether two entries have the same type, mode and content. It does
// not look into directories.
func alike(a, b *Entry) bool {
	switch {
	case a == nil || b == nil:
		return a == b
	case a.Mode.Type() != b.Mode.Type():
		return false
	case a.Skipped == Excluded || b.Skipped == Excluded, unknownBelow(a, b), a.Skipped == Special:
		return true
	case a.Mode != b.Mode:
		return false
	case a.IsDir():
		return true
	case a.IsSaved() && b.IsSaved():
		return a.Sum == b.Sum && a.Target == b.Target
	}
	return a.sameStat(b)
}

func differ(a, b *Entry) bool {
	return !alike(a, b) || a.IsSaved() && b.IsSaved() && a.Modified != b.Modified
}

func sameListing(a, b *Entry) bool {
	return a.IsDir() && b.IsDir() && !a.Sum.IsZero() && a.Sum == b.Sum
}

// unknownBelow reports whether both are directories, and one was not read.
func unknownBelow(a, b *Entry) bool {
	return a != nil && b != nil && a.Mode.IsDir() && b.Mode.IsDir() && (a.Skipped != 0 || b.Skipped != 0)
}

// A Choice says whether a change is made where the patched tree has current.
type Choice func(c Change, current *Entry) bool

// Patch returns t with those changes between from and to that choose picks.
//
// A directory is made if anything is made in it, and stays while anything does. Where
// one takes the place of a file or link, or the reverse, it is one change with all that
// is in it. A directory gets the time that it has in to, unless t has a time of its own.
func (t *Tree) Patch(from, to *Tree, choose Choice) *Tree {
	return &Tree{*choose.patch("", &from.top, &to.top, &t.top)}
}

func (choose Choice) patch(path string, from, to, current *Entry) *Entry {
	change := Change{path, from, to}
	dirOrNil := func(e *Entry) bool { return e == nil || e.IsDir() }
	switch {
	case !differ(from, to) && (!from.IsDir() || !to.IsDir() || sameListing(from, to)):
		return current
	case dirOrNil(from) && dirOrNil(to) && dirOrNil(current):
		return choose.patchDir(change, current)
	case alike(from, to) && from.IsDir() && Same(from, to), !choose(change, current):
		return current
	}
	return to
}

func (choose Choice) patchDir(c Change, current *Entry) *Entry {
	from, to := c.Before, c.After
	var children []Entry
	for _, name := range namesOf(from, to, current) {
		if e := choose.patch(join(c.Path, name), from.child(name), to.child(name), current.child(name)); e != nil {
			children = append(children, *e)
		}
	}
	chosen := !alike(from, to) && choose(c, current)
	deleted, made := chosen && to == nil, chosen && from == nil
	if len(children) == 0 && (deleted || current == nil && !made) {
		return nil
	}
	var e Entry
	switch {
	case current != nil:
		e = *current
	case to != nil:
		e = *to
	default:
		e = *from
	}
	if from != nil && to != nil {
		if chosen {
			e.Mode = to.Mode
		}
		if e.Modified == from.Modified {
			e.Modified = to.Modified
		}
	}
	e.Children, e.Sum, e.racy = children, Sum{}, true
	return &e
}
