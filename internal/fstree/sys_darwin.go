package fstree

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// statAt describes name in the directory dir, or dir itself if name is "".
func statAt(dir int, name string) (Info, error) {
	var st unix.Stat_t
	var err error
	if name == "" {
		err = unix.Fstat(dir, &st)
	} else {
		err = unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return Info{}, err
	}
	return Info{
		Mode: FileMode(uint32(st.Mode)), Links: uint32(st.Nlink), Size: st.Size, Used: st.Blocks * 512,
		Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano(), ID: ID{st.Ino, st.Btim.Nano()}, Device: uint64(st.Dev),
	}, nil
}

func setModified(fd int, nanos int64) error {
	at := unix.NsecToTimeval(nanos)
	return unix.Futimes(fd, []unix.Timeval{at, at})
}

func modifiedAt(nanos int64) []unix.Timespec {
	return []unix.Timespec{unix.NsecToTimespec(nanos), unix.NsecToTimespec(nanos)}
}

func reflink(_, _ int) error                             { return errors.ErrUnsupported }
func copyInKernel(_, _ int, _ int64, _ int) (int, error) { return 0, errors.ErrUnsupported }
func isOpaque(int) (bool, error)                         { return false, nil }

// ChmodAt sets the mode of name in the directory dir, and follows no link.
func ChmodAt(dir int, name string, mode fs.FileMode) error {
	return unix.Fchmodat(dir, name, RawMode(mode), unix.AT_SYMLINK_NOFOLLOW)
}
