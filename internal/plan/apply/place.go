package apply

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A place is a path in the tree or in the hold, behind the name of that area.
type place string

const (
	tree place = "tree"
	hold place = "hold"
)

// The names in the hold start with what they are.
const (
	oldEntry   = "old-"   // removed by the plan
	newEntry   = "new-"   // made by the plan
	spareEntry = "spare-" // a folder that a forced rollback had to make again
	laterEntry = "later-" // someone's later edit
	boxEntry   = "box-"   // a folder around a later edit that no journal names
	junkEntry  = "junk-"  // of no more use
	meterName  = junkEntry + "meter"
)

func inTree(name string) place {
	if name == "." {
		return tree
	}
	return tree.join(name)
}

func slot(kind string, n int) place { return hold.join(kind + strconv.Itoa(n)) }

func (p place) join(name string) place { return p + "/" + place(name) }
func (p place) parent() place          { return p[:max(0, strings.LastIndexByte(string(p), '/'))] }
func (p place) name() string           { return path.Base(string(p)) }
func (p place) held() bool             { return strings.HasPrefix(string(p), string(hold)) }
func (p place) is(kind string) bool    { return strings.HasPrefix(string(p), string(hold.join(kind))) }

// path returns p relative to its area.
func (p place) path() string {
	if _, rest, ok := strings.Cut(string(p), "/"); ok {
		return rest
	}
	return "."
}

func (p place) String() string { return strconv.Quote(p.path()) }

// areas are the open folders from which places are reached.
type areas struct {
	sys        *system
	root, hold *os.File
}

// at calls do with the entry at p. It walks there afresh each time: a handle
// kept from earlier would follow a folder that someone moves out of the root.
func (a areas) at(p place, do func(entry) error) error {
	top := a.root
	if p.held() {
		top = a.hold
	}
	e := a.sys.in(top, p.path())
	if i := strings.LastIndexByte(e.name, '/'); i >= 0 {
		parent, err := descend(e.folder, e.name[:i])
		if err != nil {
			return about(p, err)
		}
		defer unix.Close(parent)
		e = entry{a.sys, parent, e.name[i+1:]}
	}
	if e.name == ".." {
		return about(p, fs.ErrInvalid)
	}
	return about(p, do(e))
}

// stat describes p. What lies behind a link or a file does not exist.
func (a areas) stat(p place) (i info, err error) {
	err = a.at(p, func(e entry) error {
		i, err = e.stat()
		return err
	})
	if absent(err) {
		return info{}, nil
	}
	return i, err
}

func (a areas) rename(from, to place) error {
	return a.at(from, func(source entry) error { return a.at(to, source.renameTo) })
}

func (a areas) list(p place) (names []string, err error) {
	err = a.at(p, func(e entry) error {
		names, err = e.list()
		return err
	})
	return names, err
}

// about names the place, unless err already names one.
func about(p place, err error) error {
	if _, named := errors.AsType[*fs.PathError](err); err == nil || named {
		return err
	}
	return &fs.PathError{Op: "at", Path: p.String(), Err: err}
}

func absent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// descend opens the folder at path below from, one name at a time and through
// no link.
func descend(from int, path string) (int, error) {
	fd := from
	for name := range strings.SplitSeq(path, "/") {
		next, err := -1, fs.ErrInvalid
		if name != ".." {
			next, err = entry{folder: fd, name: name}.openat(searchOnly|unix.O_DIRECTORY, 0)
		}
		if fd != from {
			unix.Close(fd)
		}
		if err != nil {
			return -1, err
		}
		fd = next
	}
	return fd, nil
}

// openFolder opens one of sbx's own folders, to which links may lead.
func openFolder(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

// openRoot opens the folder at an absolute path that leads through no link.
func openRoot(root string) (*os.File, error) {
	if !path.IsAbs(root) {
		return nil, fs.ErrInvalid
	}
	top, err := entry{folder: unix.AT_FDCWD, name: "/"}.openat(searchOnly, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(top)
	fd, err := descend(top, "."+strings.TrimSuffix(path.Clean(root), "/"))
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return entry{folder: fd, name: "."}.open(unix.O_DIRECTORY)
}
