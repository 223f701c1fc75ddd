package audit

// F_OFD_SETLK, F_OFD_SETLKW and F_OFD_GETLK, which x/sys does not define for macOS.
const (
	tryLock     = 90
	waitForLock = 91
	testLock    = 92
)

// No sandbox runs on macOS, so no work depends on the second lock.
const locksDirectory = false
