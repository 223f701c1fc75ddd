package allowlists

import (
	"crypto/sha256"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick is longer than a step of the kernel's clock for file times. Two
// writes within one step may leave the same stamp.
const clockTick = 20 * time.Millisecond

// A stamp tells one state of a file from another without reading it. A missing
// file has the zero stamp.
type stamp struct {
	inode             uint64
	size              int64
	modified, changed unix.Timespec
}

func stampOf(path string) stamp {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return stamp{}
	}
	return stamp{st.Ino, st.Size, st.Mtim, st.Ctim}
}

// within reports whether the file changed less than d before now.
func (s stamp) within(d time.Duration, now time.Time) bool {
	return now.Sub(time.Unix(s.changed.Unix())).Abs() < d
}

type digest = [sha256.Size]byte

// A fileContent is a file's content, or the failure to read it, at one moment.
type fileContent struct {
	stamp  stamp
	raw    []byte
	digest digest
	err    error
	signed bool // the lock file shows that sbx wrote it, so it is complete
}

// readContent tries again if the file changes under it. If that goes on, the
// stamp is out of date, and the next check will notice.
func readContent(path string) (s fileContent) {
	for range 8 {
		s = fileContent{stamp: stampOf(path)}
		if s.raw, s.err = readFile(path); s.err == nil {
			s.digest = sha256.Sum256(s.raw)
			s.signed = isSigned(path, s)
		}
		if stampOf(path) == s.stamp {
			break
		}
	}
	return s
}

// A list's lock file also holds two digests by which sbx signs its edits. One
// announces the content that is about to replace the list, and is cleared once
// it has. The other then binds that content to its stamp, so that a later save
// which happens to pass through the same bytes does not count.
const (
	announcedAt = 0
	confirmedAt = sha256.Size
)

func confirmation(content digest, s stamp) digest {
	return sha256.Sum256(fmt.Append(content[:], s))
}

func isSigned(path string, s fileContent) bool {
	f, err := os.OpenFile(lockPath(path), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	// In the reverse of the order of writing, so that one of the two is seen.
	var announced, confirmed digest
	_, _ = f.ReadAt(announced[:], announcedAt) // what is missing matches nothing
	_, _ = f.ReadAt(confirmed[:], confirmedAt)
	return announced == s.digest || confirmed == confirmation(s.digest, s.stamp)
}
