package web

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
)

func TestServeOverTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate, and a client that trusts it
	defer lender.Close()
	s := newFixture(t).Server
	l, release, err := s.Listen(netip.MustParseAddrPort("127.0.0.1:0"), &lender.TLS.Certificates[0])
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx, l, nil) }()

	if !strings.HasPrefix(l.Address, "https://") {
		t.Errorf("the address is %s", l.Address)
	}
	for padding, want := range map[int]int{1: http.StatusOK, maxHeaderBytes + 8<<10: http.StatusRequestHeaderFieldsTooLarge} {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, l.Address, nil)
		if err != nil {
			t.Fatal(err)
		}
		req.Close = true
		req.Header = http.Header{"Origin": {l.Address}, "Padding": {strings.Repeat("x", padding)}}
		resp, err := lender.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		if resp.StatusCode != want {
			t.Errorf("with a header of %d bytes: %s, want %d", padding, resp.Status, want)
		}
	}
	stop()
	if err := <-served; err != nil {
		t.Errorf("stopping: %v", err)
	}
}

// closeWatcher tells when the server has begun to stop.
type closeWatcher struct {
	net.Listener
	closed func()
}

func (w closeWatcher) Close() error {
	defer w.closed()
	return w.Listener.Close()
}

func TestStoppingLetsARequestFinish(t *testing.T) {
	r := newFixture(t)
	l, release, err := r.Server.Listen(netip.MustParseAddrPort("127.0.0.1:0"), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopping, served := make(chan struct{}), make(chan error, 1)
	go func() { served <- r.Server.Serve(ctx, closeWatcher{l, sync.OnceFunc(func() { close(stopping) })}, nil) }()

	body := `{"code":"` + r.loginCode() + `"}`
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	replies := bufio.NewReader(conn)
	exchange := func(text string, want int) {
		t.Helper()
		fmt.Fprint(conn, text)
		resp, err := http.ReadResponse(replies, nil)
		if err != nil || resp.StatusCode != want {
			t.Fatalf("got %v, %v; want %d", resp, err, want)
		}
		_ = resp.Body.Close()
	}
	exchange(fmt.Sprintf("POST /api/v1/login HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n", len(body)), http.StatusContinue)
	stop()
	<-stopping
	exchange(body, http.StatusOK)
	if err := <-served; err != nil {
		t.Errorf("stopping: %v", err)
	}
}
