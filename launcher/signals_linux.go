package launcher

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The signals by which the command could end init. Go exits on the first group, and
// gives a child their defaults. It leaves the second to the C library, so a child
// would go on ignoring them.
var (
	fatalInGo = []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT,
		unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGSYS,
	}
	fatalInC = []unix.Signal{32, 34}
)

// ignore bypasses package signal. The default action would not do: the kernel
// drops for process 1 only the signals that it does not block at that moment.
func ignore(signals []unix.Signal) {
	const sigIgn = 1
	for _, sig := range signals {
		swapAction(sig, action{sigIgn})
	}
}

// An action is the kernel's struct sigaction. The zero action is the default,
// which package signal cannot restore.
type action [4]uintptr

func swapAction(sig unix.Signal, a action) (old action) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&a)), uintptr(unsafe.Pointer(&old)), 8, 0, 0)
	return old
}

// whileBlocked calls f on one thread that takes sig only afterwards.
func whileBlocked(sig unix.Signal, f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var block, old unix.Sigset_t
	block.Val[0] = 1 << (sig - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &block, &old)
	f()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
}
