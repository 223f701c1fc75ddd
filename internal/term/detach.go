package term

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// detachedVariable tells the copy that Detach starts what it is.
const detachedVariable = "SBX_DETACHED"

// readyFD is where that copy says that Detach may return.
const readyFD = 3

// Detach starts this command again in a session of its own, and waits until that calls
// Leave, or ends. Until then it has our stdout and stderr, and gets our signals. It
// returns the exit code for this process.
func Detach() (code int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	ready, theirs, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer ready.Close()
	cmd := &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), detachedVariable+"=1"), Stdout: os.Stdout, Stderr: os.Stderr,
		ExtraFiles: []*os.File{theirs}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if !IsTerminal(os.Stdin) {
		cmd.Stdin = os.Stdin
	}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return 0, err
	}
	defer OnSignal(func(sig syscall.Signal) { _ = cmd.Process.Signal(sig) }, StopSignals()...)()
	if said, _ := io.ReadAll(ready); len(said) > 0 {
		return 0, nil
	}
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// Detached reports, once, whether Detach has started this process.
func Detached() bool {
	if os.Getenv(detachedVariable) == "" {
		return false
	}
	_ = os.Unsetenv(detachedVariable)
	unix.CloseOnExec(readyFD)
	return true
}

// Leave gives up stdout and stderr for null, and lets Detach return.
func Leave(null *os.File) {
	_, _ = unix.Dup2(int(null.Fd()), unix.Stdout), unix.Dup2(int(null.Fd()), unix.Stderr)
	_, _ = unix.Write(readyFD, []byte{1})
	_ = unix.Close(readyFD)
}
