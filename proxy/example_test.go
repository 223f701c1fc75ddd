package proxy_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"

	"sbx/allowlists"
	"sbx/proxy"
)

// printLog prints each request. A real log commits a row before Begin returns.
type printLog struct{}

func (printLog) Begin(r proxy.Request) (func(proxy.Outcome), error) {
	fmt.Println("log:", r.Method, r.Target.Host(), r.Decision.Verdict)
	return func(proxy.Outcome) {}, nil
}

func ExampleServer_Serve() {
	origin := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer origin.Close()

	// Allow the origin, and nothing else.
	pattern, err := allowlists.ParsePattern(origin.Listener.Addr().String())
	if err != nil {
		panic(err)
	}
	rules := allowlists.NewSet([]allowlists.Rule{{Pattern: pattern}})

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() {
		var server proxy.Server
		served <- server.Serve(ctx, listener, proxy.Session{
			Rules: func() *allowlists.Set { return rules },
			Log:   printLog{},
		})
	}()

	client := http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: listener.Addr().String()}),
	}}
	for _, page := range []string{origin.URL, "http://other.test/"} {
		resp, err := client.Get(page)
		if err != nil {
			panic(err)
		}
		resp.Body.Close()
		fmt.Println("client:", resp.Status)
	}

	stop()
	if err := <-served; err != nil {
		panic(err)
	}
	// Output:
	// log: GET 127.0.0.1 allowed
	// client: 200 OK
	// log: GET other.test denied
	// client: 403 Forbidden
}
