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

	"sbx/internal/attach"
	"sbx/internal/hint"
	"sbx/proxy"
)

// controlTimeout bounds each wait for the other side of a control connection, which
// may be a suspended process.
const controlTimeout = 30 * time.Second

var (
	errGone     = hint.With(errors.New("it closed the connection"), "see its output for the cause, and start it again")
	errNoAnswer = hint.With(errors.New("it gave no answer in time"), "resume or restart it")
)

// A controlConn is a run's connection to a service that has accepted it. Messages
// travel on control, and the sandbox's listeners on attachment.
type controlConn struct{ control, attachment *net.UnixConn }

func (c *controlConn) close() {
	c.attachment.Close()
	c.control.Close()
}

func (c *controlConn) offer(ctx context.Context, sockets []attach.Socket) error {
	return withTimeout(ctx, c.attachment, func() error { return attach.Offer(c.attachment, sockets) })
}

// wait returns when the service has finished with the run, which the end of ctx
// asks it to do. Meanwhile it keeps the service's secrets up to date, and calls
// draining if the service begins to stop.
func (c *controlConn) wait(ctx context.Context, secrets []proxy.Secret, draining func()) error {
	finish := func() {
		// Both fail only if the connection is already over.
		_ = c.control.CloseWrite()
		_ = c.control.SetReadDeadline(time.Now().Add(controlTimeout))
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	defer c.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, finish)()
	sending.Go(func() {
		if sendChanges(ctx, c.control, secrets) != nil {
			finish() // or the service would go on with an old value
		}
	})
	err := readResult(c.control, secrets)
	if errors.Is(err, errDraining) {
		draining()
		err = readResult(c.control, secrets)
	}
	return err
}

// withTimeout calls exchange, and closes conn if that outlasts ctx or controlTimeout.
func withTimeout(ctx context.Context, conn *net.UnixConn, exchange func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, controlTimeout, errNoAnswer)
	defer cancel()
	finished := context.AfterFunc(ctx, func() { conn.Close() })
	err := exchange()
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
	if err := attach.CheckPeer(conn); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// requestAttach sends the request with one end of a new attachment, and returns the
// other end once the service has accepted it.
func requestAttach(ctx context.Context, control *net.UnixConn, client Client, fakeIPs *os.File) (*net.UnixConn, error) {
	inner, outer, err := attach.Pair()
	if err != nil {
		return nil, err
	}
	defer outer.Close()
	err = withTimeout(ctx, control, func() error {
		// A service that closes the connection early has sent the reason first.
		if err := writeAttachRequest(control, client, outer, fakeIPs); err != nil && !isDisconnect(err) {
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

// readResult returns what the service reports, or errGone if it reports nothing.
// Meanwhile it passes on each notice that an origin has refused a secret.
func readResult(control *net.UnixConn, secrets []proxy.Secret) error {
	for {
		var r result
		switch err := readMessage(control, &r); {
		case isDisconnect(err):
			return errGone
		case errors.Is(err, os.ErrDeadlineExceeded):
			return errNoAnswer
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

func isDisconnect(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}
