package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/proxy"
)

// secureOrigin returns an origin, the last credential that it got, and the
// variable that makes a service trust it.
func (r *rig) secureOrigin() (origin *httptest.Server, seen *atomic.Value, variable string) {
	seen = new(atomic.Value)
	origin = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		seen.Store(req.Header.Get("Authorization"))
		_, _ = io.WriteString(w, req.Header.Get("Authorization"))
	}))
	r.Cleanup(origin.Close)
	file := filepath.Join(r.paths.Home, "origin.pem")
	check(os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: origin.Certificate().Raw}), 0o600))
	return origin, seen, "NODE_EXTRA_CA_CERTS=" + file
}

func TestAttachedRunIsIntercepted(t *testing.T) {
	r := newRig(t)
	origin, seen, trust := r.secureOrigin()
	r.serve("", trust, "CURL_CA_BUNDLE=/missing")
	host := must(allowlists.ParsePattern(origin.Listener.Addr().String()))
	const placeholder = "placeholder-0123456789abcdef"
	var value atomic.Value
	value.Store("the-first-value")
	client := r.client()
	client.CA = must(proxy.NewCA())
	client.Source.Rules = []allowlists.Rule{{Pattern: host, Requests: must(allowlists.ParseRequests([]string{"GET"}, nil))}}
	client.Secrets = []proxy.Secret{{Name: "KEY", Placeholder: placeholder, Hosts: []allowlists.Pattern{host}, Value: func() (string, error) {
		if v := value.Load().(string); v != "" {
			return v, nil
		}
		return "", errors.New("cannot parse the-second-value")
	}}}
	link, addr := r.attach(client)

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(client.CA.PEM())
	inside := &http.Transport{Proxy: http.ProxyURL(&url.URL{Host: addr}), TLSClientConfig: &tls.Config{RootCAs: roots}}
	defer inside.CloseIdleConnections()
	send := func(method string) int {
		request := must(http.NewRequestWithContext(t.Context(), method, origin.URL+"/x", nil))
		request.Header.Set("Authorization", "Bearer "+placeholder)
		response, err := inside.RoundTrip(request)
		check(err)
		defer response.Body.Close()
		if body := string(must(io.ReadAll(response.Body))); strings.Contains(body, "-value") {
			t.Errorf("the sandbox got %q", body)
		}
		return response.StatusCode
	}
	if status := send("GET"); status != 200 || seen.Load() != "Bearer the-first-value" {
		t.Fatalf("got %d, and the origin %q", status, seen.Load())
	}
	if status := send("POST"); status != 403 {
		t.Errorf("POST got %d", status)
	}
	soon := func(what string, condition func() bool) {
		for deadline := time.Now().Add(5 * time.Second); !condition(); time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("timed out waiting for " + what)
			}
		}
	}
	value.Store("the-second-value")
	soon("the new value", func() bool { return send("GET") == 200 && seen.Load() == "Bearer the-second-value" })
	value.Store("")
	soon("a refusal without a value", func() bool { return send("GET") != 200 })
	link.Close()
	for _, row := range r.rows(client.Run) {
		if strings.Contains(row.Error, "-value") {
			t.Errorf("the log has %q", row.Error)
		}
	}
}

func TestTCPClientsAreRefusedWhereRequestsAreLimited(t *testing.T) {
	r := newRig(t)
	limited, seen, trust := r.secureOrigin()
	r.list("default", `allow = ["`+r.origin+`", { host = "`+limited.Listener.Addr().String()+`", methods = ["GET"] }]`)
	s, _ := r.serve("[proxy]\nlisten = \"127.0.0.1:0\"", trust)
	if !strings.Contains(strings.Join(r.notices, "\n"), "TCP clients are refused") {
		t.Errorf("the notices are %q", r.notices)
	}
	r.wantStatus(200, s.Addresses()[0].String(), r.origin)
	client := limited.Client()
	client.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{Host: s.Addresses()[0].String()})
	response, err := client.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, limited.URL, nil)))
	if err == nil {
		response.Body.Close()
	}
	if err == nil || seen.Load() != nil {
		t.Error("the request passed")
	}
}
