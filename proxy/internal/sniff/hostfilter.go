package sniff

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

// A HostFilter carries a client's bytes for as long as they are plain HTTP. It
// holds back each request's header until the hosts in it are checked, and follows
// the bodies so as to know where the next request starts.
type HostFilter struct {
	hellos  *HelloFilter
	check   func(host string) error
	scanner Scanner
	reply   *upgradeReply

	dst  io.Writer
	src  net.Conn
	in   *bufio.Reader // of src
	held []byte        // read from in, and not yet sent
}

// A Scanner is shown each request, whether or not it passes.
type Scanner interface {
	ScanHeader(header []byte)
	Scan(body []byte)
}

// NewHostFilter returns a filter that calls check with each host as it was sent.
// An error from check ends the connection.
func NewHostFilter(hellos *HelloFilter, check func(host string) error, scanner Scanner) *HostFilter {
	return &HostFilter{hellos: hellos, check: check, scanner: scanner, reply: &upgradeReply{next: hellos.Replies()}}
}

// Replies returns the filter through which the origin's bytes must pass, in place
// of the HelloFilter's.
func (f *HostFilter) Replies() Filter { return f.reply }

// Copy copies peeked and then src to dst, and returns io.EOF at the end of src.
// If the bytes stop being HTTP, it returns those that it has read and not sent.
// They, and the rest of src, must then pass through the HelloFilter.
func (f *HostFilter) Copy(dst io.Writer, src net.Conn, peeked []byte) (rest []byte, err error) {
	// The first read takes all of peeked, so the rest is always in the socket.
	f.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(peeked), src), max(len(peeked), 4096))
	f.dst, f.src = dst, src

	err = f.requests()
	f.reply.stop()
	if err != nil {
		f.scanner.ScanHeader(f.held)
		return nil, err
	}
	return f.in.Peek(f.in.Buffered())
}

// requests carries each request, and returns nil when the bytes stop being HTTP.
// They may do so only at the start, or once the origin has agreed to switch protocols.
func (f *HostFilter) requests() error {
	for opening := true; ; opening = false {
		first, err := f.in.Peek(1)
		if err != nil {
			return err
		}
		opening = f.reply.switched() || opening
		if opening && isRecordType(first[0]) {
			return nil // for the HelloFilter
		}
		line, err := f.firstLine(opening)
		if err != nil {
			return err
		}
		start, isHTTP := parseRequestLine(line)
		switch {
		case !isHTTP && opening:
			f.hellos.off = true
			return f.release()
		case !isHTTP:
			return badHTTP("something else follows a request")
		case start.method == HTTP2Method:
			return f.http2(start)
		}
		if err := f.request(line, start); err != nil {
			return err
		}
	}
}

// firstLine returns the next line that is not blank, or "" as soon as the bytes
// cannot be a request. Another protocol may await an answer before it ends a
// line, so an opening that does not look like HTTP is sent on meanwhile.
func (f *HostFilter) firstLine(opening bool) (string, error) {
	var line []byte
	inMethod := true
	for range MaxHeaderBytes {
		if opening && f.in.Buffered() == 0 {
			if err := f.awaitMore(line); err != nil {
				return "", err
			}
		}
		b, err := f.in.ReadByte()
		if errors.Is(err, io.EOF) && opening && !startsRequest(line) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		f.held = append(f.held, b)
		switch blank := isBlank(rune(b)); {
		case blank && len(line) == 0:
			continue
		case b == '\n':
			return string(line), nil
		case blank:
			inMethod = false
		case inMethod && !mayBeRequestLine([]byte{b}):
			return "", nil
		}
		line = append(line, b)
	}
	if !opening {
		return "", errLongLine
	}
	return "", f.longLine(line)
}

// startsRequest reports whether line is a common method and more.
func startsRequest(line []byte) bool {
	for _, method := range commonMethods {
		if bytes.HasPrefix(line, []byte(method+" ")) {
			return true
		}
	}
	return false
}

