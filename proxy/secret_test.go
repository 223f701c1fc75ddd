package proxy

import (
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func TestSecretGoesOutAndNeverComesBack(t *testing.T) {
	bothVersions(t, func(t *testing.T, connect func(*tlsRig) *http.Transport) {
		l := newTLSRig(t, "secret.test", func(w http.ResponseWriter, r *http.Request) {
			key := r.Header.Get("Authorization")
			w.Header().Set("X-Echo", key)
			w.Header().Set("Content-Encoding", "gzip")
			w.Header().Set("Trailer", "X-Late")
			packed := gzip.NewWriter(w)
			fmt.Fprint(packed, key)
			packed.Close()
			w.Header().Set("X-Late", key)
		})
		const sent = "Bearer " + heldKey
		resp := roundTrip(t, connect(l), "GET", "https://secret.test/"+heldKey, nil, "Authorization: "+sent, "X-Note: "+heldKey)
		if body := resp.text(); body != sent || resp.Header.Get("X-Echo") != sent || resp.Trailer.Get("X-Late") != sent {
			t.Errorf("the client got %q, with %v and %v", body, resp.Header, resp.Trailer)
		}
		if h := l.wantSeen("GET secret.test/" + heldKey).Header; h.Get("Authorization") != "Bearer "+realKey || h.Get("X-Note") != heldKey {
			t.Errorf("the origin got %v", h)
		}
		if row := l.row(1); row.Outcome.Misdirected != "" {
			t.Errorf("the secret's own host was flagged for %s", row.Outcome.Misdirected)
		}
	})
}

func TestPlainHTTPCarriesOnlyThePlaceholder(t *testing.T) {
	l := newTLSRig(t, "secret.test", greet)
	l.inTheClear(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, realKey) })
	var seen []string
	for _, p := range []*peer{
		l.send("").ask("GET http://secret.test/", "x", "X-Api-Key: "+heldKey),
		l.tunnel("secret.test:443").ask("GET /", "secret.test", "X-Api-Key: "+heldKey),
	} {
		if got := p.wantReply(200, "").text(); got != heldKey {
			t.Errorf("the client got %q", got)
		}
	}
	l.seenMu.Lock()
	defer l.seenMu.Unlock()
	for _, r := range l.seen {
		seen = append(seen, r.Header.Get("X-Api-Key"))
	}
	if strings.Join(seen, " ") != heldKey+" "+heldKey {
		t.Errorf("the origin got %q", seen)
	}
}

func TestForeignCredentialsAreRefused(t *testing.T) {
	const theirs = "Authorization: Bearer strangers"
	l := newTLSRig(t, "secret.test a.test|GET", greet)
	l.open("secret.test").ask("POST /", "secret.test", theirs).wantReply(403, "foreign-credential")
	l.wantRow(1, "secret.test:443 denied foreign-credential 403", "credential")
	l.send("").ask("POST http://secret.test/", "x", theirs).wantReply(403, "foreign-credential")
	l.tunnel("secret.test:80").ask("POST /", "secret.test", theirs).wantReply(403, "foreign-credential")
	l.visit("secret.test", 80, "").ask("POST /", "secret.test", theirs).wantReply(403, "foreign-credential")
	l.open("a.test").ask("GET /", "a.test", theirs).wantReply(200, "")
	l.wantSeen("GET a.test/")
}

func TestSecretLearnsOfEach401(t *testing.T) {
	var refusals atomic.Int64
	l := newTLSRig(t, "secret.test|POST", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}, func(_ *tlsRig, _ *rig, s *Session) { s.Secrets[0].Refused = func() { refusals.Add(1) } })
	l.open("secret.test").ask("POST /", "secret.test").wantReply(401, "")
	l.open("secret.test").ask("GET /", "secret.test", askUpgrade).wantReply(403, "request") // the 401 answers a GET
	if n := refusals.Load(); n != 2 {
		t.Errorf("the secret learnt of %d", n)
	}
}

func TestSecretDoesNotAllowItsHost(t *testing.T) {
	newTLSRig(t, "", greet).send(connect("secret.test:443")).wantReply(403, "unlisted")
}

func TestWebSocketFramesAreScrubbed(t *testing.T) {
	l := newTLSRig(t, "secret.test", acceptWebSocket("\x81"+string(rune(len(realKey)))+realKey))
	p := l.open("secret.test").ask("GET /", "secret.test", askUpgrade, "Sec-WebSocket-Extensions: permessage-deflate")
	p.wantReply(101, "")
	p.halfClose()
	if got := p.rest(); strings.Contains(got, realKey) || !strings.Contains(got, heldKey) {
		t.Errorf("the client got %q", got)
	}
	if h := l.wantSeen("GET secret.test/").Header; h.Get("Sec-WebSocket-Extensions") != "" {
		t.Errorf("the origin got %v", h)
	}
}

func TestFailuresAroundASecretHoldNoValue(t *testing.T) {
	var broken atomic.Bool
	l := newTLSRig(t, "secret.test", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "unknown")
		fmt.Fprint(w, realKey)
	}, func(_ *tlsRig, _ *rig, s *Session) {
		s.Secrets[0].Value = func() (string, error) {
			if broken.Load() {
				return "", errors.New("cannot renew " + realKey)
			}
			return realKey, nil
		}
	})
	for i, want := range []string{"cannot be checked for secrets", "cannot renew " + heldKey} {
		text := l.open("secret.test").ask("GET /", "secret.test", "X-Api-Key: "+heldKey).wantReply(502, "secret-failed").text()
		if l.wantRow(2*i+1, "secret.test:443 allowed listed 502", want); !strings.Contains(text, want) {
			t.Errorf("the client got %q", text)
		}
		broken.Store(true)
	}
}

