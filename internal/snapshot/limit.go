package snapshot

import (
	"math"
	"slices"

	"sbx/internal/fstree"
)

// maxTooLarge bounds the paths that are left out for their size, since each needs a mount.
const maxTooLarge = 100

// fit decides which files are saved. Before a run, it leaves out the largest
// directories until the rest fits; after one, the largest files.
func (t *taker) fit(tree *Tree) error {
	t.largest = math.MaxInt64
	if !t.AfterRun {
		leaveOutLargest(tree, t.Limit, fileSize)
	}
	if t.toSave = weigh(&tree.top, unsavedSize); t.toSave == 0 {
		return nil
	}
	room, err := t.room(tree)
	if err != nil {
		return err
	}
	if t.AfterRun {
		t.largest = largestThatFits(tree, min(room, t.Limit))
	} else {
		leaveOutLargest(tree, room, unsavedSize)
	}
	t.toSave = weigh(&tree.top, func(e *Entry) int64 {
		if e.Size > t.largest {
			return 0
		}
		return unsavedSize(e)
	})
	return nil
}

func fileSize(e *Entry) int64 { return min(e.Size, 1<<40) } // so that sparse files cannot overflow a sum

func unsavedSize(e *Entry) int64 {
	if !e.Sum.IsZero() {
		return 0
	}
	return onDisk(fileSize(e))
}

// weigh adds up the sizes of the files at and below e.
func weigh(e *Entry, size func(*Entry) int64) (sum int64) {
	if e.IsFile() {
		return size(e)
	}
	for i := range e.Children {
		sum += weigh(&e.Children[i], size)
	}
	return sum
}

// room returns how much the new files may take. It leaves some of the disk to the
// command, the log and an undo.
func (t *taker) room(tree *Tree) (int64, error) {
	free, err := fstree.FreeSpace(t.store.dir)
	room := free - min(free/4, 1<<30)
	if err != nil || t.toSave <= room {
		return room, err
	}
	var largest string
	var size int64
	for path, e := range tree.All() {
		if e.IsFile() && e.Size > size {
			largest, size = path, e.Size
		}
	}
	if fstree.CanReflink(t.store.dir, largest) {
		return math.MaxInt64, nil
	}
	return room, nil
}

func largestThatFits(tree *Tree, room int64) int64 {
	if weigh(&tree.top, unsavedSize) <= room {
		return math.MaxInt64
	}
	var sizes []int64
	for _, e := range tree.All() {
		if e.IsFile() && e.Sum.IsZero() {
			sizes = append(sizes, e.Size)
		}
	}
	slices.Sort(sizes)
	for _, size := range sizes {
		if room -= onDisk(size); room < 0 {
			return size - 1
		}
	}
	return math.MaxInt64
}

// leaveOutLargest marks entries as TooLarge until the rest is within limit.
func leaveOutLargest(tree *Tree, limit int64, size func(*Entry) int64) {
	for count := 0; ; count++ {
		excess := weigh(&tree.top, size) - limit
		if excess <= 0 {
			return
		}
		e, _ := heaviest(&tree.top, size) // a root
		if count < maxTooLarge {
			e = narrow(e, excess, size)
		}
		e.Size, e.Children, e.Sum, e.Skipped = weigh(e, fileSize), nil, Sum{}, TooLarge
	}
}

// narrow returns the part of root to leave out: its heaviest entry, or a directory
// in that which is enough by itself, or is most of it.
func narrow(root *Entry, excess int64, size func(*Entry) int64) *Entry {
	e, weight := heaviest(root, size)
	for {
		inner, innerWeight := heaviest(e, size)
		if !inner.IsDir() || innerWeight < min(excess, weight-weight/4) || e.Name == ".git" {
			return e
		}
		e, weight = inner, innerWeight
	}
}

// heaviest returns the heaviest entry in dir, and its weight. git's directory counts
// for a tenth, since no commit can be made without it.
func heaviest(dir *Entry, size func(*Entry) int64) (e *Entry, weight int64) {
	var most int64
	for i := range dir.Children {
		c := &dir.Children[i]
		actual := weigh(c, size)
		counted := actual
		if c.Name == ".git" {
			counted = (actual + 9) / 10
		}
		if counted > most {
			e, weight, most = c, actual, counted
		}
	}
	return e, weight
}
