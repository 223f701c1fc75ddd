package launcher

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// dropPrivileges leaves the calling thread with no capability, and no way for
// it or its children to gain one, not even by being root at an exec.
//
// In an enclosure, init may lack the right to empty the bounding set. No exec adds to its
// capabilities then either, because of the last call here.
func dropPrivileges(enclosed bool) error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > 0 || errors.Is(err, unix.EPERM) && enclosed {
			break // past the last that this kernel knows
		} else if err != nil {
			return os.NewSyscallError("prctl", err)
		}
	}
	var none [2]unix.CapUserData // which empties the ambient set too
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}
