package audit

import "golang.org/x/sys/unix"

const (
	tryLock     = unix.F_OFD_SETLK
	waitForLock = unix.F_OFD_SETLKW
	testLock    = unix.F_OFD_GETLK
)

const locksDirectory = true
