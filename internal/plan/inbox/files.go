package inbox

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/config"
)

// newName names an inbox. Names sort by age.
func newName() string {
	return time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:8])
}

// takeTurn waits until nobody else makes, collects or clears an inbox. Closing
// the file ends the turn.
func takeTurn(paths config.Paths) (*os.File, error) {
	path := filepath.Join(inboxes(paths), "turn.lock")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := f.Close(); err != nil {
		return nil, err
	}
	return lock(path, 0)
}

// lock takes an exclusive lock, which the kernel drops if we are killed.
func lock(path string, flags int) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return lockOrClose(f, flags)
}

// tryLockDir is for a lock that shows a process to be alive. Unlike a file, a
// directory in use is not deleted as stale.
func tryLockDir(path string) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return lockOrClose(f, unix.LOCK_NB)
}

func lockOrClose(f *os.File, flags int) (*os.File, error) {
	for {
		switch err := unix.Flock(int(f.Fd()), unix.LOCK_EX|flags); {
		case err == nil:
			return f, nil
		case !errors.Is(err, unix.EINTR):
			return nil, errors.Join(os.NewSyscallError("flock", err), f.Close())
		}
	}
}

// list returns up to limit entries of dir, in the order of their names.
func list(dir string, limit int) ([]fs.DirEntry, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// read returns the start of a regular file. It follows no link and waits for no
// pipe, whatever has been put at path meanwhile.
func read(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, errNotRegular)
	}
	return io.ReadAll(io.LimitReader(f, limit))
}

// clear removes an inbox that no sandbox has any more. The binding goes first,
// so that nothing is collected from what a kill leaves.
func (f folder) clear() error {
	if err := os.Remove(f.binding()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if os.RemoveAll(string(f)) == nil {
		return nil
	}
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return err
	}
	unlockFolders(root)
	return errors.Join(root.Close(), os.RemoveAll(string(f)))
}

// unlockFolders gives us back the rights to the folders below root, as far as it can.
func unlockFolders(root *os.Root) {
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if !entry.IsDir() || root.Chmod(entry.Name(), 0o700) != nil {
			continue
		}
		if below, err := root.OpenRoot(entry.Name()); err == nil {
			unlockFolders(below)
			_ = below.Close()
		}
	}
}
