package mountinfo

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func mountID(path string) (string, error) {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &st)
	return strconv.FormatUint(st.Mnt_id, 10), os.NewSyscallError("statx", err)
}

// Read returns the table as it is now.
func Read() (Table, error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	var t Table
	for line := range strings.Lines(string(text)) {
		if f := strings.Split(line, " "); len(f) > 4 {
			t = append(t, mount{f[0], unescape(f[4]), extent{f[2], unescape(f[3])}})
		}
	}
	return t, err
}
