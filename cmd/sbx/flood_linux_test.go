package main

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
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/dev/testnet"
	"sbx/internal/gateway"
	"sbx/proxy"
)

// footprint is what a process holds.
type footprint struct{ goroutines, descriptors, kilobytes int }

func currentFootprint() footprint {
	runtime.GC()
	runtime.GC() // pools take two rounds
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	open, _ := os.ReadDir("/proc/self/fd")
	return footprint{runtime.NumGoroutine(), len(open), int(stats.HeapAlloc >> 10)}
}

// floodClient sends a mix of requests to a proxy.
type floodClient struct {
	proxy, origin string
	names         *atomic.Int64
}

// ask sends request, and checks the status of the reply.
func (floodClient) ask(conn net.Conn, in *bufio.Reader, request string, want int) error {
	if _, err := io.WriteString(conn, request); err != nil {
		return err
	}
	var method string
	_, _ = fmt.Sscan(request, &method)
	resp, err := http.ReadResponse(in, &http.Request{Method: method})
	if err != nil {
		return fmt.Errorf("%q: %w", request, err)
	}
	if resp.StatusCode != want {
		return fmt.Errorf("%q: status %d, want %d", request, resp.StatusCode, want)
	}
	if method == http.MethodConnect {
		return nil
	}
	return resp.Body.Close()
}

// A round makes floodRound requests to the proxy, of which floodRows name a
// target and are logged.
const floodRound, floodRows = 100, 98

func (c floodClient) round() error {
	type step struct {
		request string
		status  int
	}
	get := func(url string, status int) step { return step{"GET " + url + " HTTP/1.1\r\nHost: x\r\n\r\n", status} }
	connect := func(to string, status int) step { return step{"CONNECT " + to + " HTTP/1.1\r\n\r\n", status} }
	denied := func() string { return fmt.Sprintf("n%d.denied.test:443", c.names.Add(1)) }
	plain, tunnel := get("http://"+c.origin, 200), connect(c.origin, 200)
	for _, steps := range [][]step{
		append(slices.Repeat([]step{plain}, 87), tunnel),
		{tunnel}, {tunnel, get("/", 200)}, {tunnel, get("/", 200)},
		{get("http://"+c.origin+"/cut", 502)}, {connect("127.0.0.1:1", 502)},
		{connect(denied(), 403)}, {connect(denied(), 403)}, {get("http://"+denied(), 403)}, {get("http://"+denied(), 403)},
		{get("http://127.0.0.1:1", 502)}, {{"nonsense\r\n\r\n", 400}}, {connect("no_port", 400)},
	} {
		conn, err := net.Dial("tcp", c.proxy)
		if err != nil {
			return err
		}
		in := bufio.NewReader(conn)
		err = conn.SetDeadline(time.Now().Add(time.Minute))
		for _, s := range steps {
			if err == nil {
				err = c.ask(conn, in, s.request, s.status)
			}
		}
		if conn.Close(); err != nil {
			return err
		}
	}
	return nil
}

func TestFloodLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	requests := 200_000
	if testing.Short() || testnet.Race() {
		requests = 5_000
	}
	testnet.Run(t, func(*testnet.Network) {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/cut" {
				panic(http.ErrAbortHandler)
			}
			fmt.Fprint(w, "hello")
		}))
		defer origin.Close()
		var rules []allowlists.Rule
		for _, allowed := range []string{origin.Listener.Addr().String(), "127.0.0.1:1"} {
			pattern, err := allowlists.ParsePattern(allowed)
			check(err)
			rules = append(rules, allowlists.Rule{Pattern: pattern})
		}
		set := allowlists.NewSet(rules)
		db, err := audit.Open(filepath.Join(t.TempDir(), "log.db"))
		check(err)
		defer db.Close()
		recorder, err := db.StartRun(audit.Run{})
		check(err)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(err)

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		served := make(chan error, 1)
		session := gateway.NewSession(config.Paths{}, db, recorder, func() *allowlists.Set { return set }, gateway.Client{})
		go func() { served <- new(proxy.Server).Serve(ctx, listener, session) }()

		client := floodClient{listener.Addr().String(), origin.Listener.Addr().String(), new(atomic.Int64)}
		flood := func(requests int) {
			clients, ctx := errgroup.WithContext(ctx)
			clients.SetLimit(32)
			for i := 0; i < requests/floodRound && ctx.Err() == nil; i++ {
				clients.Go(client.round)
			}
			check(clients.Wait())
			origin.CloseClientConnections() // which the proxy would keep for half a minute
		}
		const warmUp = 3200
		idle := currentFootprint()
		flood(warmUp)
		level := awaitFootprint(t, footprint{idle.goroutines + 4, idle.descriptors + 8, idle.kilobytes + 4096})
		flood(requests)
		// The allowance is 5 bytes for each request of the full count.
		after := awaitFootprint(t, footprint{idle.goroutines + 4, idle.descriptors + 8, level.kilobytes + 1024})
		t.Logf("idle %+v, warm %+v, after %d requests %+v", idle, level, requests, after)

		stop()
		check(<-served)
		check(recorder.End(audit.Ending{Exit: 0}))
		tally, err := db.Tally(recorder.ID())
		check(err)
		logged := tally.Allowed + tally.Unlisted
		for _, denial := range tally.Denied {
			logged += denial.Count
		}
		if want := (warmUp + requests) / floodRound * floodRows; logged != want {
			t.Errorf("the log has %d requests, want %d", logged, want)
		}
	})
}

func awaitFootprint(t *testing.T, most footprint) footprint {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		now := currentFootprint()
		if now.goroutines <= most.goroutines && now.descriptors <= most.descriptors && now.kilobytes <= most.kilobytes {
			return now
		}
		if time.Now().After(deadline) {
			t.Fatalf("the process holds %+v, want at most %+v", now, most)
		}
	}
}
