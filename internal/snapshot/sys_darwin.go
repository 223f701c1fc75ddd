package snapshot

import "golang.org/x/sys/unix"

func syncFileSystem(string) {}

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}
