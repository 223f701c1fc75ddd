package proxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sbx/allowlists"
	"sbx/internal/rules/advice"
)

// testTimeout bounds every wait in the tests.
const testTimeout = 10 * time.Second

// These are only keys into a rig's table of loopback origins.
var (
	publicIP  = netip.MustParseAddr("203.0.113.1")
	otherIP   = netip.MustParseAddr("203.0.113.2")
	publicIP6 = netip.MustParseAddr("2001:db8::1")
	ownIP     = netip.MustParseAddr("203.0.113.99")
	privateIP = netip.MustParseAddr("10.0.0.1")
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func await[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(testTimeout):
		t.Fatal("gave up waiting on a channel")
		panic("unreachable")
	}
}

// descriptors counts the open sockets and pipes.
func descriptors() (sockets, pipes int) {
	for fd := range 1024 {
		var stat syscall.Stat_t
		if syscall.Fstat(fd, &stat) != nil {
			continue
		}
		switch stat.Mode & syscall.S_IFMT {
		case syscall.S_IFSOCK:
			sockets++
		case syscall.S_IFIFO:
			pipes++
		}
	}
	return sockets, pipes
}

// leakChecked holds the tests that already have a check. A later one would take
// the work of a rig that is still running for a leak.
var leakChecked = map[testing.TB]bool{}

// checkLeaks fails a test that leaves a goroutine or a socket behind. It does
// not collect garbage, which would close a forgotten socket.
func checkLeaks(t testing.TB) {
	if leakChecked[t] {
		return
	}
	leakChecked[t] = true
	t.Cleanup(func() { delete(leakChecked, t) })
	running := goleak.IgnoreCurrent()
	before, _ := descriptors()
	t.Cleanup(func() {
		eventually(t, "every socket is closed", func() bool { now, _ := descriptors(); return now <= before })
		err := goleak.Find(running)
		for deadline := time.Now().Add(testTimeout); err != nil && time.Now().Before(deadline); {
			err = goleak.Find(running)
		}
		if err != nil {
			t.Error(err)
		}
	})
}

type row struct {
	Request
	Outcome
	soFar    Outcome // the latest with Open
	finished int
}

// rig is a proxy whose dialer can reach only the test's loopback origins.
type rig struct {
	t      testing.TB
	server *Server
	addr   string
	config func(*Session) // adjusts the session
	stop   func()         // ends the session and waits for Serve

	rules atomic.Pointer[allowlists.Set]
	skew  atomic.Int64 // added to the clock

	mu      sync.Mutex
	answers map[string][]netip.Addr // any other name is publicIP
	origins map[netip.Addr]netip.AddrPort
	events  []string
	rows    []*row
	logErr  error
}

// newRig allows the given rules. adjust changes the server before it is used.
func newRig(t testing.TB, rules string, adjust ...func(*rig)) *rig {
	checkLeaks(t)
	r := &rig{t: t, answers: map[string][]netip.Addr{}, origins: map[netip.Addr]netip.AddrPort{}}
	r.server = &Server{
		Resolve:      r.resolve,
		Dial:         r.dial,
		OwnAddresses: func() ([]netip.Addr, error) { return []netip.Addr{ownIP}, nil },
		Now:          func() time.Time { return time.Now().Add(time.Duration(r.skew.Load())) },
	}
	r.setRules(rules)
	for _, f := range adjust {
		f(r)
	}
	r.serve(r.session())
	return r
}

func (r *rig) session() Session {
	session := Session{Rules: r.rules.Load, Log: r, Advise: r.adviseFor("")}
	if r.config != nil {
		r.config(&session)
	}
	return session
}

func (r *rig) adviseFor(list string) func(allowlists.Query, allowlists.Reason) []string {
	return func(q allowlists.Query, why allowlists.Reason) []string {
		return advice.Explain(r.rules.Load(), q, why, advice.NamedList(cmp.Or(list, allowlists.DefaultList), false)).Lines()
	}
}

