package gateway

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// On a control connection the run sends a hello, with the proxy's end of an
// attachment and a standInFile riding on its first byte. The service sends one
// result to accept or refuse it, one if it begins to stop, and one when the last
// row is committed. Then it hangs up. In between, the run sends the values of
// its secrets whenever they change.
//
// A message is the magic, a byte of version, a big-endian 32-bit length and JSON.
const (
	magic      = "sbxp"
	version    = 2
	headerSize = len(magic) + 5
	maxBody    = 1 << 20
)

type message interface{ hello | result | secretValues }

// A result is an error on its way to the run. The zero value is success.
type result struct {
	Error, Hint string
	Draining    bool   `json:",omitempty"` // another result follows
	Refused     string `json:",omitempty"` // names a secret that Renews; another result follows
}

var errDraining = errors.New("it is stopping")

func (r result) err() error {
	if r.Draining {
		return errDraining
	}
	if r.Error == "" {
		return nil
	}
	return hint.With(errors.New(r.Error), r.Hint)
}

func writeResult(w io.Writer, outcome error) error {
	var r result
	if outcome != nil {
		r = result{Error: outcome.Error(), Hint: hint.Of(outcome)}
	}
	return writeMessage(w, r)
}

func writeMessage[M message](w io.Writer, m M) error {
	b, err := encode(m)
	if err == nil {
		_, err = w.Write(b)
	}
	return err
}

func encode[M message](m M) ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	if len(body) > maxBody {
		return nil, tooLarge(int64(len(body)))
	}
	header := binary.BigEndian.AppendUint32(append([]byte(magic), version), uint32(len(body)))
	return append(header, body...), nil
}

func tooLarge(size int64) error {
	return hint.With(fmt.Errorf("a message of %s is over the limit of %s", units.Bytes(size), units.Bytes(maxBody)),
		"move rules from flags and the profile to a list")
}

// readMessage reads one message and nothing after it.
func readMessage[M message](r io.Reader, m *M) error {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	theirs, size := header[len(magic)], binary.BigEndian.Uint32(header[len(magic)+1:])
	switch {
	case string(header[:len(magic)]) != magic:
		return hint.With(errors.New("the other side does not speak the protocol of `sbx proxy`"),
			"the socket is for `sbx run --proxy` alone; other clients use --listen")
	case theirs != version:
		return hint.With(fmt.Errorf("one side speaks protocol version %d, and the other %d", theirs, version),
			"restart `sbx proxy` with the release of sbx that starts the run")
	case size > maxBody:
		return tooLarge(int64(size))
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	// A field that this release does not know may be a restriction.
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	return decoder.Decode(m)
}

func writeHello(control *net.UnixConn, client Client, attachment *net.UnixConn, standIns *os.File) error {
	h, err := newHello(client)
	if err != nil {
		return err
	}
	b, err := encode(h)
	if err != nil {
		return err
	}
	raw, err := attachment.SyscallConn()
	if err != nil {
		return err
	}
	var n int
	controlErr := raw.Control(func(fd uintptr) {
		n, _, err = control.WriteMsgUnix(b, syscall.UnixRights(int(fd), int(standIns.Fd())), nil)
	})
	if err = errors.Join(controlErr, err); err == nil && n < len(b) {
		_, err = control.Write(b[n:])
	}
	return err
}

// readHello returns io.EOF if the other side only came to see who is there.
// The attachment and the caller's standInFile are then to be closed.
func readHello(control *net.UnixConn) (caller, *net.UnixConn, error) {
	first, rights := make([]byte, 1), make([]byte, syscall.CmsgSpace(2*4))
	n, rightsSize, _, _, err := control.ReadMsgUnix(first, rights) // marks descriptors close-on-exec
	if err != nil {
		return caller{}, nil, err
	}
	files := parseRights(rights[:rightsSize])
	defer func() {
		for _, file := range files {
			file.Close()
		}
	}()
	var h hello
	if err := readMessage(io.MultiReader(bytes.NewReader(first[:n]), control), &h); err != nil {
		return caller{}, nil, err
	}
	client, err := h.caller()
	if err != nil {
		return caller{}, nil, err
	}
	if len(files) != 2 {
		return caller{}, nil, fmt.Errorf("the hello came with %d descriptors in place of two", len(files))
	}
	conn, err := net.FileConn(files[0])
	if err != nil {
		return caller{}, nil, err
	}
	attachment, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return caller{}, nil, errors.New("the hello's descriptor is not a Unix socket")
	}
	client.standIns.file, files = files[1], files[:1]
	return client, attachment, nil
}

func parseRights(b []byte) (files []*os.File) {
	messages, _ := syscall.ParseSocketControlMessage(b) // the kernel wrote it
	for _, m := range messages {
		fds, _ := syscall.ParseUnixRights(&m) // other kinds carry no descriptor
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "attachment"))
		}
	}
	return files
}
