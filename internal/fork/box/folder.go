package box

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A folder is a task's own. A sandbox gets only folders inside it, so the names
// at the top are the host's.
type folder string

func (f folder) checkout() string { return filepath.Join(string(f), "checkout") }
func (f folder) home() string     { return filepath.Join(string(f), "home") }
func (f folder) scratch() string  { return filepath.Join(string(f), "scratch") } // the collector's home
func (f folder) pack() string     { return filepath.Join(string(f), "work.pack") }
func (f folder) stamp() string    { return filepath.Join(string(f), "started") } // made after the checkout, before the command
func (f folder) filters() string  { return filepath.Join(string(f), "filters") } // those that worked on the checkout
func (f folder) kept() string     { return filepath.Join(string(f), "kept") }    // see WhyKept

// timesTell reports whether every write in f moves a file's times. On tmpfs, one
// to a mapped page that has been read does not, so neither we nor git would see it.
func (f folder) timesTell() bool {
	file, err := os.CreateTemp(string(f), "probe")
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

// Remove deletes a task's folder, whatever modes the command left in it.
func Remove(dir string) error {
	// Without its stamp, a checkout that is half gone cannot be taken for deletions.
	if err := os.RemoveAll(folder(dir).stamp()); err != nil {
		return err
	}
	if os.RemoveAll(dir) == nil {
		return nil
	}
	// What cannot be opened up shows in the second attempt.
	_ = os.Chmod(dir, 0o700)
	if root, err := os.OpenRoot(dir); err == nil {
		openUp(root)
	}
	return os.RemoveAll(dir)
}

// openUp makes the folders below root writable, and closes it.
func openUp(root *os.Root) {
	defer root.Close()
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		_ = root.Chmod(entry.Name(), 0o700)
		if inner, err := root.OpenRoot(entry.Name()); err == nil {
			openUp(inner)
		}
	}
}