// serve starts a session, and points the rig's clients at it.
func (r *rig) serve(session Session) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- r.server.Serve(ctx, listener, session) }()
	r.addr = listener.Addr().String()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := await(r.t, served); err != nil {
			r.t.Errorf("Serve = %v", err)
		}
	})
	r.t.Cleanup(r.stop)
}

// parseRules reads rules such as "a.test !b.test c.test,private,1h".
func parseRules(text string) *allowlists.Set {
	var rules []allowlists.Rule
	for field := range strings.FieldsSeq(text) {
		field, deny := strings.CutPrefix(field, "!")
		parts := strings.Split(field, ",")
		rule := allowlists.Rule{Pattern: must(allowlists.ParsePattern(parts[0])), Deny: deny, Private: slices.Contains(parts, "private")}
		if slices.Contains(parts, "1h") {
			rule.Expires = time.Now().Add(time.Hour)
		}
		rules = append(rules, rule)
	}
	return allowlists.NewSet(rules)
}

func (r *rig) setRules(text string) { r.rules.Store(parseRules(text)) }
func (r *rig) skip(d time.Duration) { r.skew.Add(int64(d)) }

// setAnswer sets the addresses of a.test.
func (r *rig) setAnswer(ips ...netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answers["a.test"] = ips
}

func (r *rig) resolve(_ context.Context, host string) ([]netip.Addr, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, "resolve "+host)
	if ips, ok := r.answers[host]; ok {
		return ips, nil
	}
	return []netip.Addr{publicIP}, nil
}

func (r *rig) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	r.mu.Lock()
	r.events = append(r.events, "dial "+addr.String())
	origin := r.origins[addr.Addr()]
	r.mu.Unlock()
	if !origin.Addr().IsLoopback() {
		return nil, os.NewSyscallError("connect", syscall.ECONNREFUSED)
	}
	return new(Server).dialAddress(ctx, origin)
}

func (r *rig) Begin(req Request) (func(Outcome), error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.logErr != nil {
		return nil, r.logErr
	}
	added := &row{Request: req}
	r.rows, r.events = append(r.rows, added), append(r.events, "begin "+req.Target.String())
	return func(outcome Outcome) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if outcome.Open {
			if added.soFar = outcome; added.finished > 0 {
				r.t.Errorf("the row for %s had progress after its end", req.Target)
			}
			return
		}
		added.Outcome = outcome
		if added.finished++; added.finished > 1 {
			r.t.Errorf("the row for %s was finished twice", req.Target)
		}
	}, nil
}

// row waits for the i'th row to be finished.
func (r *rig) row(i int) (found row) {
	r.t.Helper()
	eventually(r.t, fmt.Sprintf("row %d is finished", i), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if i < len(r.rows) {
			found = *r.rows[i]
		}
		return found.finished > 0
	})
	return found
}

// wantRow checks "target verdict reason status" and a part of the error's text.
func (r *rig) wantRow(i int, want, wantErr string) row {
	r.t.Helper()
	found := r.row(i)
	final := found.Outcome.Decision
	if got := fmt.Sprint(found.Target, " ", final.Verdict, " ", final.Reason, " ", found.Status); got != want {
		r.t.Errorf("row %d is %q (error %v), want %q", i, got, found.Err, want)
	}
	if (found.Err == nil) != (wantErr == "") || !strings.Contains(fmt.Sprint(found.Err), wantErr) {
		r.t.Errorf("row %d has the error %v, want %q", i, found.Err, wantErr)
	}
	return found
}

func (r *rig) history() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.events, ", ")
}

func (r *rig) wantHistory(want string) {
	r.t.Helper()
	if got := r.history(); got != want {
		r.t.Errorf("the proxy did %q, want %q", got, want)
	}
}

func (r *rig) route(ip netip.Addr, listener net.Listener) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.origins[ip] = listener.Addr().(*net.TCPAddr).AddrPort()
}

// origin serves each connection to ip with handle, and then closes it.
func (r *rig) origin(ip netip.Addr, handle func(*peer)) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r.t.Cleanup(func() { listener.Close() })
	r.route(ip, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(newPeer(r.t, conn))
			}()
		}
	}()
}

