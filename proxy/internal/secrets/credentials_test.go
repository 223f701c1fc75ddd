package secrets

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"sbx/allowlists"
)

const (
	testValue       = `r3al/k+y "of" a&b>?~0123456789`
	testPlaceholder = "held-key-0123456789-abcdefghijklm"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func testSecret(value *string, hosts ...string) Secret {
	s := Secret{Name: "KEY", Placeholder: testPlaceholder, Value: func() (string, error) { return *value, nil }}
	for _, host := range hosts {
		s.Hosts = append(s.Hosts, must(allowlists.ParsePattern(host)))
	}
	return s
}

// setWith returns a Set with one secret, for a.test.
func setWith(value string) *Set { return New([]Secret{testSecret(&value, "a.test")}) }

func parseTarget(host string) allowlists.Target { return must(allowlists.ParseTarget(host, 443)) }

// newRequest takes header lines. A $ in them or in the URL is the placeholder.
func newRequest(url string, lines ...string) *http.Request {
	r := must(http.NewRequest(http.MethodGet, "https://"+strings.ReplaceAll(url, "$", testPlaceholder), nil))
	for _, line := range lines {
		name, value, _ := strings.Cut(strings.ReplaceAll(line, "$", testPlaceholder), ": ")
		r.Header.Add(name, value)
	}
	return r
}

func basicLine(login string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(login, "$", testPlaceholder)))
}

func TestSetCoversStatedPortsOnly(t *testing.T) {
	v := New([]Secret{testSecret(new(testValue), "a.test", "b.test:8443", "*.c.test:*", "2001:db8::1")})
	for host, want := range map[string]bool{
		"a.test": true, "a.test:80": false, "x.a.test": false, "b.test": false, "b.test:8443": true,
		"x.c.test:1": true, "[2001:db8::1]:443": true, "[2001:db8::1]:1": false,
	} {
		if v.hasSecret(parseTarget(host)) != want || New(nil).hasSecret(parseTarget(host)) {
			t.Errorf("%s: want %v", host, want)
		}
	}
}

func TestSetInjectsOnlyWholeCredentials(t *testing.T) {
	for sent, want := range map[string]string{
		"Authorization: Bearer $":     "Authorization: Bearer " + testValue,
		"Authorization: token $":      "Authorization: token " + testValue,
		"X-Api-Key: $":                "X-Api-Key: " + testValue,
		"X-Vault-Token: $":            "X-Vault-Token: " + testValue,
		basicLine("x-access-token:$"): basicLine("x-access-token:" + testValue),
		basicLine("$:"):               basicLine(testValue + ":"),
		"Authorization: Bearer $x":    "",
		"Authorization: Digest $":     "",
		basicLine("me:x$"):            "",
		"User-Agent: $":               "",
		"X-Title: Bearer $":           "",
	} {
		for host, injected := range map[string]bool{"a.test": want != "", "b.test": false, "a.test:80": false} {
			r, expected := newRequest(host+"/$?key=$", sent), newRequest(host+"/$?key=$", sent)
			if injected {
				expected.Header = newRequest(host, want).Header
			}
			r.Body = io.NopCloser(strings.NewReader(testPlaceholder))
			err := setWith(testValue).inject(parseTarget(host), r)
			r.Header.Del("Accept-Encoding")
			if err != nil || fmt.Sprint(r.URL, r.Header) != fmt.Sprint(expected.URL, expected.Header) || string(must(io.ReadAll(r.Body))) != testPlaceholder {
				t.Errorf("%q to %s: got %v %v, %v", sent, host, r.URL, r.Header, err)
			}
		}
	}
}

func TestSetRefusesBadValues(t *testing.T) {
	failing := testSecret(nil, "a.test")
	failing.Value = func() (string, error) { return "", errors.New("gone") }
	for _, v := range []*Set{setWith(""), setWith("hidden\r\nX: y"), New([]Secret{failing})} {
		err := v.inject(parseTarget("a.test"), newRequest("a.test", "X-Api-Key: $"))
		if err == nil || !strings.Contains(err.Error(), "KEY") || strings.Contains(err.Error(), "hidden") || v.ScrubText("text") != "text" {
			t.Errorf("got %v", err)
		}
	}
}

