package apply

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// searchOnly opens a directory without the right to list it.
const searchOnly = unix.O_PATH

func renameNoReplace(from, to entry) error {
	return unix.Renameat2(from.dir, from.name, to.dir, to.name, unix.RENAME_NOREPLACE)
}

// syncAll writes out the whole file system that holds f.
func syncAll(f *os.File) error { return unix.Syncfs(int(f.Fd())) }

// makeSpecial makes a pipe or a socket.
func makeSpecial(e entry, mode fs.FileMode) error {
	switch mode.Type() {
	case fs.ModeNamedPipe:
		return unix.Mknodat(e.dir, e.name, unix.S_IFIFO|0o600, 0)
	case fs.ModeSocket:
		return unix.Mknodat(e.dir, e.name, unix.S_IFSOCK|0o600, 0)
	}
	return errors.New("a device cannot be backed up")
}

// copyAttributes copies the extended attributes whose names have the prefix, as far as
// the user and the file system allow. Access control lists are among them.
func copyAttributes(from, to entry, prefix string) {
	if size, err := unix.Llistxattr(from.path(), nil); err != nil || size == 0 {
		return
	}
	buf := make([]byte, 64<<10) // the kernel's limit for the list and for a value
	size, err := unix.Llistxattr(from.path(), buf)
	if err != nil {
		return
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(buf[:size]), "\x00"), "\x00") {
		if size, err := unix.Lgetxattr(from.path(), name, buf); err == nil && strings.HasPrefix(name, prefix) {
			_ = unix.Lsetxattr(to.path(), name, buf[:size], 0)
		}
	}
}

// path names e for the calls that take no directory.
func (e entry) path() string { return "/proc/self/fd/" + strconv.Itoa(e.dir) + "/" + e.name }

// The attributes that hold access control lists.
const (
	accessList  = "system.posix_acl_access"
	defaultList = "system.posix_acl_default"
)

func noList(err error) bool {
	return errors.Is(err, unix.ENODATA) || errors.Is(err, errors.ErrUnsupported)
}

func (e entry) lists() (acls, error) {
	access, err := e.readList(accessList)
	if err != nil {
		return acls{}, err
	}
	inherited, err := e.readList(defaultList)
	return acls{access, inherited}, err
}

func (e entry) readList(attribute string) (acl, error) {
	size, err := unix.Lgetxattr(e.path(), attribute, nil)
	if noList(err) || err == nil && size == 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	list := make(acl, size)
	size, err = unix.Lgetxattr(e.path(), attribute, list)
	return list[:max(size, 0)], err
}

// setLists gives a new entry of the given type these lists and no others.
func (e entry) setLists(kind fs.FileMode, lists acls) error {
	switch kind {
	case fs.ModeSymlink:
		return nil
	case fs.ModeDir:
		if err := e.setList(defaultList, lists.inherited); err != nil {
			return err
		}
	}
	return e.setList(accessList, lists.access)
}

func (e entry) setList(attribute string, list acl) error {
	if list != nil {
		return unix.Lsetxattr(e.path(), attribute, list, 0)
	}
	// It looks first, since some file systems without lists refuse any removal.
	if had, err := e.readList(attribute); had == nil {
		return err
	}
	return unix.Lremovexattr(e.path(), attribute)
}
