package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/text/environ"
)

// startCommand starts the command from the calling thread, which is confined.
func (p *initProcess) startCommand() (err error) {
	attr := &syscall.ProcAttr{Env: p.Env, Files: p.streams(), Sys: &syscall.SysProcAttr{Setpgid: true}}
	if p.Foreground && p.tty != nil {
		attr.Sys.Foreground, attr.Sys.Ctty = true, int(p.tty.Fd())
	}
	if p.MayClaimTerminal {
		restoreTerminalStops()
	}
	p.pid, err = p.spawn(p.Args, attr)
	return err
}

// spawn starts a command with the sandbox's limits, from the confined thread.
func (p *initProcess) spawn(args []string, attr *syscall.ProcAttr) (pid int, err error) {
	path, err := lookPath(args[0], attr.Env)
	if err != nil {
		return 0, err
	}
	// Tracing stops the command before its first instruction, until it has its limits.
	attr.Sys.Ptrace = p.Cgroup || p.Approximate.Processes > 0
	pid, err = syscall.ForkExec(path, args, attr)
	if errors.Is(err, unix.ENOEXEC) { // a script without "#!", which shells run too
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", path}, args[1:]...), attr)
	}
	ignore(fatalInC)
	switch {
	case attr.Sys.Ptrace && errors.Is(err, unix.EPERM):
		return 0, failed(StepLimits, os.NewSyscallError("ptrace", err))
	case attr.Sys.Ptrace && err == nil:
		if err = p.limitCommand(pid); err != nil {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		return pid, failed(StepLimits, err)
	}
	return pid, err
}

// limitCommand applies the limits to a command that was started traced, and lets it run.
func (p *initProcess) limitCommand(pid int) error {
	var status unix.WaitStatus
	if _, err := unix.Wait4(pid, &status, 0, nil); err != nil || !status.Stopped() {
		return fmt.Errorf("the command was not held at its start: %w", errors.Join(err, unix.ESRCH))
	}
	if p.Cgroup {
		if _, err := unix.Write(cgroupFD, []byte(strconv.Itoa(pid))); err != nil {
			return fmt.Errorf("move the command into its cgroup: %w", err)
		}
	}
	if p.Approximate.Processes > 0 {
		if err := limitProcesses(pid, p.Approximate.Processes); err != nil {
			return err
		}
	}
	return os.NewSyscallError("ptrace", unix.PtraceDetach(pid))
}

func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	failure := unix.ENOENT
	for _, dir := range filepath.SplitList(environ.Get(env, "PATH")) {
		path := cmp.Or(dir, ".") + "/" + name
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			if unix.Access(path, unix.X_OK) == nil {
				return path, nil
			}
			failure = unix.EACCES
		}
	}
	return "", failure
}

// controllingTerminal returns nil if there is none.
func (p *initProcess) controllingTerminal() *os.File {
	if p.Terminal != 0 {
		return p.received[p.Terminal]
	}
	tty, _ := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	return tty
}
