package allowlists

import (
	"errors"

	"golang.org/x/sys/unix"
)

const zfsMagic = 0x2fc12fc1

// hasWriter reports whether some process is known to hold the file open for
// writing. The kernel refuses a read lease on such a file.
func hasWriter(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return isTemporary(err) // without a descriptor there is no telling
	}
	defer unix.Close(fd)
	if !isLocal(fd) {
		return false
	}
	// A writer that arrives during the lease raises a signal here. Make that one
	// which does no harm, in place of SIGIO.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGURG)); err != nil {
		return false
	}
	if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		// Closing is not enough: a child between fork and exec shares the lease.
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}

// isLocal excludes network file systems, which refuse leases for other reasons.
func isLocal(fd int) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return false
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
}
