package stage

import (
	"errors"
	"io/fs"

	"sbx/internal/fstree"
	"sbx/internal/hint"
)

// Why no plan may touch an entry. Records hold these texts, so they must not change.
const (
	whyHidden     = "it is hidden from the sandbox"
	whyProtected  = "it is protected"
	whySpecial    = "it is a special file"
	whyUnreadable = "it could not be read"
	whyDeep       = "its path is too deep or too long"
)

var whySkipped = [...]string{
	fstree.Hidden:     whyHidden,
	fstree.Special:    whySpecial,
	fstree.Unreadable: whyUnreadable,
	fstree.TooDeep:    whyDeep,
}

// nodeOf converts a scanned tree, less the omitted entries. It empties e as it goes, so
// that a large tree is not in memory twice.
func nodeOf(e *fstree.Entry, omitted map[*fstree.Entry]bool) *node {
	n := leafOf(e)
	for _, child := range e.Children {
		if !omitted[child] {
			n.add(child.Name, nodeOf(child, omitted))
		}
	}
	e.Children = nil
	return n
}

// leafOf converts e alone.
func leafOf(e *fstree.Entry) *node {
	n := nodeOfInfo(e.Info)
	n.path, n.Target, n.Pinned, n.merged = e.Path, e.Target, whySkipped[e.Skipped], e.Merged
	n.Staged, n.StagedChanged, n.Content = e.Copied.ID, e.Copied.Changed, e.Copied.Sum
	return n
}

func nodeOfInfo(info fstree.Info) *node {
	n := &node{
		Mode: info.Mode, Size: info.Size, Modified: info.Modified, Changed: info.Changed,
		id: info.ID, used: info.Used, whiteout: info.Whiteout,
	}
	if !n.isFile() && !n.isDir() && !n.isLink() { // records have one type for all special files
		n.Mode = n.Mode&^fs.ModeType | fs.ModeIrregular
	}
	return n
}

// withScanHint adds advice to an error from a scan.
func withScanHint(err error) error {
	if errors.Is(err, fstree.ErrTooLarge) {
		return hint.With(err, "stage a smaller folder")
	}
	return err
}

func setOf(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, p := range paths {
		set[p] = true
	}
	return set
}
