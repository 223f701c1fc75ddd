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

// A tether stands between a sandbox and `sbx proxy`. It keeps the sandbox's
// listeners, so that it can pass them to the next service if this one dies.
type tether struct {
	run      Run
	standIns *os.File
	sockets  []attach.Socket
}

// linkShared has the `sbx proxy` at r.Socket serve a sandbox, until Close or the end
// of ctx. If the service dies, the sandbox is refused everything until another
// takes its place. If it is told to stop, the link is lost.
func linkShared(ctx context.Context, r Run) (*Link, error) {
	standIns, err := namelessFile()
	if err != nil {
		return nil, err
	}
	inner, outer, err := attach.Pair()
	if err != nil {
		standIns.Close()
		return nil, err
	}
	t := &tether{run: r, standIns: standIns}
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
			return fmt.Errorf("lost `sbx proxy` at %s: %w", r.Socket, err)
		}
		return nil
	}, cancel), nil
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
		err := c.wait(ctx, t.run.Secrets, t.release)
		if !errors.Is(err, errGone) || t.sockets == nil || ctx.Err() != nil {
			return err
		}
		t.run.Warn(hint.With(fmt.Errorf("lost `sbx proxy` at %s: it was killed or it crashed, and the run has no network", t.run.Socket),
			"start it again with `sbx proxy --socket "+t.run.Socket+"`, and the run will attach by itself"))
		if c, err = t.reconnect(ctx); c == nil {
			return err
		}
		t.run.Notice("attached to `sbx proxy` again")
	}
}

// reconnect returns a call on which the sandbox is served, or nil at the end of ctx.
func (t *tether) reconnect(ctx context.Context) (*call, error) {
	refuser, err := linkEmbedded(ctx, new(proxy.Server), proxy.Session{Log: absentLog{t.run.Socket}, HostPorts: t.run.HostPorts})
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
			t.run.Warn(fmt.Errorf("the run still has no network: %w", err))
		}
	}
}

func (t *tether) redial(ctx context.Context) (*call, error) {
	// While the lists are broken, a new service would not find the rules that the run has.
	if t.run.Rules != nil {
		if err := t.run.Rules.Err(); err != nil {
			return nil, err
		}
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
	control, err := dialService(ctx, t.run.Socket)
	if err != nil {
		return nil, fmt.Errorf("cannot reach `sbx proxy` at %s: %w", t.run.Socket, err)
	}
	attachment, err := introduce(ctx, control, t.run.Client, t.standIns)
	if err != nil {
		control.Close()
		return nil, fmt.Errorf("`sbx proxy` at %s did not take the run: %w", t.run.Socket, err)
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
