package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"sync"
	"time"
)

// A Resumable is a byte stream that outlasts the connections that carry it. Each side keeps
// what it has sent until the other has confirmed it, and repeats the rest on the next connection.
//
// A connection starts with the count of bytes received so far, in 64 bits. Frames follow,
// each with that count, a size in 32 bits, and so many bytes. An empty one is a sign of life.
type Resumable struct {
	incoming *io.PipeReader
	deliver  *io.PipeWriter
	carrying sync.Mutex // held by Carry

	mu        sync.Mutex
	changed   sync.Cond
	kept      []byte // written, and not yet confirmed
	confirmed uint64 // the position of kept
	received  uint64
	closed    bool
}

const (
	maxUnconfirmed = 4 << 20
	confirmEvery   = 256 << 10
	maxFrame       = 128 << 10
	frameHeader    = 12

	heartbeat  = 3 * time.Second
	maxSilence = 4 * heartbeat
)

// NewResumable returns one that waits for Carry.
func NewResumable() *Resumable {
	r := new(Resumable)
	r.incoming, r.deliver = io.Pipe()
	r.changed.L = &r.mu
	return r
}

func (r *Resumable) Read(p []byte) (int, error) { return r.incoming.Read(p) }

func (r *Resumable) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.kept) > maxUnconfirmed && !r.closed {
		r.changed.Wait()
	}
	if r.closed {
		return 0, io.ErrClosedPipe
	}
	r.kept = append(r.kept, p...)
	r.changed.Broadcast()
	return len(p), nil
}

// Close ends the stream for good.
func (r *Resumable) Close() error {
	r.update(func() { r.closed = true })
	return r.incoming.Close()
}

// Closed reports whether Close has been called.
func (r *Resumable) Closed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closed
}

func (r *Resumable) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.changed.Broadcast()
}

// A carrier is the state of one connection. The Resumable's mutex guards it.
type carrier struct {
	next     uint64 // the position to send from
	told     uint64 // what the other side knows of received
	due      bool   // for a sign of life
	finished bool
}

// Carry uses conn until that fails or falls silent, or the stream is closed. It closes conn.
func (r *Resumable) Carry(conn io.ReadWriteCloser) error {
	r.carrying.Lock()
	defer r.carrying.Unlock()
	hangUp := sync.OnceFunc(func() { _ = conn.Close() })
	defer hangUp()
	silence := time.AfterFunc(maxSilence, hangUp)
	defer silence.Stop()

	var c carrier
	r.update(func() { c.told = r.received })
	if err := binary.Write(conn, binary.BigEndian, c.told); err != nil {
		return err
	}
	if err := binary.Read(conn, binary.BigEndian, &c.next); err != nil {
		return err
	}
	if err := r.confirm(c.next, math.MaxUint64); err != nil {
		return err
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		defer hangUp()
		r.send(conn, &c)
	})
	err := r.receive(conn, &c, func() { silence.Reset(maxSilence) })
	r.update(func() { c.finished = true })
	hangUp()
	sending.Wait()
	return err
}

// confirm forgets what lies before position, which cannot be past what was sent.
func (r *Resumable) confirm(position, sent uint64) (err error) {
	r.update(func() {
		if position < r.confirmed || position > min(sent, r.confirmed+uint64(len(r.kept))) {
			err = fmt.Errorf("%w: it is at another point of the stream", ErrProtocol)
		} else if r.kept, r.confirmed = r.kept[position-r.confirmed:], position; len(r.kept) == 0 {
			r.kept = nil
		}
	})
	return err
}

func (r *Resumable) send(conn io.Writer, c *carrier) {
	idle := time.AfterFunc(heartbeat, func() { r.update(func() { c.due = true }) })
	defer idle.Stop()
	for frame := []byte(nil); ; idle.Reset(heartbeat) {
		if frame = r.nextFrame(frame[:0], c); frame == nil {
			return
		} else if _, err := conn.Write(frame); err != nil {
			return
		}
	}
}

// nextFrame waits for something to say. It returns nil once there will be nothing more.
func (r *Resumable) nextFrame(frame []byte, c *carrier) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; !c.finished; r.changed.Wait() {
		if data := r.kept[c.next-r.confirmed:]; len(data) > 0 || c.due || r.received-c.told >= confirmEvery {
			data = data[:min(len(data), maxFrame)]
			c.next, c.told, c.due = c.next+uint64(len(data)), r.received, false
			return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(frame, c.told), uint32(len(data))), data...)
		} else if r.closed {
			break
		}
	}
	return nil
}

func (r *Resumable) receive(conn io.Reader, c *carrier, heard func()) error {
	for buffer := make([]byte, 32<<10); ; heard() {
		if _, err := io.ReadFull(conn, buffer[:frameHeader]); err != nil {
			return err
		}
		r.mu.Lock()
		sent := c.next
		r.mu.Unlock()
		if err := r.confirm(binary.BigEndian.Uint64(buffer), sent); err != nil {
			return err
		}
		left := int64(binary.BigEndian.Uint32(buffer[8:]))
		if left > maxFrame {
			return fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, left)
		}
		for ; left > 0; heard() {
			n, err := conn.Read(buffer[:min(left, int64(len(buffer)))])
			if n > 0 {
				if _, err := r.deliver.Write(buffer[:n]); err != nil {
					return err
				}
				r.update(func() { r.received += uint64(n) })
			}
			if left -= int64(n); err != nil {
				return err
			}
		}
	}
}
