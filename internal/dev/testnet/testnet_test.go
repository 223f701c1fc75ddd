package testnet

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestOrigins(t *testing.T) {
	Run(t, func(n *Network) {
		t.Setenv("SSL_CERT_FILE", n.CAFile())
		for url, want := range map[string]string{
			"http://a.test/":                            "hello from a.test\n",
			"https://x.y.b.test:8443/":                  "hello from x.y.b.test:8443\n",
			"https://private.test/":                     "hello from private.test\n",
			"https://own.test/":                         "hello from own.test\n",
			"https://203.0.113.10/":                     "hello from 203.0.113.10\n",
			"http://dual.test/":                         "hello from dual.test\n",
			"http://a.test/redirect?to=https://b.test/": "hello from b.test\n",
			"http://a.test/status/403":                  "the origin says 403\n",
			"http://a.test/bytes/3":                     "\x00\x00\x00",
		} {
			if got, err := get(url); got != want || err != nil {
				t.Errorf("%s: got %q, %v; want %q", url, got, err, want)
			}
			if !slices.Contains(n.Visits(), Visit{Method: "GET", URL: url}) {
				t.Errorf("%s is not among the visits %v", url, n.Visits())
			}
		}
		if _, err := get("http://closed.test/"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("closed.test: %v", err)
		}
		_, err := get("http://missing.test/")
		if lookup, ok := errors.AsType[*net.DNSError](err); !ok || !lookup.IsNotFound {
			t.Errorf("missing.test: %v", err)
		}
		if !slices.Contains(n.Questions(), "missing.test") {
			t.Errorf("missing.test is not among the questions %v", n.Questions())
		}
	})
}

func get(url string) (string, error) {
	resp, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func TestOnlyOwnAddressIsOnAnInterface(t *testing.T) {
	Run(t, func(*Network) {
		addrs, err := net.InterfaceAddrs()
		if err != nil {
			t.Fatal(err)
		}
		var got []netip.Addr
		for _, a := range addrs {
			if addr := netip.MustParsePrefix(a.String()).Addr(); addr.Is4() && !addr.IsLoopback() {
				got = append(got, addr)
			}
		}
		if !slices.Equal(got, []netip.Addr{AddrOwn}) {
			t.Errorf("the interfaces have %v, want only %v", got, AddrOwn)
		}
	})
}

func TestNoRouteOut(t *testing.T) {
	Run(t, func(*Network) {
		// Connecting a UDP socket looks for a route and sends nothing.
		for addr, want := range map[string]error{"192.0.2.1:9": syscall.ENETUNREACH, "203.0.113.200:9": nil} {
			conn, err := net.Dial("udp", addr)
			if err == nil {
				conn.Close()
			}
			if !errors.Is(err, want) {
				t.Errorf("route to %s: got %v, want %v", addr, err, want)
			}
		}
	})
}

func TestUserKeepsIdentityAndGainsNothing(t *testing.T) {
	// Outside, this records the user; inside, the variable is inherited.
	if !Inside() {
		t.Setenv("OUTSIDE", identity(t, "/proc/self/status"))
	}
	Run(t, func(*Network) {
		threads, _ := filepath.Glob("/proc/self/task/*/status")
		for _, status := range append(threads, "/proc/self/status") {
			if got, want := identity(t, status), os.Getenv("OUTSIDE"); got != want {
				t.Errorf("%s: inside %s, outside %s", status, got, want)
			}
		}
	})
}

func identity(t *testing.T, status string) string {
	text, err := os.ReadFile(status)
	if err != nil {
		Lacks(t, err.Error())
	}
	return strings.Join(regexp.MustCompile(`(?m)^(Uid|Gid|CapPrm|CapEff|CapAmb):.*`).FindAllString(string(text), -1), " ")
}

func TestMockDrivesTheRealClient(t *testing.T) {
	claude := Installed(t, "claude")
	Run(t, func(n *Network) {
		home, project := t.TempDir(), t.TempDir()
		ask := func(prompt string, flags ...string) string {
			cmd := exec.CommandContext(t.Context(), claude, append([]string{"-p", prompt, "--dangerously-skip-permissions"}, flags...)...)
			cmd.Dir = project
			cmd.Env = append(n.Env(), "PATH=/usr/bin:/bin", "HOME="+home, "TMPDIR="+home, "IS_SANDBOX=1", "ANTHROPIC_API_KEY=made-up")
			out, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			return string(out)
		}
		if got, want := ask("bash: echo one\nbash: echo two"), "one\ntwo\ndone\n"; got != want {
			t.Errorf("a script: got %q, want %q", got, want)
		}
		if got, want := ask("no script here", "--continue"), "one\ntwo\nwrote fixed.txt\ndone\n"; got != want {
			t.Errorf("continued without a script: got %q, want %q", got, want)
		}
		if !slices.Contains(n.Calls(), Call{Path: "/v1/messages", APIKey: "made-up"}) {
			t.Errorf("the key is not among the calls %v", n.Calls())
		}
	})
}
