package attach

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"sbx/internal/hint"
)

// A message is the magic, one byte each of version and verb, a big-endian
// 16-bit length and the body. Descriptors ride on its first byte.
const (
	magic      = "sbx\x00"
	version    = 1
	headerSize = len(magic) + 4
	maxBody    = 4096
)

type verb uint8

const (
	offer  verb = iota + 1 // the body has one Kind for each descriptor
	accept                 // no body
	refuse                 // the body is the cause
	dial                   // the body is an address; the answer repeats it, and has the connection if there is one
)

type message struct {
	verb verb
	body []byte
}

func (m message) encode() []byte {
	b := append([]byte(magic), version, byte(m.verb))
	b = binary.BigEndian.AppendUint16(b, uint16(len(m.body)))
	return append(b, m.body...)
}

// decode reads one message and nothing after it. The error is io.EOF only if
// there was no byte at all.
func decode(r io.Reader) (message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message{}, err
	}
	fields := header[len(magic):]
	size := binary.BigEndian.Uint16(fields[2:])
	switch {
	case string(header[:len(magic)]) != magic:
		return message{}, errors.New("the other side is not sbx")
	case fields[0] != version:
		return message{}, hint.With(
			fmt.Errorf("the other side speaks protocol version %d, and this one %d", fields[0], version),
			"use the same release of sbx for the proxy and the sandbox")
	case size > maxBody:
		return message{}, fmt.Errorf("a message of %d bytes is over the limit of %d", size, maxBody)
	}
	m := message{verb(fields[1]), make([]byte, size)}
	_, err := io.ReadFull(r, m.body)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return m, err
}

func send(conn *net.UnixConn, v verb, body []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	b := message{v, body}.encode()
	n, _, err := conn.WriteMsgUnix(b, rights, nil)
	if err == nil && n < len(b) {
		_, err = conn.Write(b[n:])
	}
	return err
}

// receive returns the descriptors that arrived even when it fails.
func receive(conn *net.UnixConn) (message, []*os.File, error) {
	r := rightsReader{conn: conn}
	m, err := decode(&r)
	if err == nil && r.dropped {
		err = fmt.Errorf("descriptors were dropped: more than %d were sent, or this process has too many open", maxSockets)
	}
	return m, r.files, err
}

// rightsReader reads a connection and keeps the descriptors that come along.
type rightsReader struct {
	conn    *net.UnixConn
	files   []*os.File
	dropped bool
}

func (r *rightsReader) Read(p []byte) (int, error) {
	control := make([]byte, syscall.CmsgSpace(4*maxSockets))
	// ReadMsgUnix marks what it receives close-on-exec.
	n, controlSize, flags, _, err := r.conn.ReadMsgUnix(p, control)
	if errors.Is(err, io.EOF) {
		return 0, io.EOF // unwrapped, as io.ReadFull needs it
	} else if err != nil {
		return 0, err
	}
	r.dropped = r.dropped || flags&syscall.MSG_CTRUNC != 0
	messages, err := syscall.ParseSocketControlMessage(control[:controlSize])
	if err != nil {
		return 0, os.NewSyscallError("parse control message", err)
	}
	for _, m := range messages {
		fds, _ := syscall.ParseUnixRights(&m) // other kinds carry no descriptor
		for _, fd := range fds {
			if len(r.files) == maxSockets {
				r.dropped = true
				syscall.Close(fd)
				continue
			}
			r.files = append(r.files, os.NewFile(uintptr(fd), "attached socket"))
		}
	}
	return n, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
