package git

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Backdate makes the files of a new checkout older than its index, and records that there.
//
// Git compares whole seconds, so it reads again, at every command, each file that is from
// the same second as the index. One that was committed against its attributes, such as a text
// file with CRLF, then even looks changed.
func Backdate(workTree string) error {
	path := filepath.Join(workTree, ".git", "index")
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	hash := sha1.New()
	ix, ok := parseIndex(data, hash.Size())
	if !ok {
		hash = sha256.New()
		if ix, ok = parseIndex(data, hash.Size()); !ok {
			return errors.New("git has written an index of an unknown format")
		}
	}
	// Files of one size get different times, or git would miss a `cp -p` among them in this second.
	latest, ofSize := time.Now().Unix()-2, map[uint32]int64{}
	for _, e := range ix.entries {
		if kind := e.mode & modeType; kind != modeFile && kind != modeSymlink {
			continue
		}
		past := unix.Timespec{Sec: latest - ofSize[e.size]}
		ofSize[e.size]++
		var st unix.Stat_t
		file := filepath.Join(workTree, e.path)
		if unix.UtimesNanoAt(unix.AT_FDCWD, file, []unix.Timespec{past, past}, unix.AT_SYMLINK_NOFOLLOW) != nil || unix.Lstat(file, &st) != nil {
			continue // git will read that one
		}
		for i, field := range []int64{st.Ctim.Sec, st.Ctim.Nsec, st.Mtim.Sec, st.Mtim.Nsec} {
			binary.BigEndian.PutUint32(data[e.offset+4*i:], uint32(field))
		}
	}
	body := data[:len(data)-hash.Size()]
	hash.Write(body)
	return os.WriteFile(path, hash.Sum(body), 0o666)
}
