package place

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen lets a pipe hold several frames. With room for only one, its two ends take turns.
func widen(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 512<<10) }) // or it is only slower
	}
}
