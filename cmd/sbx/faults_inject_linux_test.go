package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A fault is something wrong with the system on which sbx starts. This test
// binary, started again, sets it up for itself alone and then becomes sbx.
type fault struct {
	Refuse *refusal
	Host   hostFault
	Bare   bool // hide the signs that the tests run in a container

	Outside string // the test's user namespace
}

// A refusal makes a system call fail if all its arguments match.
type refusal struct {
	Call  uint32
	Errno unix.Errno
	Args  []argument
}

type argument struct{ Index, Mask, Value uint32 }

func equal(index, value uint32) argument { return argument{index, ^uint32(0), value} }

// A hostFault is made in user and mount namespaces of its own.
type hostFault int

const (
	noNamespaces hostFault = iota + 1
	coveredProc
	restrictedByAppArmor // only its sysctl: a refusal plays AppArmor's part
)

const faultVariable = "SBX_TEST_FAULT"

func (f fault) command(ctx context.Context, sbx string, args []string) (*exec.Cmd, error) {
	self, selfErr := os.Executable()
	f.Outside, _ = os.Readlink("/proc/self/ns/user")
	encoded, err := json.Marshal(f)
	cmd := exec.CommandContext(ctx, self, append([]string{sbx}, args...)...)
	cmd.Env = []string{faultVariable + "=" + string(encoded)}
	if f.Host != 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getegid(), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE},
		}
	}
	return cmd, errors.Join(selfErr, err)
}

// init stays on one thread, which is all that a filter and an exec need.
func init() {
	encoded := os.Getenv(faultVariable)
	if encoded == "" {
		return
	}
	var f fault
	err := json.Unmarshal([]byte(encoded), &f)
	if err == nil && f.Host != 0 {
		err = f.changeHost()
	}
	if err == nil && f.Refuse != nil {
		err = f.Refuse.apply()
	}
	if err == nil {
		err = syscall.Exec(os.Args[1], os.Args[1:], os.Environ())
	}
	fmt.Fprintln(os.Stderr, "cannot set the fault up:", err)
	os.Exit(99)
}

func (f fault) changeHost() error {
	if own, err := os.Readlink("/proc/self/ns/user"); err != nil || f.Outside == "" || own == f.Outside {
		return errors.New("this is not a user namespace of its own")
	}
	err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	if err == nil && f.Bare {
		err = leaveContainer()
	}
	if err != nil {
		return err
	}
	switch f.Host {
	case noNamespaces: // each user namespace has its own value
		err = os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0)
	case coveredProc:
		err = cover("/proc/uptime")
	case restrictedByAppArmor:
		if err = unix.Mount("tmpfs", "/proc/sys/kernel", "tmpfs", 0, ""); err == nil {
			err = os.WriteFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", []byte("1\n"), 0o644)
		}
	}
	return errors.Join(err, unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
}

func cover(file string) error { return unix.Mount("/dev/null", file, "", unix.MS_BIND, "") }

// leaveContainer moves to a copy of the root directory without /run and the files
// at its top, where container engines leave their marks.
func leaveContainer() error {
	const root = "/dev/shm"
	dir, dirErr := os.Getwd()
	entries, err := os.ReadDir("/")
	if err := errors.Join(dirErr, err, unix.Mount("tmpfs", root, "tmpfs", 0, "mode=755")); err != nil {
		return err
	}
	for _, entry := range entries {
		from, to := "/"+entry.Name(), filepath.Join(root, entry.Name())
		if target, linkErr := os.Readlink(from); linkErr == nil {
			err = errors.Join(err, os.Symlink(target, to))
		} else if entry.IsDir() && from != "/run" {
			err = errors.Join(err, os.Mkdir(to, 0o755), unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, ""))
		}
	}
	if err := errors.Join(err, os.Chdir(root)); err != nil {
		return err
	}
	return errors.Join(unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), os.Chdir(dir), cover("/proc/1/cgroup"))
}

func (r refusal) apply() error {
	const load, argsAt = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, 16
	unless := func(value uint32, argsLeft int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jf: uint8(3*argsLeft + 1)}
	}
	filter := []unix.SockFilter{{Code: load}, unless(r.Call, len(r.Args))}
	for i, a := range r.Args {
		filter = append(filter,
			unix.SockFilter{Code: load, K: argsAt + 8*a.Index},
			unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND, K: a.Mask},
			unless(a.Value, len(r.Args)-i-1))
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(r.Errno)},
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}
