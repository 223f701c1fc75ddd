package fstree

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Info is what the file system says about an entry.
type Info struct {
	Mode              fs.FileMode
	Links             uint32
	Size              int64
	Used              int64 // bytes on the disk: fewer than Size if the file has holes
	Modified, Changed int64 // nanoseconds since 1970
	ID                ID
	Device            uint64
	Whiteout          bool // it is an overlay's mark for a deleted entry
}

// An ID identifies a file within its file system. An inode number alone does not,
// since it is given out again. Born is 0 where the file system does not keep it.
//
// Stages and applied plans store it as a gob, so its field names are frozen.
type ID struct {
	Inode uint64
	Born  int64
}

// Lstat describes path itself, and not what it links to.
func Lstat(path string) (Info, error) { return statAt(unix.AT_FDCWD, path) }

// Fstat describes an open file.
func Fstat(f *os.File) (Info, error) { return statAt(int(f.Fd()), "") }

// SetModified sets the modification time of an open file.
func SetModified(f *os.File, nanos int64) error { return setModified(int(f.Fd()), nanos) }

// FreeSpace returns how many bytes the user may still write in dir.
func FreeSpace(dir string) (int64, error) {
	var st unix.Statfs_t
	err := unix.Statfs(dir, &st)
	return int64(st.Bavail * uint64(st.Bsize)), err
}

var specialBits = [...]struct {
	raw  uint32
	mode fs.FileMode
}{{unix.S_ISUID, fs.ModeSetuid}, {unix.S_ISGID, fs.ModeSetgid}, {unix.S_ISVTX, fs.ModeSticky}}

// RawMode returns the bits that the chmod system call takes for mode.
func RawMode(mode fs.FileMode) uint32 {
	raw := uint32(mode.Perm())
	for _, bit := range specialBits {
		if mode&bit.mode != 0 {
			raw |= bit.raw
		}
	}
	return raw
}

// FileMode converts the mode that the stat system call gives.
func FileMode(raw uint32) fs.FileMode {
	mode := fs.FileMode(raw).Perm()
	for _, bit := range specialBits {
		if raw&bit.raw != 0 {
			mode |= bit.mode
		}
	}
	switch raw & unix.S_IFMT {
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	case unix.S_IFIFO:
		mode |= fs.ModeNamedPipe
	case unix.S_IFSOCK:
		mode |= fs.ModeSocket
	case unix.S_IFBLK:
		mode |= fs.ModeDevice
	case unix.S_IFCHR:
		mode |= fs.ModeDevice | fs.ModeCharDevice
	}
	return mode
}