// manual returns a function that yields the origin's end of the next connection.
func (r *rig) manual(ip netip.Addr) (accept func() *peer) {
	listener := must(net.Listen("tcp", "127.0.0.1:0")).(*net.TCPListener)
	r.t.Cleanup(func() { listener.Close() })
	r.route(ip, listener)
	return func() *peer {
		must(0, listener.SetDeadline(time.Now().Add(testTimeout)))
		conn := must(listener.Accept())
		r.t.Cleanup(func() { conn.Close() })
		return newPeer(r.t, conn)
	}
}

func (r *rig) web(ip netip.Addr, handler http.HandlerFunc) {
	server := httptest.NewServer(handler)
	r.t.Cleanup(server.Close)
	r.route(ip, server.Listener)
}

func greet(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func echo(p *peer) { _, _ = io.Copy(struct{ io.Writer }{p}, struct{ io.Reader }{p}) }

// send opens a connection to the proxy and writes raw to it.
func (r *rig) send(raw string) *peer {
	conn := must(net.Dial("tcp", r.addr))
	r.t.Cleanup(func() { conn.Close() })
	p := newPeer(r.t, conn)
	p.say(raw)
	return p
}

func connect(target string) string { return "CONNECT " + target + " HTTP/1.1\r\nHost: x\r\n\r\n" }
func get(target string) string     { return "GET http://" + target + " HTTP/1.1\r\nHost: x\r\n\r\n" }

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

func (r *rig) tunnel(target string) *peer {
	r.t.Helper()
	p := r.send(connect(target))
	p.expect(established)
	return p
}

// bothKinds runs a test with a CONNECT and with a plain request.
func bothKinds(t *testing.T, test func(t *testing.T, request func(target string) string)) {
	t.Run("connect", func(t *testing.T) { test(t, connect) })
	t.Run("http", func(t *testing.T) { test(t, get) })
}

// peer is a client's or an origin's end of a connection.
type peer struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func newPeer(t testing.TB, conn net.Conn) *peer {
	must(0, conn.SetDeadline(time.Now().Add(testTimeout)))
	return &peer{conn, t, bufio.NewReader(conn)}
}

func (p *peer) Read(b []byte) (int, error) { return p.in.Read(b) }

// halfClose ignores errors, as say does.
func (p *peer) halfClose() { _ = closeWrite(p.Conn) }

// say ignores errors: the proxy may hang up at any point, and reads will tell.
func (p *peer) say(s string) { _, _ = io.WriteString(p, s) }

func (p *peer) expect(want string) {
	p.t.Helper()
	expect(p.t, p, want)
}

func expect(t testing.TB, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(r, got); string(got[:n]) != want {
		t.Fatalf("read %.200q (%d bytes, error %v), want %.200q", got[:n], n, err, want)
	}
}

// rest returns what arrives until the connection is closed or reset.
func (p *peer) rest() string {
	p.t.Helper()
	got, err := io.ReadAll(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("the connection stayed open after %.200q", got)
	}
	return string(got)
}

// reply is a response whose body needs no closing.
type reply struct{ *http.Response }

func (p *peer) reply() reply {
	p.t.Helper()
	resp, err := http.ReadResponse(p.in, nil) //nolint:bodyclose // the connection is closed instead
	if err != nil {
		p.t.Fatalf("no response: %v", err)
	}
	return reply{resp}
}

func (r reply) text() string { return string(must(io.ReadAll(r.Body))) }

func (p *peer) wantReply(status int, reason string) reply {
	p.t.Helper()
	resp := p.reply()
	if got := resp.Header.Get(reasonHeader); resp.StatusCode != status || got != reason {
		p.t.Fatalf("the reply is %d with reason %q, want %d and %q", resp.StatusCode, got, status, reason)
	}
	return resp
}

func (p *peer) request() *http.Request { return must(http.ReadRequest(p.in)) }

func heapInUse() int {
	runtime.GC()
	runtime.GC() // pools take two rounds
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
