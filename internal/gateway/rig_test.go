package gateway

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
)

// childVariable makes the test binary a peer of the socket that it names.
const childVariable = "SBX_TEST_PEER"

func TestMain(m *testing.M) {
	if socket := os.Getenv(childVariable); socket != "" {
		// It skips the client's own checks, so the answer is the service's.
		control := must(net.DialUnix("unix", nil, &net.UnixAddr{Name: socket}))
		_, err := requestAttach(context.Background(), control, Client{Log: "/none"}, must(anonymousFile()))
		fmt.Println("service:", err)
		fmt.Println("client:", attach.CheckPeer(control))
		return
	}
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || hint.Of(err) == "" {
		t.Errorf("got %v (hint %q), want %q and a hint", err, hint.Of(err), text)
	}
}

// shortDir is t.TempDir with room left for a socket's name.
func shortDir(t *testing.T) string {
	dir := must(os.MkdirTemp("", "sbx"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func variables(pairs ...string) func(string) string {
	return func(name string) string {
		for _, pair := range pairs {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

// A rig is one user's files, and an origin on loopback.
type rig struct {
	*testing.T
	paths   config.Paths
	origin  string
	notices []string
	log     *audit.DB // as a run has it open
}

func newRig(t *testing.T) *rig {
	dir := shortDir(t)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	t.Cleanup(origin.Close)
	r := &rig{T: t, paths: config.Paths{Home: dir, Config: dir, State: dir}, origin: origin.Listener.Addr().String()}
	r.log = must(audit.Open(r.paths.Log()))
	t.Cleanup(func() { r.log.Close() })
	check(os.Mkdir(r.paths.Lists(), 0o700))
	return r
}

func (r *rig) list(name, text string) {
	check(os.WriteFile(filepath.Join(r.paths.Lists(), name+".toml"), []byte(text), 0o600))
}

func (r *rig) settings(text string) *config.Config {
	check(os.WriteFile(r.paths.File(), []byte(text), 0o600))
	return must(config.Load(r.paths.File()))
}

func (r *rig) open(text string, env ...string) (*Service, error) {
	settings := r.settings(text)
	return Listen(r.Context(), Options{
		Paths: r.paths, Settings: settings, Socket: r.paths.ProxySocket(), Getenv: variables(env...),
		Profile: must(settings.Profile("")), Notice: func(text string) { r.notices = append(r.notices, text) },
		Warn: func(err error) { r.Log(err) },
	})
}

// serve returns a service, and a channel that is closed once it has stopped.
func (r *rig) serve(text string, env ...string) (*Service, <-chan struct{}) {
	s, done := must(r.open(text, env...)), make(chan struct{})
	go func() {
		defer close(done)
		if err := s.serve(r.Context()); err != nil {
			r.Error(err)
		}
	}()
	r.Cleanup(func() { <-done })
	return s, done
}

func (r *rig) startRun() *audit.Recorder {
	recorder := must(r.log.StartRun(audit.Run{}))
	r.Cleanup(func() { check(recorder.End(audit.Ending{Exit: 0})) })
	return recorder
}

func (r *rig) client(lists ...string) Client {
	return Client{Run: r.startRun().ID(), Log: r.paths.Log(), Source: allowlists.Source{Dir: r.paths.Lists(), Lists: lists}}
}

// link introduces a run to the service.
func (r *rig) link(client Client) (*Link, error) {
	return linkShared(context.Background(), Run{
		Client: client, Socket: r.paths.ProxySocket(), Notice: func(string) {}, Warn: func(err error) { r.Log(err) },
	})
}

// attach connects a run, and returns its link and its proxy's address.
func (r *rig) attach(client Client) (*Link, string) {
	link := must(r.link(client))
	r.Cleanup(link.Close)
	return link, offer(link)
}

// offer does the launcher's part.
func offer(link *Link) string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	file := must(l.(*net.TCPListener).File())
	defer file.Close()
	check(attach.Offer(link.Conn, []attach.Socket{{Kind: attach.Proxy, File: file}}))
	return l.Addr().String()
}

// tunnel sends a CONNECT. The status is 0 if the proxy hangs up.
func (r *rig) tunnel(proxy, target string, headers ...string) (net.Conn, int) {
	conn := must(net.Dial("tcp", proxy))
	r.Cleanup(func() { conn.Close() })
	check(conn.SetDeadline(time.Now().Add(10 * time.Second)))
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\n%s\r\n\r\n", target, strings.Join(append(headers, "Host: x"), "\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return conn, 0
	}
	return conn, response.StatusCode
}

func (r *rig) wantStatus(want int, proxy, target string, headers ...string) {
	r.Helper()
	conn, got := r.tunnel(proxy, target, headers...)
	conn.Close()
	if got != want {
		r.Errorf("CONNECT %s %q: got %d, want %d", target, headers, got, want)
	}
}

// fetch uses a tunnel to the origin, to its end.
func (r *rig) fetch(tunnel net.Conn) {
	r.Helper()
	defer tunnel.Close()
	fmt.Fprint(tunnel, "GET / HTTP/1.0\r\n\r\n")
	if reply, err := io.ReadAll(tunnel); !strings.HasSuffix(string(reply), "hello") {
		r.Errorf("the origin's reply is %q, %v", reply, err)
	}
}

func (r *rig) rows(id audit.RunID) (all []audit.Entry) {
	check(r.log.Read(audit.Filter{Run: id}, func(page []audit.Entry) error {
		all = append(all, page...)
		return nil
	}))
	return all
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(10 * time.Second):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

const allowLoopback = `allow = ["127.0.0.0/8:*"]`
