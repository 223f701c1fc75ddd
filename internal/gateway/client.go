package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/proxy"
)

// patience bounds each wait for the other side of a control connection, which
// may be a suspended process.
const patience = 30 * time.Second

// A Client is a run, as it introduces itself to `sbx proxy`.
type Client struct {
	Run        audit.RunID
	Log        string // the path of the run's database
	Source     allowlists.Source
	Mode       config.Mode // with config.Off, only HostPorts can be reached
	AskTimeout time.Duration
	HostPorts  []uint16
	Authority  *proxy.Authority // without one, hosts that need interception are refused
	Secrets    []proxy.Secret
}

var (
	errGone   = hint.With(errors.New("it closed the connection"), "see its output for the cause, and start it again")
	errSilent = hint.With(errors.New("it gave no answer in time"), "resume or restart it")
)

// A call is a run's connection to one service that has accepted it.
type call struct{ control, attachment *net.UnixConn }

func (c *call) close() {
	c.attachment.Close()
	c.control.Close()
}

func (c *call) offer(ctx context.Context, sockets []attach.Socket) error {
	return patiently(ctx, c.attachment, func() error { return attach.Offer(c.attachment, sockets) })
}

// wait keeps the service's secrets up to date until it has finished, which the
// end of ctx tells it to. It calls draining if the service begins to stop.
func (c *call) wait(ctx context.Context, secrets []proxy.Secret, draining func()) error {
	hangUp := func() {
		// Both fail only if the connection is already over.
		_ = c.control.CloseWrite()
		_ = c.control.SetReadDeadline(time.Now().Add(patience))
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	defer c.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, hangUp)()
	sending.Go(func() {
		if sendChanges(ctx, c.control, secrets) != nil {
			hangUp() // or the service would go on with an old value
		}
	})
	err := readResult(c.control, secrets)
	if errors.Is(err, errDraining) {
		draining()
		err = readResult(c.control, secrets)
	}
	return err
}

// patiently calls talk, and closes conn if that outlasts ctx or patience.
func patiently(ctx context.Context, conn *net.UnixConn, talk func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errSilent)
	defer cancel()
	finished := context.AfterFunc(ctx, func() { conn.Close() })
	err := talk()
	if !finished() {
		return context.Cause(ctx)
	}
	return err
}

func dialService(ctx context.Context, socket string) (*net.UnixConn, error) {
	path, err := socketPath(socket)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialUnix(ctx, "unix", nil, &net.UnixAddr{Net: "unix", Name: path})
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return nil, hint.With(errno, "start it with `sbx proxy --socket "+path+"`, or leave --proxy out")
	} else if err != nil {
		return nil, err
	}
	if err := checkPeer(conn); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// introduce sends the hello with one end of a new attachment, and returns the
// other end once the service has accepted it.
func introduce(ctx context.Context, control *net.UnixConn, client Client, standIns *os.File) (*net.UnixConn, error) {
	inner, outer, err := attach.Pair()
	if err != nil {
		return nil, err
	}
	defer outer.Close()
	err = patiently(ctx, control, func() error {
		// A service that hangs up on the hello has said why first.
		if err := writeHello(control, client, outer, standIns); err != nil && !isHangUp(err) {
			return err
		}
		return readResult(control, nil)
	})
	if err != nil {
		inner.Close()
		return nil, err
	}
	return inner, nil
}

// readResult returns what the service reports, or that it went without a word.
// On the way, it passes on the refusals of secrets.
func readResult(control *net.UnixConn, secrets []proxy.Secret) error {
	for {
		var r result
		switch err := readMessage(control, &r); {
		case isHangUp(err):
			return errGone
		case errors.Is(err, os.ErrDeadlineExceeded):
			return errSilent
		case err != nil:
			return err
		case r.Refused == "":
			return r.err()
		}
		for _, s := range secrets {
			if s.Name == r.Refused && s.Refused != nil {
				s.Refused()
			}
		}
	}
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}
