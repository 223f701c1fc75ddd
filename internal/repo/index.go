package repo

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// The layout of version 2 of the index, from gitformat-index(5).
const (
	indexMagic  = "DIRC\x00\x00\x00\x02"
	indexHeader = 12
	statSize    = 40 // ten numbers: ctime and mtime with nanoseconds, dev, ino, mode, uid, gid, size
	modeOffset  = 24
	sizeOffset  = 36
	flagsSize   = 2
	modeGitlink = 0o160000
)

// An index is the one that the host's git has just written for a checkout.
type index struct {
	data     []byte // without the checksum
	entries  []indexEntry
	hashSize int
}

type indexEntry struct {
	path   string
	mode   uint32
	size   uint32
	offset int // in data
}

func readIndex(dir string, hashSize int) (*index, error) {
	data, err := os.ReadFile(filepath.Join(dir, ".git/index"))
	if err != nil {
		return nil, err
	}
	unknown := errors.New("git wrote an index in an unknown format")
	if len(data) < indexHeader+hashSize || !bytes.HasPrefix(data, []byte(indexMagic)) {
		return nil, unknown
	}
	ix := &index{data: data[:len(data)-hashSize], hashSize: hashSize}
	offset, fixed := indexHeader, statSize+hashSize+flagsSize
	for range binary.BigEndian.Uint32(data[len(indexMagic):]) {
		path, _, ok := bytes.Cut(ix.data[min(offset+fixed, len(ix.data)):], []byte{0})
		if !ok {
			return nil, unknown
		}
		ix.entries = append(ix.entries, indexEntry{
			path: string(path), offset: offset,
			mode: binary.BigEndian.Uint32(data[offset+modeOffset:]), size: binary.BigEndian.Uint32(data[offset+sizeOffset:]),
		})
		offset += (fixed + len(path) + 8) &^ 7
	}
	return ix, nil
}

// settle dates the files in dir back, and writes an index that matches them.
//
// Git hashes again every file that is as new as the index, to the second, since
// an edit in that second would not show. Once the files are older, it trusts
// the index and every edit does show. Each gets a second of its own, so that
// even `cp -p` of one over another does.
func (ix *index) settle(dir string) error {
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	fd, data := int(root.Fd()), bytes.Clone(ix.data)
	first := time.Now().Unix() - int64(len(ix.entries)) - 2
	for i, e := range ix.entries {
		if e.mode == modeGitlink {
			continue
		}
		when := unix.NsecToTimespec((first + int64(i)) * int64(time.Second))
		if err := unix.UtimesNanoAt(fd, e.path, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return &fs.PathError{Op: "utimensat", Path: e.path, Err: err}
		}
		var st unix.Stat_t
		if err := unix.Fstatat(fd, e.path, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return &fs.PathError{Op: "fstatat", Path: e.path, Err: err}
		}
		for j, n := range [...]uint32{
			uint32(st.Ctim.Sec), uint32(st.Ctim.Nsec), uint32(st.Mtim.Sec), uint32(st.Mtim.Nsec),
			uint32(st.Dev), uint32(st.Ino), e.mode, st.Uid, st.Gid, uint32(st.Size),
		} {
			binary.BigEndian.PutUint32(data[e.offset+4*j:], n)
		}
	}
	sum := sha1.New()
	if ix.hashSize == sha256.Size {
		sum = sha256.New()
	}
	sum.Write(data)
	return os.WriteFile(filepath.Join(dir, ".git/index"), sum.Sum(data), 0o666)
}
