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

// A location is a path in the tree or in staging, after the name of that area.
// Journals store locations, so the texts of the constants below must not change.
type location string

const (
	tree    location = "tree"
	staging location = "hold"
)

// A name in staging starts with what the entry is.
const (
	oldPrefix     = "old-"   // removed by the plan
	newPrefix     = "new-"   // made by the plan
	remadePrefix  = "spare-" // a directory that a forced rollback had to make again
	laterPrefix   = "later-" // someone's later edit
	wrapperPrefix = "box-"   // a directory around a later edit that no journal names
	trashPrefix   = "junk-"  // of no more use
	progressName  = trashPrefix + "meter"
)

func inTree(name string) location {
	if name == "." {
		return tree
	}
	return tree.join(name)
}

func slot(kind string, n int) location { return staging.join(kind + strconv.Itoa(n)) }

func (p location) join(name string) location { return p + "/" + location(name) }
func (p location) parent() location          { return p[:max(0, strings.LastIndexByte(string(p), '/'))] }
func (p location) name() string              { return path.Base(string(p)) }
func (p location) inStaging() bool           { return strings.HasPrefix(string(p), string(staging)) }
func (p location) is(kind string) bool {
	return strings.HasPrefix(string(p), string(staging.join(kind)))
}

// path returns p relative to its area.
func (p location) path() string {
	if _, rest, ok := strings.Cut(string(p), "/"); ok {
		return rest
	}
	return "."
}

func (p location) String() string { return strconv.Quote(p.path()) }

// areas are the open directories from which locations are reached.
type areas struct {
	sys           *system
	root, staging *os.File
}

// at calls do with the entry at p. It walks there afresh each time: a handle
// kept from earlier would follow a directory that someone moves out of the root.
func (a areas) at(p location, do func(entry) error) error {
	top := a.root
	if p.inStaging() {
		top = a.staging
	}
	e := a.sys.in(top, p.path())
	if i := strings.LastIndexByte(e.name, '/'); i >= 0 {
		parent, err := descend(e.dir, e.name[:i])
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
func (a areas) stat(p location) (i info, err error) {
	err = a.at(p, func(e entry) error {
		i, err = e.stat()
		return err
	})
	if absent(err) {
		return info{}, nil
	}
	return i, err
}

func (a areas) rename(from, to location) error {
	return a.at(from, func(source entry) error { return a.at(to, source.renameTo) })
}

func (a areas) list(p location) (names []string, err error) {
	err = a.at(p, func(e entry) error {
		names, err = e.list()
		return err
	})
	return names, err
}

// about names the location in err, unless that already names one.
func about(p location, err error) error {
	if _, named := errors.AsType[*fs.PathError](err); err == nil || named {
		return err
	}
	return &fs.PathError{Op: "at", Path: p.String(), Err: err}
}

func absent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// descend opens the directory at path below from, one name at a time and through
// no link.
func descend(from int, path string) (int, error) {
	fd := from
	for name := range strings.SplitSeq(path, "/") {
		next, err := -1, fs.ErrInvalid
		if name != ".." {
			next, err = entry{dir: fd, name: name}.openat(searchOnly|unix.O_DIRECTORY, 0)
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

// openDir opens one of sbx's own directories, to which links may lead.
func openDir(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

// openRoot opens the directory at an absolute path that leads through no link.
func openRoot(root string) (*os.File, error) {
	if !path.IsAbs(root) {
		return nil, fs.ErrInvalid
	}
	top, err := entry{dir: unix.AT_FDCWD, name: "/"}.openat(searchOnly, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(top)
	fd, err := descend(top, "."+strings.TrimSuffix(path.Clean(root), "/"))
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return entry{dir: fd, name: "."}.open(unix.O_DIRECTORY)
}
