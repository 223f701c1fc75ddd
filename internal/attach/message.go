package attach

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"

	"sbx/internal/text/units"
)

// A message is the magic, a byte of version, a big-endian 32-bit length and the
// body. Descriptors travel with its first byte. The version stands for all the
// protocols that use these messages, and rises when one of them changes.
const (
	magic      = "sbxp"
	version    = 3
	headerSize = len(magic) + 5
)

// The limits of one message.
const (
	MaxBody  = 1 << 20
	maxFiles = 253 // as many as Linux passes at once
)

// ErrNotSbx means that the other side sent something other than a message.
var ErrNotSbx = errors.New("the other side is not sbx")

var errDropped = fmt.Errorf("descriptors were dropped: more than %d were sent, or this process has too many open", maxFiles)

// A VersionError means that the other side is another release of sbx.
type VersionError struct{ Theirs byte }

func (e VersionError) Error() string {
	return fmt.Sprintf("one side speaks protocol version %d, and the other %d", e.Theirs, version)
}

// A SizeError means that a body is larger than [MaxBody].
type SizeError struct{ Size int64 }

func (e SizeError) Error() string {
	return fmt.Sprintf("a message of %s is over the limit of %s", units.Bytes(e.Size), units.Bytes(MaxBody))
}

// Send sends one message, with copies of the descriptors of files, which are
// open files or connections. The caller still owns them.
func Send(conn *net.UnixConn, body []byte, files ...syscall.Conn) error {
	if len(body) > MaxBody {
		return SizeError{int64(len(body))}
	}
	defer runtime.KeepAlive(files)
	rights, err := unixRights(files)
	if err != nil {
		return err
	}
	message := encode(body)
	n, _, err := conn.WriteMsgUnix(message, rights, nil)
	if err == nil && n < len(message) {
		_, err = conn.Write(message[n:])
	}
	return err
}

// Receive reads one message and nothing after it. The caller owns the files, of
// which there are none after an error. The error is [io.EOF] only if the other
// side closed without sending anything.
func Receive(conn *net.UnixConn) (body []byte, files []*os.File, err error) {
	r := rightsReader{conn: conn}
	body, err = decode(&r)
	if err == nil && r.dropped {
		err = errDropped
	}
	if err != nil {
		CloseAll(r.files)
		return nil, nil, err
	}
	return body, r.files, nil
}

// CloseAll closes files, such as those that [Receive] returned.
func CloseAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func encode(body []byte) []byte {
	header := binary.BigEndian.AppendUint32(append([]byte(magic), version), uint32(len(body)))
	return append(header, body...)
}

func decode(r io.Reader) ([]byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	theirs, size := header[len(magic)], binary.BigEndian.Uint32(header[len(magic)+1:])
	switch {
	case string(header[:len(magic)]) != magic:
		return nil, ErrNotSbx
	case theirs != version:
		return nil, VersionError{theirs}
	case size > MaxBody:
		return nil, SizeError{int64(size)}
	}
	body := make([]byte, size)
	_, err := io.ReadFull(r, body)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return body, err
}

// unixRights returns the control message that carries files.
func unixRights(files []syscall.Conn) ([]byte, error) {
	if len(files) == 0 {
		return nil, nil
	}
	fds := make([]int, len(files))
	for i, file := range files {
		// File.Fd would make a socket blocking, for the receiver's copy too.
		raw, err := file.SyscallConn()
		if err != nil {
			return nil, err
		}
		if err := raw.Control(func(fd uintptr) { fds[i] = int(fd) }); err != nil {
			return nil, err
		}
	}
	return syscall.UnixRights(fds...), nil
}

// rightsReader reads a connection and keeps the descriptors that come along.
type rightsReader struct {
	conn    *net.UnixConn
	files   []*os.File
	dropped bool
}

func (r *rightsReader) Read(p []byte) (int, error) {
	control := make([]byte, syscall.CmsgSpace(4*maxFiles))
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
			if len(r.files) == maxFiles {
				r.dropped = true
				syscall.Close(fd)
				continue
			}
			r.files = append(r.files, os.NewFile(uintptr(fd), "received file"))
		}
	}
	return n, nil
}
