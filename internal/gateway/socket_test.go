package gateway

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"sbx/internal/attach"
)

func leaveStale(path string) {
	l := must(net.ListenUnix("unix", &net.UnixAddr{Name: path}))
	l.SetUnlinkOnClose(false)
	l.Close()
}

func TestSocketIsPrivateFromBind(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	path := filepath.Join(shortDir(t), "s")
	defer must(attach.Listen(path)).Close()
	if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 {
		t.Errorf("the mode is %o", mode)
	}
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	t.Chdir(shortDir(t))
	leaveStale("stale")
	check(os.Symlink("stale", "link"))
	check(os.WriteFile("file", []byte("mine"), 0o600))
	check(os.Mkdir("folder", 0o700))
	defer must(net.Listen("unix", "live")).Close()
	defer must(net.ListenPacket("unixgram", "datagrams")).Close()
	for path, want := range map[string]string{
		"link": "not a socket", "file": "not a socket", "folder": "not a socket", "live": "is listening", "datagrams": "may be in use",
	} {
		before := must(os.Lstat(path))
		_, err := openSocket(path)
		wantError(t, err, want)
		if !os.SameFile(before, must(os.Lstat(path))) {
			t.Errorf("%s was replaced", path)
		}
	}
	check(must(openSocket("stale")).Close())
	_, err := openSocket(strings.Repeat("x", attach.MaxPath))
	wantError(t, err, "a socket's can have")

	s := must(openSocket("@name"))
	defer s.Close()
	if _, err := os.Stat("@name"); err != nil {
		t.Errorf("the socket is abstract: %v", err)
	}
}

func TestOneOfManyStartersWins(t *testing.T) {
	path := filepath.Join(shortDir(t), "s")
	for range 100 {
		leaveStale(path)
		winners := make(chan *socket, 4)
		var starters sync.WaitGroup
		for range cap(winners) {
			starters.Go(func() {
				if s, err := openSocket(path); err == nil {
					winners <- s
				}
			})
		}
		starters.Wait()
		if len(winners) != 1 {
			t.Fatalf("%d services listen", len(winners))
		}
		must(net.Dial("unix", path)).Close()
		check((<-winners).Close())
	}
}

func TestCloseLeavesASuccessorsSocket(t *testing.T) {
	path := filepath.Join(shortDir(t), "s")
	first := must(openSocket(path))
	check(os.Remove(path))
	defer must(openSocket(path)).Close()
	check(first.Close())
	if _, err := os.Stat(path); err != nil {
		t.Error(err)
	}
}
