package launcher

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"sbx/internal/dev/testnet"
)

// probes are what a shell cannot try. The test binary runs one, inside the sandbox
// or outside, when its first argument is "probe".
var probes = map[string]func(arg string) error{
	"dial": func(path string) error {
		conn, err := net.Dial("unix", path)
		if err == nil {
			conn.Close()
		}
		return err
	},
	"serve-and-dial": func(path string) error {
		l, err := net.Listen("unix", path)
		if err != nil {
			return err
		}
		defer l.Close()
		_, err = net.Dial("unix", path)
		return err
	},
	"ioctl": func(request string) error {
		n, _ := strconv.ParseUint(request, 0, 64)
		c := byte('x')
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, uintptr(n), uintptr(unsafe.Pointer(&c)))
		return errno
	},
	"call": func(number string) error { // with arguments that no call accepts
		n, _ := strconv.Atoi(number)
		bad := ^uintptr(0)
		_, _, errno := unix.Syscall6(uintptr(n), bad, bad, bad, bad, bad, bad)
		return errno
	},
	"socket": func(family string) error {
		n, _ := strconv.Atoi(family)
		_, err := unix.Socket(n, 0xff, 0) // an invalid type, so that nothing is made
		return err
	},
	"take-from-init": func(string) error {
		threads, _ := os.ReadDir("/proc/1/task")
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if _, err := os.Readlink(fmt.Sprintf("/proc/1/task/%d/fd/0", id)); err == nil || unix.PtraceSeize(id) == nil {
				return nil
			}
		}
		init, err := unix.PidfdOpen(1, 0)
		if err == nil {
			_, err = unix.PidfdGetfd(init, controlFD, 0)
		}
		return err
	},
}

func TestMain(m *testing.M) {
	Init()
	if len(os.Args) == 4 && os.Args[1] == "probe" {
		err := probes[os.Args[2]](os.Args[3])
		if errno, ok := errors.AsType[unix.Errno](err); ok {
			fmt.Print(unix.ErrnoName(errno))
		} else {
			fmt.Print(err)
		}
		unix.Exit(0)
	}
	// An example cannot skip itself.
	if flag.Parse(); os.Getenv("CI") != "true" && lacksNamespaces() != nil {
		_ = flag.Set("test.skip", "^Example")
	}
	m.Run()
}

// lacksNamespaces returns why no sandbox can start on this machine, or nil.
var lacksNamespaces = sync.OnceValue(func() error {
	_, err := Run(context.Background(), Spec{Args: []string{"/bin/true"}})
	if setup, ok := errors.AsType[*SetupError](err); ok && (setup.Step == StepNamespaces || setup.Step == StepPrivileges || setup.Step == StepProc) {
		return err
	}
	return nil
})

// A testSandbox is a Spec with a project directory, and this binary as $PROBE.
type testSandbox struct {
	Spec
	t        *testing.T
	landlock int
}

func newTestSandbox(t *testing.T) *testSandbox {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	b := &testSandbox{t: t, landlock: landlockVersion(), Spec: Spec{Dir: tempDir(t), Env: []string{"PATH=/usr/bin:/bin", "PROBE=" + self}}}
	b.Mounts = []Mount{{Kind: Writable, Path: b.Dir}, {Kind: ReadOnly, Path: self}}
	if err := lacksNamespaces(); err != nil {
		testnet.Lacks(t, err.Error())
	}
	return b
}

func (b *testSandbox) add(kind MountKind, path string) {
	b.Mounts = append(b.Mounts, Mount{Kind: kind, Path: path})
}

// try runs a script inside, and returns all that it printed.
func (b *testSandbox) try(ctx context.Context, script string) (string, error) {
	r, w, err := os.Pipe()
	must(b.t, err)
	defer r.Close()
	output := make(chan []byte)
	go func() { data, _ := io.ReadAll(r); output <- data }()
	spec := b.Spec
	spec.Args, spec.Stdout, spec.Stderr = []string{"sh", "-c", script}, w, w
	_, err = runWithLandlock(ctx, spec, b.landlock)
	w.Close()
	return string(bytes.TrimSpace(<-output)), err
}

// inside and outside check that a script's output holds want.
func (b *testSandbox) inside(script, want string) {
	b.t.Helper()
	if got, err := b.try(b.t.Context(), script); err != nil || !strings.Contains(got, want) {
		b.t.Errorf("inside, %s\ngot %q, %v; want %q", script, got, err, want)
	}
}

func (b *testSandbox) outside(script, want string) {
	b.t.Helper()
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = b.Dir, b.Env
	if b.Stdin != nil {
		cmd.Stdin = b.Stdin
	}
	if got, _ := cmd.CombinedOutput(); !strings.Contains(string(got), want) {
		b.t.Errorf("the control, %s\ngot %q; want %q", script, got, want)
	}
}

// tempDir is short enough for a socket's path.
func tempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "sbx")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	dir, err = filepath.EvalSymlinks(dir)
	must(t, err)
	return dir
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
