package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// noise returns n bytes that differ all along, and do not begin like TLS.
func noise(n int) string {
	b := make([]byte, n)
	must(rand.NewChaCha8([32]byte{}).Read(b[1:]))
	return string(b)
}

// wrapped hides a socket, as a TLS layer or a parent proxy's dialer would.
type wrapped struct{ *net.TCPConn }

func TestTunnelCarriesBulkAndHalfClose(t *testing.T) {
	for name, wrap := range map[string]func(net.Conn) net.Conn{
		"socket":  func(c net.Conn) net.Conn { return c },
		"wrapped": func(c net.Conn) net.Conn { return wrapped{c.(*net.TCPConn)} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "a.test", func(r *rig) {
				r.server.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
					return wrap(must(r.dial(ctx, addr))), nil
				}
			})
			sent := noise(8 << 20)
			r.origin(publicIP, func(p *peer) {
				if got, _ := io.ReadAll(p); string(got) == sent {
					p.say(sent[:1<<20])
				}
			})
			client := r.tunnel("a.test:443")
			client.say(sent)
			client.halfClose()
			if got := client.rest(); got != sent[:1<<20] {
				t.Errorf("got %d bytes back", len(got))
			}
			row := r.wantRow(0, "a.test:443 allowed listed 200", "")
			if row.Kind != KindConnect || row.BytesUp != 8<<20 || row.BytesDown != 1<<20 || row.Address != publicIP || row.Duration <= 0 {
				t.Errorf("the row is %+v", row)
			}
		})
	}
}

func TestEarlyBytesAndEarlyHalfClose(t *testing.T) {
	closed := make(chan struct{})
	r := newRig(t, "a.test", func(r *rig) {
		r.server.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			<-closed
			return r.resolve(ctx, host)
		}
	})
	r.origin(publicIP, echo)
	early := noise(10_000) // some in net/http's buffer, some still in the socket
	client := r.send(connect("a.test:443") + early)
	client.halfClose()
	close(closed)
	if got := client.rest(); got != established+early {
		t.Errorf("got %d bytes: %.60q", len(got), got)
	}
}

func TestOriginSpeaksFirstAndHalfCloses(t *testing.T) {
	r := newRig(t, "a.test:22")
	accept := r.manual(publicIP)
	client, origin := r.tunnel("a.test:22"), accept()
	origin.say("SSH-2.0-origin\r\n")
	origin.halfClose()
	if got := client.rest(); got != "SSH-2.0-origin\r\n" {
		t.Errorf("got %q", got)
	}
	client.say("S")
	origin.expect("S")
}

func TestResetEndsTheTunnel(t *testing.T) {
	r := newRig(t, "a.test")
	accept := r.manual(publicIP)
	client, origin := r.tunnel("a.test:443"), accept()
	must(0, origin.Conn.(*net.TCPConn).SetLinger(0))
	origin.Close()
	client.rest()
	r.wantRow(0, "a.test:443 allowed listed 200", "reset")
}

func TestACutStreamDoesNotLookWhole(t *testing.T) {
	for name, c := range map[string]struct {
		cut  func(r *rig, sender *peer)
		want error
	}{
		"closed":    {func(_ *rig, sender *peer) { sender.Close() }, nil},
		"reset":     {func(_ *rig, sender *peer) { reset(sender.Conn) }, syscall.ECONNRESET},
		"rule gone": {func(r *rig, _ *peer) { r.setRules("b.test") }, syscall.ECONNRESET},
	} {
		for _, upload := range []bool{false, true} {
			r := newRig(t, "a.test")
			accept := r.manual(publicIP)
			receiver, sender := r.tunnel("a.test:443"), accept()
			if upload {
				receiver, sender = sender, receiver
			}
			sender.say("half")
			receiver.expect("half")
			eventually(t, "both directions are parked", parked)
			c.cut(r, sender)
			if _, err := io.ReadAll(receiver); !errors.Is(err, c.want) {
				t.Errorf("%s, upload %t: the stream ended with %v, want %v", name, upload, err, c.want)
			}
			receiver.Close()
		}
	}
}

func TestIdleTunnelsHoldNoBufferOrPipe(t *testing.T) {
	const tunnels = 50
	r := newRig(t, "a.test")
	accept, bulk := r.manual(publicIP), noise(256<<10)
	heapBefore := heapInUse()
	socketsBefore, pipesBefore := descriptors()
	for range tunnels {
		client, origin := r.tunnel("a.test:443"), accept()
		go client.say(bulk)
		origin.expect(bulk)
		go origin.say(bulk)
		client.expect(bulk)
	}
	eventually(t, "each holds two descriptors and little memory", func() bool {
		const testsOwn = 2 * 4096 // the peers' buffers
		each := (heapInUse()-heapBefore)/tunnels - testsOwn
		sockets, pipes := descriptors()
		return each < 8<<10 && sockets-socketsBefore == (2+2)*tunnels && pipes <= pipesBefore
	})
}

// parked reports whether no pump is running.
func parked() bool {
	stacks := make([]byte, 1<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	return !bytes.Contains(stacks, []byte("(*pump).run("))
}

func TestParkedTunnelClosesWithItsRule(t *testing.T) {
	r := newRig(t, "a.test")
	accept := r.manual(publicIP)
	client, origin := r.tunnel("a.test:443"), accept()
	client.say("hello")
	origin.expect("hello")
	eventually(t, "both directions are parked", parked)
	r.setRules("b.test")
	r.wantRow(0, "a.test:443 allowed listed 200", "closed because")
}

func TestParkedTunnelWakes(t *testing.T) {
	r := newRig(t, "a.test")
	accept := r.manual(publicIP)
	client, origin := r.tunnel("a.test:443"), accept()
	for _, ends := range [][2]*peer{{client, origin}, {origin, client}} {
		eventually(t, "both directions are parked", parked)
		ends[0].say("wake up")
		ends[1].expect("wake up")
	}
	eventually(t, "both directions are parked", parked)
	reset(origin.Conn)
	client.rest()
	r.wantRow(0, "a.test:443 allowed listed 200", "reset")
}

func TestConnectInPiecesOrAfterARequest(t *testing.T) {
	r := newRig(t, "a.test")
	r.origin(publicIP, func(p *peer) {
		if first, _ := p.in.Peek(1); string(first) == "G" {
			p.request()
			p.say("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
		} else {
			echo(p)
		}
	})
	early := noise(10_000)
	long := r.send("CONNECT a.test:443 HTTP/1.1\r\nPad: " + strings.Repeat("x", 4096) + "\r\n\r\n" + early)
	long.expect(established + early)

	second := r.send(get("a.test") + connect("a.test:443") + early)
	second.wantReply(http.StatusNoContent, "")
	second.expect(established + early)
}
