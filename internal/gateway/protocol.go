package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"sbx/internal/attach"
	"sbx/internal/hint"
)

// On a control connection the run sends an attachRequest with two descriptors: a
// socket on which it will offer the sandbox's listeners (the attachment), and a
// fakeIPFile. The service sends one result to accept or refuse it, one if it
// begins to stop, and one when the last row is committed. Then it closes the
// connection. In between, the run sends the values of its secrets whenever they
// change.
//
// Each message is JSON, in the framing of package attach.
type message interface {
	attachRequest | result | secretValues
}

// A result is an error on its way to the run. The zero value is success.
type result struct {
	Error, Hint string
	Draining    bool   // another result follows
	Refused     string // names a secret that Renews; another result follows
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

func writeResult(control *net.UnixConn, outcome error) error {
	var r result
	if outcome != nil {
		r = result{Error: outcome.Error(), Hint: hint.Of(outcome)}
	}
	return writeMessage(control, r)
}

func writeMessage[M message](control *net.UnixConn, m M, files ...syscall.Conn) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return explainFraming(attach.Send(control, body, files...))
}

// readMessage reads a message that needs no descriptors.
func readMessage[M message](control *net.UnixConn, m *M) error {
	body, files, err := attach.Receive(control)
	if err != nil {
		return explainFraming(err)
	}
	attach.CloseAll(files)
	return decode(body, m)
}

// decode refuses a field that this release does not know, which may be a restriction.
func decode[M message](body []byte, m *M) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	return decoder.Decode(m)
}

const useOneRelease = "restart `sbx proxy` with the release of sbx that starts the run"

// explainFraming adds the next step to an error of package attach.
func explainFraming(err error) error {
	switch {
	case errors.Is(err, attach.ErrNotSbx):
		return hint.With(errors.New("the other side does not speak the protocol of `sbx proxy`"),
			"the socket is for `sbx run --proxy` alone; other clients use --listen")
	case errors.As(err, new(attach.VersionError)):
		return hint.With(err, useOneRelease)
	case errors.As(err, new(attach.SizeError)):
		return hint.With(err, "move rules from flags and the profile to a list")
	}
	return err
}

func writeAttachRequest(control *net.UnixConn, client Client, attachment *net.UnixConn, fakeIPs *os.File) error {
	req, err := newAttachRequest(client)
	if err != nil {
		return err
	}
	return writeMessage(control, req, attachment, fakeIPs)
}

// readAttachRequest returns io.EOF if the other side only checked that the
// socket is in use. The caller must close the attachment and the fakeIPFile.
func readAttachRequest(control *net.UnixConn) (attachedRun, *net.UnixConn, error) {
	body, files, err := attach.Receive(control)
	if err != nil {
		return attachedRun{}, nil, explainFraming(err)
	}
	defer func() { attach.CloseAll(files) }()
	var req attachRequest
	if err := decode(body, &req); err != nil {
		return attachedRun{}, nil, err
	}
	client, err := req.attachedRun()
	if err != nil {
		return attachedRun{}, nil, err
	}
	if len(files) != 2 {
		return attachedRun{}, nil, fmt.Errorf("the hello came with %d descriptors in place of two", len(files))
	}
	conn, err := net.FileConn(files[0])
	if err != nil {
		return attachedRun{}, nil, err
	}
	attachment, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return attachedRun{}, nil, errors.New("the hello's descriptor is not a Unix socket")
	}
	client.fakeIPs.file, files = files[1], files[:1]
	return client, attachment, nil
}
