package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"sbx/allowlists"
	"sbx/proxy/internal/sniff"
)

// drainTimeout bounds the delivery of the last bytes from a side that is gone.
const drainTimeout = 10 * time.Second

// relay is a transfer's two connections, with a pump for each direction.
type relay struct {
	transfer *transfer
	up, back pump
	running  atomic.Int32
	unwatch  func() bool
	done     func(error)
}

// relay carries bytes both ways until both have ended or the transfer is cancelled.
// Then it closes both connections and calls done, which may be after it has
// returned. The client is sent greeting first, if there is one.
func (t *transfer) relay(client *caller, origin net.Conn, greeting []byte, done func(error)) {
	r := &relay{
		transfer: t, done: done,
		up:   pump{src: newSource(client.Conn, bufferSize), dst: origin, count: &t.up, quota: &t.session.quota},
		back: pump{src: newSource(origin, bufferSize), dst: client.Conn, count: &t.down, quota: &t.session.quota},
	}
	r.unwatch = context.AfterFunc(t.ctx, r.closeBoth)
	if len(greeting) > 0 {
		if _, err := client.Write(greeting); err != nil {
			r.end(err)
			return
		}
	}
	early := client.early
	client.early = nil
	runUp := t.inspect(&r.up, &r.back, early)
	r.running.Store(2)
	t.upload.Store(&r.up)
	go func() { r.settle(&r.back, r.back.run(nil)) }()
	r.settle(&r.up, runUp())
}

// settle acts on what a pump's run has returned.
func (r *relay) settle(p *pump, err error) {
	switch {
	case errors.Is(err, errStintOver):
		resume := func() { r.settle(p, p.run(nil)) }
		if !r.transfer.session.idlePoller.park(p, resume) {
			go func() {
				p.src.await()
				resume()
			}()
		}
		return
	case err == nil:
		p.whole.Store(true)
		if r.running.Load() > 1 { // or else closing says as much
			_ = closeWrite(p.dst) // if dst is gone, the other direction finds out
		}
	case p.dstFailed:
		// What dst sent before it went, such as the reason, is still on its way.
		_ = p.src.conn.SetWriteDeadline(time.Now().Add(drainTimeout))
	default:
		r.transfer.cancel(err)
	}
	p.ended.Store(true)
	if p.err = err; r.running.Add(-1) == 0 {
		r.end(cmp.Or(r.up.err, r.back.err))
	}
}

func (r *relay) end(err error) {
	r.unwatch()
	r.closeBoth()
	r.done(r.transfer.cause(err))
}

// closeBoth resets a side whose stream was cut, or it would take a part for the
// whole. The end of a session cuts only what is still waiting.
func (r *relay) closeBoth() {
	cause := context.Cause(r.transfer.ctx)
	pumps := [...]*pump{&r.up, &r.back}
	var cut [len(pumps)]bool
	for i, p := range pumps {
		cut[i] = cause != nil && p.count.Load() > 0 && !p.whole.Load() && (!errors.Is(cause, errSessionEnded) || p.backlogged())
	}
	for i, p := range pumps {
		if cut[i] {
			reset(p.dst)
		}
	}
	for _, p := range pumps {
		p.src.conn.Close()
		r.transfer.session.idlePoller.wake(p)
	}
}

// inspect puts the transfer's checks on its two directions, and returns what runs
// the client's.
func (t *transfer) inspect(up, back *pump, early []byte) (run func() error) {
	run = func() error { return up.run(early) }
	if t.toHostPort() || t.local != nil {
		return run
	}
	hellos := sniff.NewHelloFilter(t.request.Target.Port(), t.checkServerName)
	up.filter, back.filter = hellos, hellos.Replies()
	check := t.checkHost
	switch {
	case t.request.Kind == KindTCP:
	case t.request.Kind == KindConnect && t.session.mayInterceptAny():
		check = t.checkNotIntercepted
	default:
		return run
	}
	hosts := sniff.NewHostFilter(hellos, check, t.watcher)
	back.filter = hosts.Replies()
	return func() error {
		rest, err := hosts.Copy(up, up.src.conn, early)
		if err == nil {
			return up.run(rest)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
		// Later on, an answer could land in the middle of a response.
		denied, ok := errors.AsType[*denial](err)
		if ok && denied.where == allowlists.ReasonHostHeader && t.up.Load() == 0 && t.down.Load() == 0 {
			t.session.refusal(denied).send(up.src.conn)
		}
		return err
	}
}

// closeWrite passes on the end of a direction, as well as conn is able to.
func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}
