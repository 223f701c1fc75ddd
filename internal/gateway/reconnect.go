package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"sbx/internal/attach"
	"sbx/internal/hint"
	"sbx/proxy"
)

const (
	redialPause  = 200 * time.Millisecond
	refusedPause = 2 * time.Second // the service prints each refusal
)

// A reconnectingClient attaches a sandbox to `sbx proxy`. It keeps the
// sandbox's listeners, so that it can pass them to the next service if this one dies.
type reconnectingClient struct {
	run     Run
	fakeIPs *os.File
	sockets []attach.Socket
}

// linkShared has the `sbx proxy` at r.Socket serve a sandbox, until Close or the end
// of ctx. If the service dies, the sandbox is refused everything until another
// takes its place. If it is told to stop, the link is lost.
func linkShared(ctx context.Context, r Run) (*Link, error) {
	fakeIPs, err := anonymousFile()
	if err != nil {
		return nil, err
	}
	inner, outer, err := attach.Pair()
	if err != nil {
		fakeIPs.Close()
		return nil, err
	}
	rc := &reconnectingClient{run: r, fakeIPs: fakeIPs}
	first, err := rc.dial(ctx)
	if err != nil {
		fakeIPs.Close()
		inner.Close()
		outer.Close()
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	return newLink(inner, func() error {
		defer fakeIPs.Close()
		defer outer.Close()
		defer rc.closeListeners()
		if err := rc.serve(ctx, outer, first); err != nil {
			return fmt.Errorf("lost `sbx proxy` at %s: %w", r.Socket, err)
		}
		return nil
	}, cancel), nil
}

func (rc *reconnectingClient) serve(ctx context.Context, sandbox *net.UnixConn, c *controlConn) (err error) {
	defer context.AfterFunc(ctx, func() { sandbox.Close() })()
	if rc.sockets, err = attach.ReceiveOffer(sandbox); err == nil {
		err = c.offer(ctx, rc.sockets)
	}
	if !errors.Is(err, io.EOF) {
		_ = attach.Answer(sandbox, err) // it fails only if the sandbox is gone
	}
	if err != nil {
		c.close()
		if ctx.Err() != nil || errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	for {
		// A service that stops closes the listeners, so these copies must be closed too.
		err := c.wait(ctx, rc.run.Secrets, rc.closeListeners)
		if !errors.Is(err, errGone) || rc.sockets == nil || ctx.Err() != nil {
			return err
		}
		rc.run.Warn(hint.With(fmt.Errorf("lost `sbx proxy` at %s: it was killed or it crashed, and the run has no network", rc.run.Socket),
			"start it again with `sbx proxy --socket "+rc.run.Socket+"`, and the run will attach by itself"))
		if c, err = rc.reconnect(ctx); c == nil {
			return err
		}
		rc.run.Notice("attached to `sbx proxy` again")
	}
}

// reconnect waits for a new service and attaches to it, or returns nil at the end
// of ctx. Meanwhile an embedded proxy refuses every request.
func (rc *reconnectingClient) reconnect(ctx context.Context) (*controlConn, error) {
	refuser, err := linkEmbedded(ctx, new(proxy.Server), proxy.Session{Log: refusingLog{rc.run.Socket}, HostPorts: rc.run.HostPorts})
	if err != nil {
		return nil, err
	}
	defer refuser.Close()
	if err := attach.Offer(refuser.Conn, rc.sockets); err != nil {
		return nil, err
	}
	var lastWarning string
	for pause := redialPause; ; {
		select {
		case <-ctx.Done():
			return nil, nil
		case <-time.After(pause):
		}
		c, err := rc.redial(ctx)
		if err == nil {
			return c, nil
		}
		pause = redialPause
		if absent := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT); absent || ctx.Err() != nil {
			continue
		}
		if pause = refusedPause; err.Error() != lastWarning {
			lastWarning = err.Error()
			rc.run.Warn(fmt.Errorf("the run still has no network: %w", err))
		}
	}
}

func (rc *reconnectingClient) redial(ctx context.Context) (*controlConn, error) {
	// While the lists are broken, a new service would not find the rules that the run has.
	if rc.run.Rules != nil {
		if err := rc.run.Rules.Err(); err != nil {
			return nil, err
		}
	}
	c, err := rc.dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.offer(ctx, rc.sockets); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (rc *reconnectingClient) dial(ctx context.Context) (*controlConn, error) {
	control, err := dialService(ctx, rc.run.Socket)
	if err != nil {
		return nil, fmt.Errorf("cannot reach `sbx proxy` at %s: %w", rc.run.Socket, err)
	}
	attachment, err := requestAttach(ctx, control, rc.run.Client, rc.fakeIPs)
	if err != nil {
		control.Close()
		return nil, fmt.Errorf("`sbx proxy` at %s did not take the run: %w", rc.run.Socket, err)
	}
	return &controlConn{control, attachment}, nil
}

func (rc *reconnectingClient) closeListeners() {
	for _, socket := range rc.sockets {
		socket.File.Close()
	}
	rc.sockets = nil
}

// refusingLog makes a proxy refuse every request at once, and say why.
type refusingLog struct{ socket string }

func (l refusingLog) Begin(proxy.Request) (func(proxy.Outcome), error) {
	return nil, fmt.Errorf("`sbx proxy` at %s is not running", l.socket)
}
