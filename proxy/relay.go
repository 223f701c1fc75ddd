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

// A relay joins a transfer's two connections, with a pump for each direction.
type relay struct {
	transfer *transfer
	status   int // for the row
	up, down pump
	running  atomic.Int32 // pumps that have not ended
	unwatch  func() bool
}

// relay sends the client greeting, and carries bytes both ways until both have
// ended or the transfer is cancelled. Then it closes origin, finishes the transfer
// and releases the client. That may be after it has returned, since an idle
// tunnel keeps no goroutine.
func (t *transfer) relay(origin net.Conn, status int, greeting []byte) {
	client := t.client.Conn
	r := &relay{
		transfer: t, status: status,
		up:   pump{src: newSource(client), dst: origin, count: &t.up, session: t.session},
		down: pump{src: newSource(origin), dst: client, count: &t.down, session: t.session},
	}
	r.unwatch = context.AfterFunc(t.ctx, r.closeBoth)
	if len(greeting) > 0 {
		if _, err := client.Write(greeting); err != nil {
			r.finish(err)
			return
		}
	}
	peeked := t.client.peeked
	t.client.peeked = nil
	hosts := r.addFilters()
	r.running.Store(2)
	t.upload.Store(&r.up)

	go r.run(&r.down, nil)
	if hosts != nil {
		var err error
		if peeked, err = hosts.Copy(&r.up, client, peeked); err != nil {
			r.ended(&r.up, r.endOfHTTP(err))
			return
		}
	}
	r.run(&r.up, peeked)
}

// addFilters checks the host names that the client sends inside the tunnel. It
// returns the filter for plain HTTP, if there is one, which must get the first bytes.
func (r *relay) addFilters() *sniff.HostFilter {
	t := r.transfer
	if t.toHostPort() || t.local != nil {
		return nil
	}
	hellos := sniff.NewHelloFilter(t.request.Target.Port(), t.checkServerName)
	r.up.filter = hellos

	var hosts *sniff.HostFilter
	switch {
	case t.request.Kind == KindTCP:
		hosts = sniff.NewHostFilter(hellos, t.checkHost, t.watcher)
	case t.request.Kind == KindConnect && (t.session.rules().HasRequestRules() || len(t.session.Secrets) > 0):
		hosts = sniff.NewHostFilter(hellos, t.checkNotIntercepted, t.watcher)
	default:
		r.down.filter = hellos.Replies()
		return nil
	}
	r.down.filter = hosts.Replies()
	return hosts
}

// endOfHTTP takes a HostFilter's error, and returns nil for the client's close.
// It answers a denied host if nothing has been carried yet. Later on, an answer
// could land in the middle of a response.
func (r *relay) endOfHTTP(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	t := r.transfer
	denied, ok := errors.AsType[*denial](err)
	if ok && denied.where == allowlists.ReasonHostHeader && t.up.Load() == 0 && t.down.Load() == 0 {
		t.session.refusal(denied).send(t.client)
	}
	return err
}

// run runs p until it ends, or is parked until its source has more.
func (r *relay) run(p *pump, peeked []byte) {
	if err := p.run(peeked); !errors.Is(err, errPark) {
		r.ended(p, err)
		return
	}
	p.parked.Store(true)
	if err := r.transfer.session.poller.notify(p.src.raw, func() { r.resume(p) }); err != nil {
		r.resume(p) // the next read tells if the socket is closed
	}
}

// resume runs p again, if it is parked.
func (r *relay) resume(p *pump) {
	if p.parked.Swap(false) {
		go r.run(p, nil)
	}
}

// ended passes the end of one direction on. The second ends the relay.
func (r *relay) ended(p *pump, err error) {
	switch {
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
		r.finish(cmp.Or(r.up.err, r.down.err))
	}
}

func (r *relay) finish(err error) {
	t := r.transfer
	r.unwatch()
	r.closeBoth()
	t.finish(r.status, t.cause(err))
	t.client.release()
}

// closeBoth resets a side whose stream was cut, since a clean close would make it
// look complete. The end of a session cuts only what is still waiting.
func (r *relay) closeBoth() {
	cause := context.Cause(r.transfer.ctx)
	pumps := [...]*pump{&r.up, &r.down}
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
		r.resume(p) // epoll does not report a socket that we close
	}
}
