package mountinfo

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func mountID(path string) (string, error) {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &st)
	return strconv.FormatUint(st.Mnt_id, 10), os.NewSyscallError("statx", err)
}
