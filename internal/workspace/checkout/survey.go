package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree"
)

// survey readies the tree for collect.sh, and reports whether git can tell each change by a file's times.
func (c *Checkout) survey() (trustTimes bool, err error) {
	ready, err := fstree.Lstat(c.path(readyFile))
	if err != nil {
		return false, err
	}
	trustTimes = timestampsReliable(c.Dir)
	err = filepath.WalkDir(c.Tree(), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil //nolint:nilerr // git cannot read that directory either
		case entry.Type() == fs.ModeNamedPipe:
			return removeFIFO(path)
		case trustTimes && entry.Type().IsRegular():
			// Git misses a write in the checkout's own second that keeps the size and the old date.
			info, err := fstree.Lstat(path)
			const second = int64(time.Second)
			trustTimes = err != nil || info.Modified >= ready.Modified || info.Changed <= ready.Modified || info.Changed > ready.Modified+second
		}
		return nil
	})
	return trustTimes, err
}

// removeFIFO keeps git from waiting for a writer, as it would for one named
// .gitignore or reached from a git directory. It holds no data, and git stores none.
func removeFIFO(path string) error {
	err := os.Remove(path)
	if errors.Is(err, fs.ErrPermission) {
		err = errors.Join(os.Chmod(filepath.Dir(path), 0o700), os.Remove(path))
	}
	return err
}

// timestampsReliable reports whether every write in dir changes a file's timestamps.
// On tmpfs, one to a mapped page that has been read does not, so git would miss it.
func timestampsReliable(dir string) bool {
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return false
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if file.Truncate(1) != nil {
		return false
	}
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(page) }()
	// The kernel reads and writes the page for us, since a full disk would raise SIGBUS.
	past := time.Unix(1e9, 0)
	if _, err := file.WriteAt(page, 1); err != nil || os.Chtimes(file.Name(), past, past) != nil {
		return false
	}
	if _, err := file.ReadAt(page, 1); err != nil {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.ModTime().After(past)
}
