package wire

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net"
	"sync/atomic"
	"testing"

	"sbx/internal/attach"
)

// streamPair returns the two ends of a stream of a real session.
func streamPair(t *testing.T) (near, far *Stream) {
	t.Helper()
	a, b := net.Pipe()
	host, hostErr := NewSession(a, true)
	guest, guestErr := NewSession(b, false)
	if err := errors.Join(hostErr, guestErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = host.Close(), guest.Close() })
	near, openErr := host.OpenStream(t.Context())
	far, acceptErr := guest.AcceptStream()
	if err := errors.Join(openErr, acceptErr); err != nil {
		t.Fatal(err)
	}
	return near, far
}

func TestFinishLosesNothingThatWasWritten(t *testing.T) {
	near, far := streamPair(t)
	data := bytes.Repeat([]byte("x"), 100_000)
	_, _ = near.Write(data)
	Finish(near)
	if _, err := near.Session().Ping(); err != nil { // so the reset has arrived
		t.Fatal(err)
	}
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
}

func TestSpliceTellsAnEndFromAReset(t *testing.T) {
	for _, reset := range []bool{false, true} {
		near, far := streamPair(t)
		ours, client, err := attach.TCPPair()
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		go Splice(ours, near, func() {}, func() {})
		_, _ = client.Write([]byte("request"))
		_ = client.CloseWrite()
		if got, err := io.ReadAll(far); err != nil || string(got) != "request" {
			t.Errorf("the request is %q: %v", got, err)
		}
		if _, _ = far.Write([]byte("answer")); reset {
			_ = far.Reset()
		} else {
			Finish(far)
		}
		if got, err := io.ReadAll(client); reset != (err != nil) || !reset && string(got) != "answer" {
			t.Errorf("with reset %v the answer is %q: %v", reset, got, err)
		}
	}
}

func TestWindowsShareOneBound(t *testing.T) {
	var total atomic.Int64
	first, second := &window{total: &total}, &window{total: &total}
	if first.ReserveMemory(maxGrowth, 0) != nil || second.ReserveMemory(1, 0) == nil || second.ReserveMemory(1, math.MaxUint8) != nil {
		t.Error("at the bound a stream must open, and not grow")
	}
	if first.Done(); second.ReserveMemory(maxGrowth, 0) != nil {
		t.Error("a closed stream still counts")
	}
}
