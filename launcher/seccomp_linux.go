package launcher

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A refusal makes a system call fail if all its conditions hold.
type refusal struct {
	call  uint32
	errno unix.Errno
	when  []condition
}

// A condition tests the low 32 bits of an argument. The kernel ignores the
// others in the calls here, so a filter that compared them could be dodged.
type condition struct {
	arg   uint32
	test  bpf.JumpTest
	value uint32
}

// refusals lists what namespaces do not keep apart, and the large kernel
// interfaces that builds and tests do without.
func refusals(c initConfig) []refusal {
	list := []refusal{
		// These type into the terminal, and so into the user's shell.
		{unix.SYS_IOCTL, unix.EPERM, []condition{{1, bpf.JumpEqual, unix.TIOCSTI}}},
		{unix.SYS_IOCTL, unix.EPERM, []condition{{1, bpf.JumpEqual, unix.TIOCLINUX}}},
		{unix.SYS_IOCTL, unix.EPERM, []condition{{1, bpf.JumpEqual, unix.TIOCSETD}}},
		// Some other families, such as vsock, ignore the network namespace.
		{unix.SYS_SOCKET, unix.EAFNOSUPPORT, []condition{
			{0, bpf.JumpNotEqual, unix.AF_UNIX}, {0, bpf.JumpNotEqual, unix.AF_INET},
			{0, bpf.JumpNotEqual, unix.AF_INET6}, {0, bpf.JumpNotEqual, unix.AF_NETLINK},
		}},
	}
	for _, call := range []uint32{
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, // the user's keyrings are inherited
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, // would act past this filter
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG, unix.SYS_OPEN_BY_HANDLE_AT,
	} {
		list = append(list, refusal{call: call, errno: unix.ENOSYS}) // which programs know how to do without
	}
	if !c.Nested {
		list = append(list, mountNamespaceRefusals()...)
	}
	if c.SharesNetwork { // which a network policy may be guarding, and that need hold only for TCP and UDP
		list = append(list, refusal{unix.SYS_SOCKET, unix.EPROTONOSUPPORT, []condition{
			{0, bpf.JumpNotEqual, unix.AF_NETLINK},
			{2, bpf.JumpNotEqual, 0}, {2, bpf.JumpNotEqual, unix.IPPROTO_TCP}, {2, bpf.JumpNotEqual, unix.IPPROTO_UDP},
		}}, refusal{unix.SYS_SOCKET, unix.EPROTONOSUPPORT, []condition{ // SCTP is the default for these types
			{0, bpf.JumpNotEqual, unix.AF_UNIX}, {1, bpf.JumpBitsSet, unix.SOCK_RDM},
		}})
	}
	if c.Approximate.CPUs > 0 {
		list = append(list, refusal{call: unix.SYS_SCHED_SETAFFINITY, errno: unix.EPERM})
	}
	if c.Approximate.Memory > 0 { // files in /dev/shm, which programs then use, can be measured
		list = append(list, refusal{call: unix.SYS_MEMFD_CREATE, errno: unix.ENOSYS})
	}
	if c.Root {
		list = append(list, setUIDRefusals()...)
	}
	return list
}

// mountNamespaceRefusals keep the command in our mount namespace. From one
// that lacks our mounts, it could rename the files that they cover.
func mountNamespaceRefusals() []refusal {
	const emptyNamespace = 0x100000 // UNSHARE_EMPTY_MNTNS
	return []refusal{
		{unix.SYS_UNSHARE, unix.EPERM, []condition{{0, bpf.JumpBitsSet, unix.CLONE_NEWNS | emptyNamespace}}},
		{unix.SYS_CLONE, unix.EPERM, []condition{{0, bpf.JumpBitsSet, unix.CLONE_NEWNS}}},
		{call: unix.SYS_CLONE3, errno: unix.ENOSYS}, // its flags are behind a pointer
		{call: unix.SYS_OPEN_TREE, errno: unix.EPERM},
		{call: unix.SYS_OPEN_TREE_ATTR, errno: unix.EPERM},
		{call: unix.SYS_FSMOUNT, errno: unix.EPERM},
	}
}

// setUIDRefusals keep root from leaving a program in the project that makes any
// user of the host root.
func setUIDRefusals() []refusal {
	return append(legacySetUIDRefusals(),
		refuseSetUID(unix.SYS_FCHMOD, 1),
		refuseSetUID(unix.SYS_FCHMODAT, 2),
		refuseSetUID(unix.SYS_FCHMODAT2, 2),
		refuseSetUID(unix.SYS_MKNODAT, 2),
		refuseSetUID(unix.SYS_OPENAT, 3, creates(2)),
		refusal{call: unix.SYS_OPENAT2, errno: unix.ENOSYS}, // its mode is behind a pointer
	)
}

func refuseSetUID(call, modeArg uint32, also ...condition) refusal {
	return refusal{call, unix.EPERM, append(also, condition{modeArg, bpf.JumpBitsSet, unix.S_ISUID | unix.S_ISGID})}
}

func creates(flagsArg uint32) condition {
	return condition{flagsArg, bpf.JumpBitsSet, unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY}
}

// compile returns the filter. Calls by another convention, such as 32-bit ones,
// have other numbers and would slip through, so they end the process.
func compile(arch uint32, list []refusal) []bpf.Instruction {
	const numberAt, archAt, argsAt = 0, 4, 16 // in struct seccomp_data
	const x32 = 0x40000000
	load := func(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }
	kill := bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}

	program := []bpf.Instruction{
		load(archAt), bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch, SkipTrue: 1}, kill,
		load(numberAt), bpf.JumpIf{Cond: bpf.JumpLessThan, Val: x32, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ^uint32(0), SkipTrue: 1}, kill, // a tracer skips a call with -1
	}
	for _, r := range list {
		program = append(program, load(numberAt),
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: r.call, SkipFalse: uint8(2*len(r.when) + 1)})
		for i, c := range r.when {
			program = append(program, load(argsAt+8*c.arg),
				bpf.JumpIf{Cond: c.test, Val: c.value, SkipFalse: uint8(2*(len(r.when)-i) - 1)})
		}
		program = append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(r.errno)})
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

// applySeccomp filters the calling thread and its children.
func applySeccomp(c initConfig) error {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("there is none for %s", runtime.GOARCH)
	}
	assembled, err := bpf.Assemble(compile(arch, refusals(c)))
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(assembled))
	for i, raw := range assembled {
		filter[i] = unix.SockFilter{Code: raw.Op, Jt: raw.Jt, Jf: raw.Jf, K: raw.K}
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}
