package apply

import (
	"io/fs"

	"sbx/internal/fstree"
)

// The types in this file are stored as gobs. The names of their exported fields
// are frozen, since gob silently drops a field that was renamed.

// A header says where a transaction works.
type header struct {
	ID       string
	Root     string
	Apart    bool // cross-device: no rename leads from the root to the backups
	RootMode fs.FileMode
	RootTime int64
}

// A journal is all that it takes to undo a transaction or to clean up after it.
type journal struct {
	Changes       []change
	Made          map[location]fingerprint
	Names         map[location]string // what entries of staging were called in the tree
	Before, After map[location]int64  // directories' times, to set after an undo and after a commit
	Restored      map[location]int64  // the changeSum of each backup that a rollback puts in the tree
	Watched       []string            // see Refresh
}

// A record is what Rollback needs to know of an Apply.
type record struct {
	Root    string
	History []change
	Made    map[location]fingerprint
	Times   map[location]int64
	Folder  fstree.ID // of the root; not its device, which a reboot may number anew
}

// A change is a rename, or a chmod if it has no To.
type change struct {
	From, To  location
	Was, Mode fs.FileMode // Was has the entry's type too
	Home      fs.FileMode // the mode of the directory that a rename leaves

	operation int
	expect    info // what must be at From, if this is the entry's first change
}

// A fingerprint shows whether an entry that a plan made is still as it was
// made. It has no inode number or change time, which do not survive a later
// plan's rollback.
type fingerprint struct {
	Mode           fs.FileMode
	Size, Modified int64
	Sum            string // a file's SHA-256, or a link's target
	Index          string // the git.IndexSum of a git index, which git may refresh
}
