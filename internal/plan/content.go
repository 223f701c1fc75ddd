package plan

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/text/textfile"
)

// maxNoted is how many bytes NoteContent reads, since a plan may move terabytes.
const maxNoted = 256 << 20

// IsIndex reports whether name is where a repository, submodule or work tree keeps its index.
func IsIndex(name string) bool {
	return path.Base(name) == "index" && InGit(name) || IsSharedIndex(name)
}

// IsSharedIndex reports whether name is the part of a split index that git touches
// whenever it reads the index.
func IsSharedIndex(name string) bool {
	return strings.HasPrefix(path.Base(name), git.SharedIndexPrefix) && InGit(name)
}

// IndexSum returns the Content of a Stamp for the index that is at name in root,
// and that r reads.
func IndexSum(root *os.Root, name string, r io.Reader) string {
	return git.IndexSum(r, func(shared string) ([]byte, error) {
		f, err := root.OpenFile(path.Join(path.Dir(name), shared), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		return textfile.ReadOpen(f, git.MaxIndexSize)
	})
}

// NoteContent fills in the Content of the stamps that still hold in root, the
// smallest files first. Any other file conflicts as soon as its times change.
func (b Base) NoteContent(root *os.Root) {
	left := int64(maxNoted)
	for _, name := range slices.SortedFunc(maps.Keys(b), func(x, y string) int { return cmp.Compare(b[x].Size, b[y].Size) }) {
		if stamp := b[name]; stamp.Exists && stamp.Content == "" && (stamp.Size <= left || IsIndex(name)) {
			left -= stamp.Size
			stamp.Content = ContentAt(root, name, stamp)
			b[name] = stamp
		}
	}
}

// ContentAt returns the Content of a file or link, or "" unless it has that stamp
// both before and after it is read.
func ContentAt(root *os.Root, name string, stamp Stamp) (sum string) {
	holds := func() bool {
		info, err := root.Lstat(name)
		return err == nil && StampOf(info) == stamp
	}
	switch {
	case !holds():
	case stamp.Mode.Type() == fs.ModeSymlink:
		if target, err := root.Readlink(name); err == nil {
			sum = LinkSum(target)
		}
	case stamp.Mode.IsRegular():
		if f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
			defer f.Close()
			if r := io.LimitReader(f, stamp.Size); IsIndex(name) {
				sum = IndexSum(root, name, r)
			} else {
				sum, _ = fstree.Sum(context.Background(), r)
			}
		}
	}
	if sum == "" || !holds() {
		return ""
	}
	return sum
}

// LinkSum returns the Content of a Stamp for a link.
func LinkSum(target string) string {
	sum := sha256.Sum256([]byte(target))
	return "link " + hex.EncodeToString(sum[:])
}

// unchanged reports whether what is at name now is what the plan found then,
// even if it was touched or written again.
func (t *tree) unchanged(name string, then, now Stamp) bool {
	content := then.Content
	if then.Content = ""; now == then {
		return true
	}
	// git gives each new index the mode of its umask.
	alike := IsIndex(name) || now.Mode == then.Mode && now.Size == then.Size
	return content != "" && alike && ContentAt(t.root, name, now) == content
}
