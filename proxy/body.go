package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lingerTimeout is how long the rest of an unwanted request body is read.
	// Many clients look at the reply only once they have sent everything.
	lingerTimeout = 500 * time.Millisecond

	// headerDelay is how long a response's header waits for the first bytes of
	// the body, so that a short response is one write.
	headerDelay = 2 * time.Millisecond
)

var (
	errClientGone = errors.New("the client left")
	errBadBody    = errors.New("the request's body is malformed or cut short")
)

// upload is a request's body. The transport reads it on a goroutine of its own,
// even while the response is being sent, but must not once the handler returns.
type upload struct {
	transfer *transfer // set before the first Read
	client   *http.ResponseController

	stream io.Closer // the body, if it is HTTP/2's

	unwanted atomic.Bool // the stream was closed from here
	finished atomic.Bool // read to its end
	answered atomic.Bool // the response has begun

	mu   sync.Mutex // held during a read
	body io.Reader  // nil once discarded
}

func newUpload(w http.ResponseWriter, r *http.Request) *upload {
	u := &upload{client: http.NewResponseController(w), body: r.Body}
	if isHTTP2(r) {
		u.stream = r.Body
	}
	u.finished.Store(r.ContentLength == 0)
	_ = u.client.EnableFullDuplex() // cannot fail on net/http's own writer
	return u
}

func (u *upload) complete() bool { return u.finished.Load() }

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.complete():
		return 0, io.EOF
	case u.body == nil:
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.body.Read(p)
	u.transfer.up.Add(int64(n))
	u.transfer.watcher.Scan(p[:n])
	if errors.Is(err, io.EOF) {
		u.finished.Store(true)
	} else if err != nil && !u.unwanted.Load() {
		u.transfer.cancel(badRequest(errBadBody))
	}
	return n, err
}

// Close ends a Read of a stream. For HTTP/1 it does nothing, since closing that
// server's request body waits for its end.
func (u *upload) Close() error {
	if u.stream == nil {
		return nil
	}
	u.unwanted.Store(true)
	return u.stream.Close()
}

// interruptOnCancel ends a stalled Read if the transfer is cancelled, because the
// transport waits for it before it gives up.
func (u *upload) interruptOnCancel() (stop func()) {
	if u.complete() {
		return func() {}
	}
	return onCancel(u.transfer.ctx, func() { _ = u.client.SetReadDeadline(longAgo) })
}

// discard takes the body away from the transport, and drops what is left of it.
func (u *upload) discard() {
	if u.complete() {
		return
	}
	// Errors mean that the client is gone, or was cut off on purpose.
	_ = u.Close()
	_ = u.client.Flush()
	_ = u.client.SetReadDeadline(time.Now().Add(lingerTimeout))
	u.mu.Lock()
	defer u.mu.Unlock()
	_, _ = io.Copy(io.Discard, u.body)
	u.body = nil
}

// download is a response's body. goproxy flushes only event streams, and drops a
// body's error. But it copies with io.Copy, which leaves the work to WriteTo.
type download struct {
	io.ReadCloser
	status   int
	transfer *transfer
	client   *http.ResponseController
	conn     *batchConn  // optional
	header   http.Header // the client's, which has been sent by the time of WriteTo
	err      error
}

// WriteTo passes on each piece of the body as it arrives.
func (d *download) WriteTo(w io.Writer) (int64, error) {
	clear(d.header) // or goproxy would add each trailer to the header field of its name

	// A client that does not read must not keep a cancelled transfer open.
	defer onCancel(d.transfer.ctx, func() { _ = d.client.SetWriteDeadline(longAgo) })()
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)

	for read := d.readFirst; d.err == nil; read = d.Read {
		n, readErr := read(buf[:])
		last := errors.Is(readErr, io.EOF)
		writeErr := d.conn.batch(func() error {
			written, err := w.Write(buf[:n])
			d.transfer.down.Add(int64(written))
			if err != nil || last {
				return err
			}
			return d.client.Flush()
		})
		switch {
		case last && writeErr == nil:
			return d.transfer.down.Load(), nil
		case writeErr != nil:
			d.err = d.transfer.cause(errClientGone)
		case readErr != nil:
			d.err = d.transfer.cause(fmt.Errorf("the response was cut short: %w", sanitize(readErr)))
		}
	}
	return d.transfer.down.Load(), d.err
}

// readFirst is Read, but sends the header ahead if the body keeps it waiting.
func (d *download) readFirst(p []byte) (int, error) {
	flushed := make(chan struct{})
	timer := time.AfterFunc(headerDelay, func() {
		defer close(flushed)
		_ = d.client.Flush() // the next write fails too
	})
	n, err := d.Read(p)
	if !timer.Stop() {
		<-flushed
	}
	return n, err
}
