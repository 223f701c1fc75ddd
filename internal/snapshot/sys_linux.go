package snapshot

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncFileSystem starts what the kernel would do by itself half a minute later.
func syncFileSystem(path string) {
	if f, err := os.Open(path); err == nil {
		_, _ = unix.Syncfs(int(f.Fd())), f.Close()
	}
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}
