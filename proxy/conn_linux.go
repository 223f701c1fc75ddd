package proxy

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// pollHangUp is the event of a peer that sends no more, read or not.
const pollHangUp = unix.POLLRDHUP

// spliceable returns how many bytes can be spliced from a socket without
// waiting. On an error it returns 0, and the next read reports the cause.
func spliceable(socket syscall.RawConn) (n int) {
	_ = socket.Control(func(fd uintptr) {
		if queued, err := unix.IoctlGetUint32(int(fd), unix.SIOCINQ); err == nil {
			n = int(queued)
		}
	})
	return n
}