// awaitMore sends the unfinished line on, unless it looks like a request.
func (f *HostFilter) awaitMore(line []byte) error {
	if startsRequest(line) {
		return nil
	}
	for _, method := range commonMethods {
		if len(line) > 0 && len(line) <= len(method) && method[:len(line)] == string(line) {
			// If these fail, so does the read.
			_ = f.src.SetReadDeadline(time.Now().Add(Delay))
			_, err := f.in.Peek(1)
			_ = f.src.SetReadDeadline(time.Time{})
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				return nil
			}
			break
		}
	}
	return f.release()
}

// request carries one request, whose first line is held.
func (f *HostFilter) request(line string, start requestLine) error {
	host, err := start.host()
	if err != nil {
		return err
	}
	if err := f.checkAll(host); err != nil {
		return err
	}
	if start.version == "" {
		return f.release()
	}
	if !strings.HasSuffix(line, "\r") {
		f.held = append(f.held[:len(f.held)-1], "\r\n"...)
	}
	header, err := f.fields()
	if err != nil {
		return err
	}
	length, err := header.bodyLength(start.version)
	if err != nil {
		return err
	}
	if start.method == http.MethodConnect {
		f.reply.expect("200")
	} else if header.upgrade {
		f.reply.expect("101")
	}
	f.scanner.ScanHeader(f.held)
	if err := f.release(); err != nil {
		return err
	}
	if length == chunked {
		return f.chunks()
	}
	return f.stream(length)
}

// fields holds a header or trailer, and checks its hosts. Each line gets the
// one ending that all servers agree on.
func (f *HostFilter) fields() (*fields, error) {
	var all fields
	for {
		line, err := f.line()
		if err != nil {
			return nil, err
		}
		line = strings.TrimSuffix(line[:len(line)-1], "\r")
		f.held = append(append(f.held, line...), "\r\n"...)
		if line == "" {
			return &all, f.checkAll(all.hosts...)
		}
		if err := all.add(line); err != nil {
			return nil, cmp.Or(f.checkAll(all.hosts...), err)
		}
	}
}

func (f *HostFilter) checkAll(hosts ...string) error {
	for _, host := range hosts {
		if host == "" {
			continue
		}
		if err := f.check(host); err != nil {
			return err
		}
	}
	return nil
}

func (f *HostFilter) chunks() error {
	for {
		line, err := f.line()
		if err != nil {
			return err
		}
		size, err := chunkSize(line)
		if err != nil {
			return err
		}
		if f.held = append(f.held, line...); size == 0 {
			break
		}
		if err := f.stream(size); err != nil {
			return err
		}
		if line, err = f.line(); err != nil {
			return err
		} else if line != "\r\n" {
			return badHTTP("it has a malformed chunk")
		}
		if err := f.write([]byte(line)); err != nil {
			return err
		}
	}
	if _, err := f.fields(); err != nil {
		return err
	}
	return f.release()
}

// line reads up to a newline, and includes it.
func (f *HostFilter) line() (string, error) {
	var line []byte
	for {
		part, err := f.in.ReadSlice('\n')
		if line = append(line, part...); len(f.held)+len(line) > MaxHeaderBytes {
			return "", badHTTP("its header is too large")
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return string(line), err
		}
	}
}

func (f *HostFilter) write(b []byte) (err error) {
	if len(b) > 0 {
		_, err = f.dst.Write(b)
	}
	return err
}

// release sends what is held.
func (f *HostFilter) release() error {
	err := f.write(f.held)
	f.held = nil
	return err
}

type buffer [32 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// stream sends what is held, and then n bytes as they arrive.
func (f *HostFilter) stream(n int64) error {
	if err := f.release(); err != nil || n == 0 {
		return err
	}
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for n > 0 {
		size, err := f.in.Read(buf[:min(n, int64(len(buf)))])
		f.scanner.Scan(buf[:size])
		if err := cmp.Or(f.write(buf[:size]), err); err != nil {
			return err
		}
		n -= int64(size)
	}
	return nil
}
