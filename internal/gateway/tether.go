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

// Events lets a run follow its link through the death of a service. Any may be nil.
type Events struct {
	// Ready says why a new service would not find the rules that the run has.
	// The run stays without one until it returns nil.
	Ready func() error

	Notice func(string)
	Warn   func(error)
}

// A tether stands between a sandbox and `sbx proxy`. It keeps the sandbox's
// listeners, so that it can pass them to the next service if this one dies.
type tether struct {
	Events
	socket   string
	client   Client
	standIns *os.File
	sockets  []attach.Socket
}

// Connect has the `sbx proxy` at socket serve a sandbox, until Close or the end
// of ctx. If the service dies, the sandbox is refused everything until another
// takes its place. If it is told to stop, the link is lost.
func Connect(ctx context.Context, socket string, client Client, events Events) (*Link, error) {
	standIns, err := namelessFile()
	if err != nil {
		return nil, err
	}
	inner, outer, err := attach.Pair()
	if err != nil {
		standIns.Close()
		return nil, err
	}
	t := &tether{Events: events.orSilent(), socket: socket, client: client, standIns: standIns}
	first, err := t.dial(ctx)
	if err != nil {
		standIns.Close()
		inner.Close()
		outer.Close()
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	return newLink(inner, func() error {
		defer standIns.Close()
		defer outer.Close()
		defer t.release()
		if err := t.serve(ctx, outer, first); err != nil {
			return fmt.Errorf("lost `sbx proxy` at %s: %w", socket, err)
		}
		return nil
	}, cancel), nil
}

func (e Events) orSilent() Events {
	if e.Ready == nil {
		e.Ready = func() error { return nil }
	}
	if e.Notice == nil {
		e.Notice = func(string) {}
	}
	if e.Warn == nil {
		e.Warn = func(error) {}
	}
	return e
}

func (t *tether) serve(ctx context.Context, sandbox *net.UnixConn, c *call) (err error) {
	defer context.AfterFunc(ctx, func() { sandbox.Close() })()
	if t.sockets, err = attach.ReceiveOffer(sandbox); err == nil {
		err = c.offer(ctx, t.sockets)
	}
	if !errors.Is(err, io.EOF) {
		_ = attach.Answer(sandbox, err) // one that has gone needs none
	}
	if err != nil {
		c.close()
		if ctx.Err() != nil || errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	for {
		// A service that stops closes its doors, and so must this copy of them.
		err := c.wait(ctx, t.client.Secrets, t.release)
		if !errors.Is(err, errGone) || t.sockets == nil || ctx.Err() != nil {
			return err
		}
		t.Warn(hint.With(fmt.Errorf("lost `sbx proxy` at %s: it was killed or it crashed, and the run has no network", t.socket),
			"start it again with `sbx proxy --socket "+t.socket+"`, and the run will attach by itself"))
		if c, err = t.reconnect(ctx); c == nil {
			return err
		}
		t.Notice("attached to `sbx proxy` again")
	}
}

// reconnect returns a call on which the sandbox is served, or nil at the end of ctx.
func (t *tether) reconnect(ctx context.Context) (*call, error) {
	refuser, err := Embed(ctx, new(proxy.Server), proxy.Session{Log: absentLog{t.socket}, HostPorts: t.client.HostPorts})
	if err != nil {
		return nil, err
	}
	defer refuser.Close()
	if err := attach.Offer(refuser.Conn, t.sockets); err != nil {
		return nil, err
	}
	var told string
	for pause := redialPause; ; {
		select {
		case <-ctx.Done():
			return nil, nil
		case <-time.After(pause):
		}
		c, err := t.redial(ctx)
		if err == nil {
			return c, nil
		}
		pause = redialPause
		if absent := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT); absent || ctx.Err() != nil {
			continue
		}
		if pause = refusedPause; err.Error() != told {
			told = err.Error()
			t.Warn(fmt.Errorf("the run still has no network: %w", err))
		}
	}
}

func (t *tether) redial(ctx context.Context) (*call, error) {
	if err := t.Ready(); err != nil {
		return nil, err
	}
	c, err := t.dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.offer(ctx, t.sockets); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (t *tether) dial(ctx context.Context) (*call, error) {
	control, err := dialService(ctx, t.socket)
	if err != nil {
		return nil, fmt.Errorf("cannot reach `sbx proxy` at %s: %w", t.socket, err)
	}
	attachment, err := introduce(ctx, control, t.client, t.standIns)
	if err != nil {
		control.Close()
		return nil, fmt.Errorf("`sbx proxy` at %s did not take the run: %w", t.socket, err)
	}
	return &call{control, attachment}, nil
}

func (t *tether) release() {
	for _, socket := range t.sockets {
		socket.File.Close()
	}
	t.sockets = nil
}

// absentLog makes a proxy refuse every request at once, and say why.
type absentLog struct{ socket string }

func (l absentLog) Begin(proxy.Request) (func(proxy.Outcome), error) {
	return nil, fmt.Errorf("`sbx proxy` at %s is not running", l.socket)
}
