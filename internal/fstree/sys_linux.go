package fstree

import (
	"errors"
	"io/fs"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// statAt describes name in the directory dir, or dir itself if name is "".
func statAt(dir int, name string) (Info, error) {
	var st unix.Statx_t
	err := unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st)
	if err != nil {
		return Info{}, err
	}
	nanos := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	info := Info{
		Mode:     FileMode(uint32(st.Mode)),
		Links:    st.Nlink,
		Size:     int64(st.Size),
		Used:     int64(st.Blocks) * 512,
		Modified: nanos(st.Mtime),
		Changed:  nanos(st.Ctime),
		ID:       ID{Inode: st.Ino},
		Device:   unix.Mkdev(st.Dev_major, st.Dev_minor),
		Whiteout: st.Mode&unix.S_IFMT == unix.S_IFCHR && st.Rdev_major == 0 && st.Rdev_minor == 0,
	}
	if st.Mask&unix.STATX_BTIME != 0 {
		info.ID.Born = nanos(st.Btime)
	}
	return info, nil
}

// setModified sets the modification time of the open file fd. x/sys has no futimens.
func setModified(fd int, nanos int64) error {
	times := modifiedAt(nanos)
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times[0])), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func modifiedAt(nanos int64) []unix.Timespec {
	return []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(nanos)}
}

func reflink(to, from int) error { return unix.IoctlFileClone(to, from) }

// copyInKernel copies up to size bytes at offset, which is also where they go.
func copyInKernel(to, from int, offset int64, size int) (int, error) {
	in, out := offset, offset
	return unix.CopyFileRange(from, &in, to, &out, size, 0)
}

// isOpaque reports whether an overlay's upper directory hides the lower one.
func isOpaque(dir int) (bool, error) {
	var value [16]byte
	n, err := unix.Fgetxattr(dir, "user.overlay.opaque", value[:])
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
		return false, nil
	}
	return err == nil && string(value[:n]) == "y", err
}

// ChmodAt sets the mode of name in the directory dir, and refuses a link. It goes
// through /proc, since fchmodat has flags only from Linux 6.6.
func ChmodAt(dir int, name string, mode fs.FileMode) error {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT == unix.S_IFLNK {
		return unix.ELOOP
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), RawMode(mode))
}
