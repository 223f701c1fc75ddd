package launcher

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// The caller inspects the project as soon as Run returns.
func TestNothingRunsAfterRun(t *testing.T) {
	b := newTestSandbox(t)
	fifo := b.Dir + "/fifo"
	must(t, unix.Mkfifo(fifo, 0o600))
	reader, err := unix.Open(fifo, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(reader)
	read := func() error { _, err := unix.Read(reader, make([]byte, 1)); return err }
	b.Args = []string{"sh", "-c", "exec 3>fifo; for i in 1 2 3 4 5 6 7 8; do setsid sleep 60 & done"}
	// The control: a live writer shows.
	b.inside("exec 3<>fifo; dd iflag=nonblock if=fifo 2>&1 | grep -q unavailable && echo held", "held")
	for range 5 {
		exit, err := Run(t.Context(), b.Spec)
		after := read() // EAGAIN for as long as any process holds the other end
		if err != nil || exit.Code != 0 || after != nil {
			t.Fatalf("got %+v, %v; reading the pipe: %v", exit, err, after)
		}
	}
}

func TestContentOfAnySizeArrivesWhole(t *testing.T) {
	b := newTestSandbox(t)
	b.Args = []string{"sh", "-c", "cat /.sbx/? >all"}
	var want []byte
	for i, size := range []int{1, 0, 3 << 20, 70_000} { // one is more than a socket holds
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data)
		b.Mounts = append(b.Mounts, Mount{Kind: Content, Path: fmt.Sprint(ReservedDir, "/", i), Data: data})
		want = append(want, data...)
	}
	_, err := Run(t.Context(), b.Spec)
	must(t, err)
	if got, _ := os.ReadFile(b.Dir + "/all"); !bytes.Equal(got, want) {
		t.Errorf("the files hold other bytes: %d for %d", len(got), len(want))
	}
}

func TestAnEndedContextLeavesNoInit(t *testing.T) {
	b := newTestSandbox(t)
	b.Args = []string{"touch", "ran"}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ended, b.Spec); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
		t.Errorf("a child is left: %v", err)
	}
	b.outside("test -e ran || echo absent", "absent")
}

func TestRunNeedsInit(t *testing.T) {
	defer initCalled.Store(initCalled.Swap(false))
	if _, err := Run(t.Context(), Spec{Args: []string{"true"}}); err == nil || !strings.Contains(err.Error(), "Init") {
		t.Errorf("got %v", err)
	}
}

func TestStandby(t *testing.T) {
	const ownGroup = `echo group $(cut -d' ' -f5 /proc/1/stat)`
	peek := func(s *Standby) *initHandle {
		init := s.take()
		s.started = make(chan *initHandle, 1)
		s.started <- init
		close(s.started)
		return init
	}
	t.Run("serves one run, and leaves the caller's process group", func(t *testing.T) {
		b := newTestSandbox(t)
		b.Standby = NewStandby()
		defer b.Standby.Close()
		network, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", peek(b.Standby).pid))
		must(t, err)
		b.inside("readlink /proc/self/ns/net; "+ownGroup, network+"\ngroup 1")
		b.inside(ownGroup, "group 1")
	})
	t.Run("is replaced if it has died", func(t *testing.T) {
		b := newTestSandbox(t)
		b.Standby = NewStandby()
		defer b.Standby.Close()
		init := peek(b.Standby)
		init.kill()
		_ = init.wait()
		b.inside(ownGroup, "group 1")
	})
	t.Run("ends if it is not used", func(t *testing.T) {
		newTestSandbox(t)
		s := NewStandby()
		pid := peek(s).pid
		must(t, unix.Kill(pid, 0))
		if s.Close(); unix.Kill(pid, 0) == nil {
			t.Error("init is still there")
		}
	})
}
