package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"testing"
	"time"
)

type discardLog struct{}

func (discardLog) Begin(Request) (func(Outcome), error) { return func(Outcome) {}, nil }

// newBenchRig serves with no log, for about 16 parallel clients.
func newBenchRig(b *testing.B) *rig {
	r := newRig(b, "a.test", func(r *rig) {
		r.server.Dial = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
			r.mu.Lock()
			origin := r.origins[publicIP]
			r.mu.Unlock()
			return new(Server).dialAddress(ctx, origin)
		}
	})
	r.serve(Session{Rules: r.rules.Load, Log: discardLog{}})
	b.SetParallelism(max(1, 16/runtime.GOMAXPROCS(0)))
	b.ReportAllocs()
	return r
}

func BenchmarkTunnel(b *testing.B) {
	r := newBenchRig(b)
	r.origin(publicIP, func(p *peer) { must(io.CopyN(p, p, 4)) })
	b.RunParallel(func(pb *testing.PB) {
		buf := make([]byte, len(established))
		for pb.Next() {
			conn := must(net.Dial("tcp", r.addr))
			must(io.WriteString(conn, connect("a.test:443")))
			must(io.ReadFull(conn, buf))
			must(io.WriteString(conn, "ping"))
			must(io.ReadFull(conn, buf[:4]))
			conn.Close()
		}
	})
}

func BenchmarkPlainRequest(b *testing.B) {
	r := newBenchRig(b)
	r.web(publicIP, greet)
	b.RunParallel(func(pb *testing.PB) {
		client := newPeer(b, must(net.Dial("tcp", r.addr)))
		defer client.Close()
		must(0, client.SetDeadline(time.Time{}))
		for pb.Next() {
			client.say(get("a.test"))
			must(io.Copy(io.Discard, client.wantReply(http.StatusOK, "").Body))
		}
	})
}

func BenchmarkDownload(b *testing.B) {
	r := newBenchRig(b)
	r.origin(publicIP, func(p *peer) {
		chunk := make([]byte, 1<<20)
		for err := p.SetDeadline(time.Time{}); err == nil; {
			_, err = p.Write(chunk)
		}
	})
	client, buf := r.tunnel("a.test:443"), make([]byte, 1<<20)
	must(0, client.SetDeadline(time.Time{}))
	b.SetBytes(int64(len(buf)))
	for b.Loop() {
		must(io.ReadFull(client, buf))
	}
}
