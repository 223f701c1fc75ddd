package checkout

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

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
