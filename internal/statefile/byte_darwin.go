package statefile

// F_OFD_SETLK, F_OFD_SETLKW and F_OFD_GETLK, which x/sys does not define for macOS.
const (
	ofdSetLock     = 90
	ofdSetLockWait = 91
	ofdGetLock     = 92
)
