package testnet

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Rerun runs this program again with args, in a new closed network, and waits
// for it. The new process is [Inside], and must call [Open]. If it fails, the
// error is an [exec.ExitError].
func Rerun(args []string, stdout, stderr io.Writer) error {
	attr, err := namespaces()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "testnet")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	HeedSignals()
	cmd := exec.Command(self, args...)
	cmd.SysProcAttr = attr
	cmd.Env = append(slices.DeleteFunc(os.Environ(), namesProxy), dirVariable+"="+dir)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.WaitDelay = time.Second // a leftover process may hold the output open
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w: new namespaces: %w", ErrUnavailable, err)
	}
	return cmd.Wait()
}

// HeedSignals lets the processes that are started from now on take a hang-up or
// an interrupt. Under nohup, or in a script's background, they would ignore it.
func HeedSignals() {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig) // a handler is not inherited
		}
	}
}

// namesProxy reports whether a variable points to a proxy of the real network.
func namesProxy(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasSuffix(strings.ToLower(name), "_proxy")
}
