package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"sbx/proxy/internal/secrets"
)

// hostGate carries a captured client's bytes for as long as they are plain
// HTTP. It holds back each request's header until the hosts in it are checked,
// and follows the bodies so as to know where the next request starts.
type hostGate struct {
	pump   *pump
	in     *bufio.Reader
	check  func(authority string) error
	reply  *switchReply
	strays *secrets.Watcher // optional

	held []byte // read from in, and not yet sent
}

func newHostGate(p *pump, early []byte, reply *switchReply, check func(string) error) *hostGate {
	// The first read takes all of early, so the rest is always in the socket.
	in := bufio.NewReaderSize(io.MultiReader(bytes.NewReader(early), p.src.conn), max(len(early), 4096))
	return &hostGate{pump: p, in: in, reply: reply, check: check}
}

// run carries the whole direction, and returns nil at its end. What turns out
// not to be HTTP is left to the pump.
func (g *hostGate) run() error {
	err := g.screen()
	g.reply.stop()
	g.strays.ScanHeader(g.held) // which was refused
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	rest, _ := g.in.Peek(g.in.Buffered())
	g.in = nil
	return g.pump.run(rest)
}

// screen returns nil when the bytes stop being HTTP. They may do so only at the
// start, or once the origin has agreed to switch protocols.
func (g *hostGate) screen() error {
	for opening := true; ; opening = false {
		first, err := g.in.Peek(1)
		if err != nil {
			return err
		}
		opening = g.reply.switched() || opening
		if opening && isRecordType(first[0]) {
			return nil // for the pump's filter
		}
		line, err := g.firstLine(opening)
		if err != nil {
			return err
		}
		start, isHTTP := parseRequestLine(line)
		switch {
		case !isHTTP && opening:
			g.pump.filter = nil
			return g.release()
		case !isHTTP:
			return badHTTP("something else follows a request")
		case start.method == http2Method:
			return g.http2(start)
		}
		if err := g.request(line, start); err != nil {
			return err
		}
	}
}

// firstLine returns the next line that is not blank, or "" as soon as the bytes
// cannot be a request. Another protocol may await an answer before it ends a
// line, so an opening that does not look like HTTP is sent on meanwhile.
func (g *hostGate) firstLine(opening bool) (string, error) {
	var line []byte
	inMethod := true
	for range maxHeaderBytes {
		if opening && g.in.Buffered() == 0 {
			if err := g.awaitMore(line); err != nil {
				return "", err
			}
		}
		b, err := g.in.ReadByte()
		if errors.Is(err, io.EOF) && opening && !startsRequest(line) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		g.held = append(g.held, b)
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
	return "", g.longLine(line)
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
func (g *hostGate) awaitMore(line []byte) error {
	if startsRequest(line) {
		return nil
	}
	for _, method := range commonMethods {
		if len(line) > 0 && len(line) <= len(method) && method[:len(line)] == string(line) {
			// If these fail, so does the read.
			_ = g.pump.src.conn.SetReadDeadline(time.Now().Add(moment))
			_, err := g.in.Peek(1)
			_ = g.pump.src.conn.SetReadDeadline(time.Time{})
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				return nil
			}
			break
		}
	}
	return g.release()
}

// request carries one request, whose first line is held.
func (g *hostGate) request(line string, start requestLine) error {
	authority, err := start.authority()
	if err != nil {
		return err
	}
	if err := g.checkAll(authority); err != nil {
		return err
	}
	if start.version == "" {
		return g.release()
	}
	if !strings.HasSuffix(line, "\r") {
		g.held = append(g.held[:len(g.held)-1], "\r\n"...)
	}
	header, err := g.fields()
	if err != nil {
		return err
	}
	length, err := header.bodyLength(start.version)
	if err != nil {
		return err
	}
	if start.method == http.MethodConnect {
		g.reply.expect("200")
	} else if header.upgrade {
		g.reply.expect("101")
	}
	g.strays.ScanHeader(g.held)
	if err := g.release(); err != nil {
		return err
	}
	if length == chunked {
		return g.chunks()
	}
	return g.stream(length)
}

// fields holds a header or trailer, and checks its hosts. Each line gets the
// one ending that all servers agree on.
func (g *hostGate) fields() (*fields, error) {
	var all fields
	for {
		line, err := g.line()
		if err != nil {
			return nil, err
		}
		line = strings.TrimSuffix(line[:len(line)-1], "\r")
		g.held = append(append(g.held, line...), "\r\n"...)
		if line == "" {
			return &all, g.checkAll(all.hosts...)
		}
		if err := all.add(line); err != nil {
			return nil, cmp.Or(g.checkAll(all.hosts...), err)
		}
	}
}

func (g *hostGate) checkAll(authorities ...string) error {
	for _, authority := range authorities {
		if authority == "" {
			continue
		}
		if err := g.check(authority); err != nil {
			return err
		}
	}
	return nil
}

func (g *hostGate) chunks() error {
	for {
		line, err := g.line()
		if err != nil {
			return err
		}
		size, err := chunkSize(line)
		if err != nil {
			return err
		}
		if g.held = append(g.held, line...); size == 0 {
			break
		}
		if err := g.stream(size); err != nil {
			return err
		}
		if line, err = g.line(); err != nil {
			return err
		} else if line != "\r\n" {
			return badHTTP("it has a malformed chunk")
		}
		if err := g.pump.write([]byte(line)); err != nil {
			return err
		}
	}
	if _, err := g.fields(); err != nil {
		return err
	}
	return g.release()
}

// line reads up to a newline, and includes it.
func (g *hostGate) line() (string, error) {
	var line []byte
	for {
		part, err := g.in.ReadSlice('\n')
		if line = append(line, part...); len(g.held)+len(line) > maxHeaderBytes {
			return "", badHTTP("its header is too large")
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return string(line), err
		}
	}
}

func (g *hostGate) release() error {
	err := g.pump.write(g.held)
	g.held = nil
	return err
}

// stream sends what is held, and then n bytes as they arrive.
func (g *hostGate) stream(n int64) error {
	if err := g.release(); err != nil || n == 0 {
		return err
	}
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for n > 0 {
		size, err := g.in.Read(buf[:min(n, bufferSize)])
		g.strays.Scan(buf[:size])
		if err := cmp.Or(g.pump.write(buf[:size]), err); err != nil {
			return err
		}
		n -= int64(size)
	}
	return nil
}
