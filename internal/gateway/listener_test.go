package gateway

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"os"
	"testing"
)

func basic(pair string) string {
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(pair))
}

const credentials = "user = \"ada\"\npassword = \"open:sesame\"\n"

func TestCredentials(t *testing.T) {
	r := newRig(t)
	r.list("default", allowLoopback)
	s, _ := r.serve("[proxy]\nlisten = 0\nclients = [\"127.0.0.0/8\"]\n" + credentials)
	addr := s.Addresses()[0].String()
	r.wantStatus(407, addr, r.origin)
	for _, header := range []string{
		basic("ada:open"), basic("ada:open:sesame!"), basic("bob:open:sesame"), basic(":"),
		"Proxy-Authorization: Basic !", basic("ada:open:sesame")[len("Proxy-"):],
	} {
		r.wantStatus(407, addr, r.origin, header)
	}
	r.wantStatus(200, addr, r.origin, basic("ada:open:sesame"))

	_, runProxy := r.attach(r.client("default"))
	r.wantStatus(200, runProxy, r.origin)
}

func TestRangesHoldDespiteCredentials(t *testing.T) {
	r := newRig(t)
	r.list("default", allowLoopback)
	s, _ := r.serve("[proxy]\nlisten = 0\nclients = [\"127.0.0.2\"]\n" + credentials)
	r.wantStatus(0, s.Addresses()[0].String(), r.origin, basic("ada:open:sesame"))
}

func TestBeyondLoopbackNeedsAGuard(t *testing.T) {
	r := newRig(t)
	for text, want := range map[string]string{
		`listen = "127.0.0.1:1"`:                          "",
		`listen = "[::ffff:127.0.0.1]:1"`:                 "",
		`listen = ":1"`:                                   "anybody who can reach",
		`listen = ["1", "0.0.0.0:1"]`:                     "anybody who can reach",
		`listen = "203.0.113.1:1"`:                        "anybody who can reach",
		"listen = \":1\"\nclients = \"203.0.113.0/24\"":   "",
		"listen = \":1\"\n" + credentials:                 "",
		"listen = \":1\"\nuser = \"a\"":                   "need both",
		"listen = \":1\"\npassword = \"a\"":               "need both",
		"listen = 1\nuser = \"a\"\npassword-env = \"NO\"": "empty or not set",
	} {
		if _, err := authorizer(r.settings("[proxy]\n"+text).Proxy, variables()); want != "" {
			wantError(t, err, want)
		} else if err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestEndpoints(t *testing.T) {
	for _, c := range []struct {
		listen, dial string
		want         bool
	}{
		{"127.0.0.1:1", "127.0.0.1:1", true},
		{"127.0.0.1:1", "[::ffff:127.0.0.1]:1", true},
		{"127.0.0.1:1", "0.0.0.0:1", true},
		{"127.0.0.1:1", "[::ffff:0.0.0.0]:1", true},
		{"[::1]:1", "[::]:1", true},
		{"[::1]:1", "[::1%lo]:1", true},
		{"0.0.0.0:1", "127.9.9.9:1", true},
		{"[::]:1", "127.0.0.1:1", true},
		{"127.0.0.1:1", "127.0.0.1:2", false},
		{"127.0.0.1:1", "127.0.0.2:1", false},
	} {
		if got := (endpoints{netip.MustParseAddrPort(c.listen)}).contain(netip.MustParseAddrPort(c.dial)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestItDoesNotDialItself(t *testing.T) {
	r := newRig(t)
	r.list("default", `allow = ["127.0.0.0/8:*", "0.0.0.0:*"]`)
	s, _ := r.serve("[proxy]\nlisten = 0")
	self := s.Addresses()[0]
	_, runProxy := r.attach(r.client("default"))
	for _, via := range []string{self.String(), runProxy} {
		r.wantStatus(200, via, r.origin)
		for _, host := range []string{"127.0.0.1", "0.0.0.0", "[::ffff:127.0.0.1]"} {
			conn, status := r.tunnel(via, fmt.Sprintf("%s:%d", host, self.Port()))
			conn.Close()
			if status != 403 {
				t.Errorf("CONNECT %s gave %d", host, status)
			}
		}
	}
}

func TestItIsNotItsOwnParent(t *testing.T) {
	r := newRig(t)
	s, done := r.serve("[proxy]\nlisten = 0")
	self := s.Addresses()[0]
	s.startDrain()
	await(t, done)
	for _, name := range []string{"HTTPS_PROXY", "http_proxy"} {
		_, err := r.open(fmt.Sprintf("[proxy]\nlisten = %d", self.Port()), name+"="+self.String())
		wantError(t, err, "is this proxy itself")
	}
	if _, err := os.Lstat(r.paths.ProxySocket()); err == nil {
		t.Error("a failed start left its socket")
	}
}
