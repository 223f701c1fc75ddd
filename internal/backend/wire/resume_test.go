package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"sbx/internal/attach"
)

// A cutConn breaks after so many bytes have been read. Those that were on their way are lost.
type cutConn struct {
	io.Reader
	io.WriteCloser
}

func TestResumableDeliversEachByteOnceAcrossCuts(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	ends := [2]*Resumable{NewResumable(), NewResumable()}
	var writing, reading sync.WaitGroup
	for i, end := range ends {
		data := make([]byte, maxUnconfirmed+2<<20)
		_, _ = source.Read(data)
		writing.Go(func() {
			for part := range slices.Chunk(data, 50_001) {
				_, _ = end.Write(part)
			}
		})
		reading.Go(func() {
			got := make([]byte, len(data))
			if _, err := io.ReadFull(ends[1-i], got); err != nil || !bytes.Equal(got, data) {
				t.Errorf("other bytes arrived than end %d has sent: %v", i, err)
			}
		})
	}
	closeBoth := func() { _, _ = ends[0].Close(), ends[1].Close() }
	writing.Go(func() { reading.Wait(); closeBoth() })
	defer writing.Wait()
	defer closeBoth()

	connections := 0
	for random := rand.New(source); !ends[0].Closed() && connections < 5000; connections++ {
		a, b, err := attach.Pair()
		if err != nil {
			t.Fatal(err)
		}
		var carrying sync.WaitGroup
		for i, conn := range []io.ReadWriteCloser{a, b} {
			limit := random.Int64N(1 << random.IntN(21)) // often within the first count or a header
			carrying.Go(func() {
				if err := ends[i].Carry(cutConn{io.LimitReader(conn, limit), conn}); errors.Is(err, ErrProtocol) {
					t.Error(err)
				}
			})
		}
		carrying.Wait()
	}
	if connections < 10 {
		t.Errorf("there were only %d connections", connections)
	}
}

type discard struct{}

func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) Close() error                { return nil }

func position(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func frame(confirmed uint64, data string) []byte { return append(position(confirmed), framed(data)...) }

// carryFrom has r, which has written five bytes, take what a peer says. It returns what r delivers.
func carryFrom(peer []byte) (delivered []byte, err error) {
	r := NewResumable()
	_, _ = r.Write([]byte("hello"))
	var reading sync.WaitGroup
	reading.Go(func() { delivered, _ = io.ReadAll(r) })
	err = r.Carry(cutConn{bytes.NewReader(peer), discard{}})
	_ = r.Close()
	reading.Wait()
	return delivered, err
}

func TestResumableRefusesImpossiblePositions(t *testing.T) {
	if got, err := carryFrom(slices.Concat(position(5), frame(5, "control"))); string(got) != "control" || !errors.Is(err, io.EOF) {
		t.Errorf("got %q and %v", got, err)
	}
	for name, peer := range map[string][]byte{
		"it starts past the end":   position(6),
		"it confirms past the end": slices.Concat(position(0), frame(6, "a")),
		"it goes back":             slices.Concat(position(3), frame(2, "a")),
		"its frame is too large":   slices.Concat(position(0), frame(0, string(make([]byte, maxFrame+1)))),
	} {
		if got, err := carryFrom(peer); len(got) > 0 || !errors.Is(err, ErrProtocol) {
			t.Errorf("%s: got %d bytes and %v", name, len(got), err)
		}
	}
}

func TestResumableHoldsLittleForASilentPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, written := NewResumable(), make(chan int)
		go func() {
			n, _ := io.CopyN(r, rand.NewChaCha8([32]byte{}), 2*maxUnconfirmed)
			written <- int(n)
		}()
		silent, peer := io.Pipe()
		go func() { _, _ = peer.Write(position(0)) }()
		if err := r.Carry(Pipes{silent, discard{}}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("got %v, want a hang-up", err)
		}
		_ = r.Close()
		if n := <-written; n > maxUnconfirmed+maxFrame {
			t.Errorf("it took %d bytes", n)
		}
	})
}

func FuzzCarry(f *testing.F) {
	f.Add(slices.Concat(position(0), frame(0, "a"), frame(0, "")))
	f.Add(slices.Concat(position(5), frame(5, "abc"), frame(4, "d")))
	f.Add(position(1 << 63))
	f.Fuzz(func(t *testing.T, peer []byte) {
		var payloads []byte
		for rest := peer[min(8, len(peer)):]; len(rest) >= frameHeader; {
			end := min(frameHeader+int(binary.BigEndian.Uint32(rest[8:])), len(rest))
			payloads, rest = append(payloads, rest[frameHeader:end]...), rest[end:]
		}
		got, err := carryFrom(peer)
		if !bytes.HasPrefix(payloads, got) || len(got) < len(payloads) && !errors.Is(err, ErrProtocol) {
			t.Errorf("got %q and %v from frames with %q", got, err, payloads)
		}
	})
}
