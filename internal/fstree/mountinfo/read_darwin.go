package mountinfo

import (
	"os"

	"golang.org/x/sys/unix"
)

// Read returns the table as it is now. macOS has no bind mounts, so a mount's point identifies it.
func Read() (t Table, err error) {
	n, _ := unix.Getfsstat(nil, unix.MNT_NOWAIT) // or the next call fails too
	all := make([]unix.Statfs_t, n)
	n, err = unix.Getfsstat(all, unix.MNT_NOWAIT)
	for _, st := range all[:max(min(n, len(all)), 0)] {
		point := unix.ByteSliceToString(st.Mntonname[:])
		t = append(t, mount{point, point, extent{point, "/"}})
	}
	return t, os.NewSyscallError("getfsstat", err)
}

func mountID(path string) (string, error) {
	var st unix.Statfs_t
	err := unix.Statfs(path, &st)
	return unix.ByteSliceToString(st.Mntonname[:]), os.NewSyscallError("statfs", err)
}