func TestSetKnowsForeignCredentials(t *testing.T) {
	lenient := testSecret(new(testValue), "a.test")
	lenient.Foreign = true
	for r, want := range map[*http.Request]bool{
		newRequest("a.test/?q=other"):                                  false,
		newRequest("a.test/?key=$", "Authorization: Bearer $"):         false,
		newRequest("a.test", "X-Api-Key: "):                            false,
		newRequest("a.test", basicLine("me:$")):                        false,
		newRequest("a.test", basicLine("$:x-oauth-basic")):             false,
		newRequest("a.test", "Authorization: Bearer other"):            true,
		newRequest("a.test", "Authorization: Negotiate other"):         true,
		newRequest("a.test", "Authorization: Bearer $, Bearer other"):  true,
		newRequest("a.test", "Authorization: Basic !"):                 true,
		newRequest("a.test", "X-Api-Key: $", "X-Api-Key: other"):       true,
		newRequest("a.test", "X-Api-Key: $", "private_token: other"):   true,
		newRequest("a.test", basicLine("$:other")):                     true,
		newRequest("a.test", basicLine("other:")):                      true,
		newRequest("a.test", basicLine(strings.Repeat("t", 40)+":$")):  true,
		newRequest("me:other@a.test"):                                  true,
		newRequest("a.test/?a=b;Access%5Ftoken=other", "X-Api-Key: $"): true,
		newRequest("a.test/?key=$&key=other"):                          true,
	} {
		v := setWith(testValue)
		if v.foreign(parseTarget("a.test"), r) != want {
			t.Errorf("%v %v: want %v", r.URL, r.Header, want)
		}
		if v.foreign(parseTarget("b.test"), r) || New([]Secret{lenient}).foreign(parseTarget("a.test"), r) {
			t.Errorf("%v %v is refused where any credential may pass", r.URL, r.Header)
		}
	}
}

func TestSetPassesOnlyTheOriginsCookies(t *testing.T) {
	v := setWith(testValue)
	for host, cookie := range map[string]string{"a.test": "own=1; Path=/", "b.test": "planted=2"} {
		if err := v.ScrubResponse(&http.Response{Request: newRequest(host), Header: http.Header{"Set-Cookie": {cookie}}}, nil); err != nil {
			t.Fatal(err)
		}
	}
	r := newRequest("a.test", "Cookie: planted=2; own=1", "Cookie: own=3")
	if err := v.inject(parseTarget("a.test"), r); err != nil || fmt.Sprint(r.Header["Cookie"]) != "[own=1]" {
		t.Errorf("got %v, %v", r.Header, err)
	}
}

func TestSetSeesMisdirectedPlaceholders(t *testing.T) {
	v := setWith(testValue)
	for r, want := range map[*http.Request]string{
		newRequest("b.test/$"): "KEY", newRequest("b.test", "X-Note: a$b"): "KEY",
		newRequest("b.test", basicLine("me:$")): "KEY", newRequest("b.test", basicLine("me:other")): "",
	} {
		if v.misdirectedInRequest(parseTarget("b.test"), r) != want || v.misdirectedInRequest(parseTarget("a.test"), r) != "" {
			t.Errorf("%v %v: want %q", r.URL, r.Header, want)
		}
	}
}

func TestWatcherSeesAcrossChunks(t *testing.T) {
	v := setWith(testValue)
	text := []byte(strings.Repeat(".", 2*overlap) + testPlaceholder + strings.Repeat(".", 2*overlap))
	for size := 1; size < len(text); size++ {
		w := v.Watch(parseTarget("b.test:80"), false)
		for rest := text; len(rest) > 0; rest = rest[min(size, len(rest)):] {
			w.Scan(rest[:min(size, len(rest))])
		}
		if w.Found() != "KEY" {
			t.Fatalf("it was missed in chunks of %d", size)
		}
	}
}
