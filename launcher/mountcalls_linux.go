package launcher

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openPath returns a handle on path itself, even if that is a symlink. A
// symlink earlier in the path is an error.
func openPath(dir int, path string) (int, error) {
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	return fd, os.NewSyscallError("openat2", err)
}

// missing reports whether err says that a path names nothing, short of
// following a symlink.
func missing(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// cloneTree returns a detached copy of the mounts at and below path, which must
// not be a symlink.
func cloneTree(dir int, path string) (int, error) {
	source, err := openPath(dir, path)
	if err != nil {
		return 0, err
	}
	defer unix.Close(source)
	if fileType(source) == unix.S_IFLNK {
		return 0, os.NewSyscallError("openat2", unix.ELOOP)
	}
	return cloneOpenTree(source)
}

func cloneOpenTree(source int) (int, error) {
	tree, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	return tree, os.NewSyscallError("open_tree", err)
}

// newMount returns a detached new file system. Options are keys and values in
// turn; an empty value makes its key a flag.
func newMount(kind string, attributes int, options ...string) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(context)
	for options = append(options, "source", kind); len(options) > 0 && err == nil; options = options[2:] {
		if key, value := options[0], options[1]; value == "" {
			err = unix.FsconfigSetFlag(context, key)
		} else {
			err = unix.FsconfigSetString(context, key, value)
		}
	}
	if err == nil {
		err = unix.FsconfigCreate(context)
	}
	if err != nil {
		return 0, os.NewSyscallError("fsconfig", err)
	}
	tree, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attributes)
	return tree, os.NewSyscallError("fsmount", err)
}

func restrict(tree int, attributes uint64, flags uint) error {
	return os.NewSyscallError("mount_setattr",
		unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|flags, &unix.MountAttr{Attr_set: attributes}))
}

func attachTree(tree, point int) error {
	return os.NewSyscallError("move_mount",
		unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

// fileType returns the S_IFMT bits of fd, or 0.
func fileType(fd int) uint32 {
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st)
	return st.Mode & unix.S_IFMT
}

func isDir(fd int) bool { return fileType(fd) == unix.S_IFDIR }

func isMountPoint(fd int) bool {
	var st unix.Statx_t
	return unix.Statx(fd, "", unix.AT_EMPTY_PATH, 0, &st) == nil && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
