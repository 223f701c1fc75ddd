package attach

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func pair(t *testing.T) (sandbox, proxy *net.UnixConn) {
	t.Helper()
	sandbox, proxy, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	for _, conn := range []*net.UnixConn{sandbox, proxy} {
		must(0, conn.SetDeadline(time.Now().Add(10*time.Second)))
		t.Cleanup(func() { conn.Close() })
	}
	return sandbox, proxy
}

// offerListener offers a new listener in the background.
func offerListener(t *testing.T, conn *net.UnixConn) (addr string, result <-chan error) {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	file := must(listener.File())
	t.Cleanup(func() { file.Close() })
	done := make(chan error, 1)
	go func() { done <- Offer(conn, []Socket{{Proxy, file}}) }()
	return listener.Addr().String(), done
}

func closesOnExec(c syscall.Conn) bool {
	var flags int
	must(0, must(c.SyscallConn()).Control(func(fd uintptr) { flags = must(unix.FcntlInt(fd, unix.F_GETFD, 0)) }))
	return flags&unix.FD_CLOEXEC != 0
}

func TestHandOver(t *testing.T) {
	sandbox, proxy := pair(t)
	addr, result := offerListener(t, sandbox)
	sockets := must(ReceiveOffer(proxy))
	if len(sockets) != 1 || sockets[0].Kind != Proxy {
		t.Fatalf("received %v", sockets)
	}
	file := sockets[0].File
	defer file.Close()
	if err := errors.Join(Answer(proxy, nil), <-result); err != nil {
		t.Fatal(err)
	}
	for _, c := range []syscall.Conn{sandbox, proxy, file} {
		if !closesOnExec(c) {
			t.Errorf("a %T would be inherited", c)
		}
	}
	listener := must(net.FileListener(file))
	defer listener.Close()
	defer must(net.Dial("tcp", addr)).Close()
	must(listener.Accept()).Close()
}

func TestRefusalIsBoundedAndInert(t *testing.T) {
	sandbox, proxy := pair(t)
	_, result := offerListener(t, sandbox)
	must(ReceiveOffer(proxy))[0].File.Close()
	must(0, Answer(proxy, errors.New("no\x1b room"+strings.Repeat(".", 1<<20))))
	if err := <-result; err == nil || !strings.Contains(err.Error(), `no\x1b room`) || len(err.Error()) > 2*maxRefusal {
		t.Errorf("Offer = %.100v", err)
	}
}

func TestSilenceIsNoAcceptance(t *testing.T) {
	sandbox, proxy := pair(t)
	_, result := offerListener(t, sandbox)
	must(ReceiveOffer(proxy))[0].File.Close()
	proxy.Close()
	if err := <-result; err == nil || !strings.Contains(err.Error(), "without an answer") {
		t.Errorf("Offer = %v", err)
	}
}

func TestCloseBeforeOfferIsEOF(t *testing.T) {
	sandbox, proxy := pair(t)
	sandbox.Close()
	if _, err := ReceiveOffer(proxy); !errors.Is(err, io.EOF) {
		t.Errorf("ReceiveOffer = %v", err)
	}
}

func TestBadOfferKeepsNoDescriptor(t *testing.T) {
	good := encode([]byte{byte(Proxy)})
	for want, test := range map[string]struct {
		raw   []byte
		files int
	}{
		"not sbx":        {[]byte("GET / HTTP/1.1\r\n"), 1},
		"version 2":      {[]byte(magic + "\x02\x00\x00\x00\x01\x01"), 1},
		"over the limit": {[]byte(magic + "\x03\xff\xff\xff\xff"), 1},
		"unexpected EOF": {good[:headerSize], 1},
		"names 0":        {encode(nil), 1},
		"carries 0":      {good, 0},
		"carries 2":      {good, 2},
		"carries 129":    {encode(make([]byte, maxSockets+1)), maxSockets + 1},
	} {
		t.Run(want, func(t *testing.T) {
			sandbox, proxy := pair(t)
			r, w, err := os.Pipe()
			must(0, err)
			defer r.Close()
			var rights []byte
			if test.files > 0 {
				rights = syscall.UnixRights(slices.Repeat([]int{int(w.Fd())}, test.files)...)
			}
			_, _, err = sandbox.WriteMsgUnix(test.raw, rights, nil)
			must(0, errors.Join(err, w.Close(), sandbox.CloseWrite()))

			if _, err := ReceiveOffer(proxy); err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), want) {
				t.Errorf("ReceiveOffer = %v", err)
			}
			// The pipe ends only once every copy of its other end is closed.
			must(0, r.SetDeadline(time.Now().Add(5*time.Second)))
			if _, err := io.ReadAll(r); err != nil {
				t.Errorf("a descriptor was kept: %v", err)
			}
		})
	}
}

func TestTooManyDescriptorsAreAnError(t *testing.T) {
	sender, receiver := pair(t)
	message := encode([]byte("x"))
	rights := must(unixRights(slices.Repeat([]syscall.Conn{os.Stdin}, maxFiles/2+1)))
	for _, part := range [][]byte{message[:headerSize], message[headerSize:]} {
		_, _, err := sender.WriteMsgUnix(part, rights, nil)
		must(0, err)
	}
	if _, files, err := Receive(receiver); err == nil || len(files) > 0 || !strings.Contains(err.Error(), "descriptors were dropped") {
		t.Errorf("Receive = %d files, %v", len(files), err)
	}
}

func TestLargestMessageArrivesWhole(t *testing.T) {
	sender, receiver := pair(t)
	if _, ok := errors.AsType[SizeError](Send(sender, make([]byte, MaxBody+1))); !ok {
		t.Error("a body over the limit was not refused")
	}
	want, sent := bytes.Repeat([]byte("ab"), MaxBody/2), make(chan error)
	go func() { sent <- Send(sender, want, os.Stdin) }()
	body, files, err := Receive(receiver)
	defer CloseAll(files)
	if err := errors.Join(err, <-sent); err != nil || !bytes.Equal(body, want) || len(files) != 1 {
		t.Errorf("%d bytes and %d files, %v", len(body), len(files), err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode([]byte{1, 2}))
	f.Add(encode(nil))
	f.Add(append(encode([]byte("no")), "more"...))
	f.Add([]byte(magic + "\x03\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		r := bytes.NewReader(raw)
		body, err := decode(r)
		if errors.Is(err, io.EOF) != (len(raw) == 0) {
			t.Fatalf("decode of %d bytes: %v", len(raw), err)
		}
		if err == nil && (len(body) > MaxBody || !bytes.Equal(encode(body), raw[:len(raw)-r.Len()])) {
			t.Fatalf("%q decodes as %v", raw, body)
		}
	})
}
