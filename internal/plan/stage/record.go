package stage

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/plan"
	"sbx/internal/statefile"
)

// In version 1, the record's Tree was whole, and no items followed it.
const recordVersion = 2

// A record is what a stage knows from before the command ran. It is stored as
// a gob, which keeps every byte of a name. Its field names are frozen, since gob
// silently drops a field that was renamed.
type record struct {
	Version int
	Kind    Kind
	Project plan.Project
	Began   int64 // a change time that no earlier change has
	Tree    *node // the root

	Indexes map[string]string // of an overlay: the Content of git's indexes, by path
}

// An item is an entry that was copied. The items follow the record, each directory
// before its entries, so that a large tree is never in memory as nodes.
type item struct {
	Depth int // 0 for an entry of the root
	Name  string
	Node  *node
}

// save writes the record, and the items of copied unless that is nil.
func (s *Stage) save(copied *fstree.Entry) error {
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return statefile.WriteIn(root, recordName, 0o600, func(f *os.File) error {
		out := bufio.NewWriter(f)
		encoder := gob.NewEncoder(out)
		if err := encoder.Encode(s.record); err != nil || copied == nil {
			return errors.Join(err, out.Flush())
		}
		for e := range copied.All() {
			if err := encoder.Encode(item{strings.Count(e.Path, "/"), e.Name, leafOf(e)}); err != nil {
				return err
			}
		}
		return out.Flush()
	})
}

// readRecord passes the decoder of the items to more, which may be nil.
func readRecord(dir string, more func(root *node, items *gob.Decoder) error) (r record, err error) {
	f, err := os.Open(filepath.Join(dir, recordName))
	if err != nil {
		return r, err
	}
	defer f.Close()
	decoder := gob.NewDecoder(f)
	if err := decoder.Decode(&r); err != nil {
		return r, fmt.Errorf("read %s: %w", f.Name(), err)
	}
	if r.Version < 1 || r.Version > recordVersion || r.Tree == nil {
		return r, fmt.Errorf("%s has format %d, but this sbx reads format %d", f.Name(), r.Version, recordVersion)
	}
	if more != nil {
		err = more(r.Tree, decoder)
	}
	return r, err
}

// readCopy returns the trees before and after the command. Both lack most files that it
// left alone, and the directories that lack some are merged, as an overlay's are.
func (s *Stage) readCopy(staged *fstree.Entry) (before, after *node, err error) {
	omitted := map[*fstree.Entry]bool{}
	_, err = readRecord(s.dir, func(root *node, items *gob.Decoder) error {
		before = root.clone("")
		// The directories down to the last item, and those that are still in their places.
		dirs, inPlace := []*node{before}, []*fstree.Entry{staged}
		for {
			var it item
			if err := items.Decode(&it); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil || it.Node == nil || it.Depth < 0 || it.Depth >= len(dirs) {
				return errors.Join(errors.New("the stage's record is damaged"), err)
			}
			n, dir, now := it.Node, dirs[it.Depth], childOf(inPlace[it.Depth], it.Name)
			if now != nil && (now.ID != n.Staged || now.Skipped != 0 || n.Pinned != "") {
				now = nil
			}
			if now != nil && n.isFile() && now.Changed == n.StagedChanged && !tellsOfOthers(now) {
				omitted[now], dir.merged = true, true
				continue
			}
			dir.add(it.Name, n)
			dirs, inPlace = append(dirs[:it.Depth+1], n), append(inPlace[:it.Depth+1], now)
		}
	})
	return before, nodeOf(staged, omitted), err
}

func childOf(dir *fstree.Entry, name string) *fstree.Entry {
	if dir == nil {
		return nil
	}
	i, found := slices.BinarySearchFunc(dir.Children, name, func(e *fstree.Entry, name string) int { return strings.Compare(e.Name, name) })
	if !found {
		return nil
	}
	return dir.Children[i]
}

// tellsOfOthers reports whether an unchanged file can matter to what becomes of
// another: as a part of a git directory, or of a submodule that is moved.
func tellsOfOthers(e *fstree.Entry) bool {
	return strings.HasPrefix(e.Name, ".") || plan.IsIndex(e.Path) || strings.Contains("/"+e.Path, "/.git/modules/") ||
		slices.Contains([]string{"HEAD", "config", "commondir", "hooks", "objects", "refs"}, e.Name)
}