func TestMisdirectedPlaceholdersAreFlagged(t *testing.T) {
	basic := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+heldKey))
	withBody := func(p *peer, line string) *peer {
		p.ask(line, "other.test", fmt.Sprint("Content-Length: ", len(heldKey))).say(heldKey)
		return p
	}
	for name, test := range map[string]struct {
		send        func(*tlsRig) *peer
		status, row int
		misdirected string
	}{
		"intercepted":     {func(l *tlsRig) *peer { return l.open("a.test").ask("GET /", "a.test", basic) }, 200, 1, "KEY"},
		"plain":           {func(l *tlsRig) *peer { return l.send(get("other.test/?k=" + heldKey)) }, 200, 0, "KEY"},
		"plain body":      {func(l *tlsRig) *peer { return withBody(l.send(""), "POST http://other.test/") }, 200, 0, "KEY"},
		"plain denied":    {func(l *tlsRig) *peer { return l.send(get("no.test/" + heldKey)) }, 403, 0, "KEY"},
		"captured":        {func(l *tlsRig) *peer { return l.visit("other.test", 80, "").ask("GET /", "other.test", basic) }, 200, 0, "KEY"},
		"captured body":   {func(l *tlsRig) *peer { return withBody(l.visit("other.test", 80, ""), "POST /") }, 200, 0, "KEY"},
		"captured denied": {func(l *tlsRig) *peer { return l.visit("other.test", 81, "").ask("GET /", "other.test", basic) }, 403, 0, "KEY"},
		"none":            {func(l *tlsRig) *peer { return l.send(get("other.test/")) }, 200, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			origin := func(_ http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); strings.Contains(fmt.Sprint(r, string(body)), realKey) {
					t.Error("another host got the value")
				}
			}
			l := newTLSRig(t, "a.test|GET other.test", origin)
			if name != "intercepted" {
				l.inTheClear(origin)
			}
			p := test.send(l)
			if resp := p.reply(); resp.StatusCode != test.status {
				t.Errorf("the reply is %s", resp.Status)
			}
			p.Close()
			if got := l.row(test.row).Outcome.Misdirected; got != test.misdirected {
				t.Errorf("the row is flagged for %q", got)
			}
		})
	}
}

func grpcMessage(payload string) string { return "\x00\x00" + prefixed(3, payload) }

// echoStream sends each chunk back at once, with the request's key in place of "$".
func echoStream(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
	for chunk := make([]byte, 1024); control.Flush() == nil; {
		n, err := r.Body.Read(chunk)
		if err != nil {
			return
		}
		key := r.Header.Get("X-Api-Key")
		_, _ = io.WriteString(w, strings.NewReplacer(grpcMessage("$"), grpcMessage(key), "$", key, "<", key[:12], ">", key[12:]).Replace(string(chunk[:n])))
	}
}

func TestTwoWayStreamsFlow(t *testing.T) {
	bothVersions(t, func(t *testing.T, connect func(*tlsRig) *http.Transport) {
		client := connect(newTLSRig(t, "secret.test", echoStream))
		for contentType, turns := range map[string][][2]string{
			"text/plain": {{"ping", "ping"}, {"ping", "ping"}, {"$", heldKey}, {" half:<", " half:"}, {">", heldKey}},
			"application/grpc+proto": {
				{grpcMessage("ping"), grpcMessage("ping")}, {grpcMessage(""), grpcMessage("")},
				{grpcMessage("$"), grpcMessage(heldKey)}, {grpcMessage("pong"), grpcMessage("pong")},
			},
		} {
			from, to := io.Pipe()
			resp := roundTrip(t, client, "POST", "https://secret.test/", from, "X-Api-Key: "+heldKey, "Content-Type: "+contentType)
			for _, turn := range turns {
				must(io.WriteString(to, turn[0]))
				expect(t, resp.Body, turn[1])
			}
			if to.Close(); resp.text() != "" {
				t.Errorf("%s: something was sent twice", contentType)
			}
		}
	})
}

func TestTwoWayWebSocketFlows(t *testing.T) {
	client := newTLSRig(t, "secret.test", acceptWebSocket("")).open("secret.test").ask("GET /", "secret.test", askUpgrade)
	client.wantReply(http.StatusSwitchingProtocols, "")
	for _, frame := range []string{"\x81\x04ping", "\x82\x04pong"} {
		client.say(frame)
		client.expect(frame)
	}
}

func TestRegistryLoginIsOnlyForDownloads(t *testing.T) {
	l := newTLSRig(t, "secret.test", greet, func(_ *tlsRig, _ *rig, s *Session) { s.Secrets[0].Download = true })
	const ours, audit = "Authorization: Bearer " + heldKey, "/-/npm/v1/security/advisories/bulk"
	for _, lines := range [][]string{
		{"PUT /greeting", ours}, {"POST /", ours}, {"PUT " + audit, ours}, {"POST /upload;" + audit, ours},
		{"GET /greeting", ours, "X-HTTP-Method-Override: DELETE"},
		{"POST /", "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+heldKey))},
	} {
		l.open("secret.test").ask(lines[0], "secret.test", lines[1:]...).wantReply(403, "download-only")
	}
	l.open("secret.test").ask("POST "+audit, "secret.test", ours).wantReply(200, "")
	if got := l.wantSeen("POST secret.test" + audit).Header.Get("Authorization"); got != "Bearer "+realKey {
		t.Errorf("the origin got %q", got)
	}
	// A project's own token works as it would with no such login.
	l.open("secret.test").ask("PUT /greeting", "secret.test", "Authorization: Bearer projects").wantReply(200, "")
}
