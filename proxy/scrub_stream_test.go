package proxy

import (
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
)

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
	bothVersions(t, func(t *testing.T, connect func(*lab) *http.Transport) {
		client := connect(newLab(t, "secret.test", echoStream))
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
	client := newLab(t, "secret.test", acceptWebSocket("")).open("secret.test").ask("GET /", "secret.test", askUpgrade)
	client.wantReply(http.StatusSwitchingProtocols, "")
	for _, frame := range []string{"\x81\x04ping", "\x82\x04pong"} {
		client.say(frame)
		client.expect(frame)
	}
}

func TestScrubIsNotFooledByFalseFraming(t *testing.T) {
	for cut := headSize; cut < len(realKey); cut++ {
		body := io.NopCloser(strings.NewReader(grpcMessage(realKey[:cut]) + realKey[cut:]))
		resp := &http.Response{Header: http.Header{"Content-Type": {"application/grpc"}}, Body: body}
		must(0, vaultWith(realKey).scrubResponse(resp))
		if got := must(io.ReadAll(resp.Body)); string(got[messageHeaderSize:]) != vaultPlaceholder {
			t.Errorf("cut at %d: got %q", cut, got)
		}
	}
}

func TestScrubAtAPauseTreatsARightGuessLikeAWrongOne(t *testing.T) {
	const kind, value = "sk-proj-", "sk-proj-0123456789abcdef"
	v := &vault{spellings: spellingsOf(value, kind+"placeholder")}
	atPause := func(word string) string {
		s := scrubber{vault: v}
		return string(s.next([]byte(word), true)) + string(s.pause())
	}
	for n := len(kind) + 1; n < len(value); n++ {
		if right, wrong := atPause("q="+value[:n]), atPause("q="+value[:n-1]+"Q"); right != "q=" || wrong != "q=" {
			t.Errorf("after %d bytes, a right guess gives %q and a wrong one %q", n, right, wrong)
		}
	}
	for _, word := range []string{"task-1", "sk-pro", kind + "placeholder"} {
		if got := atPause(word); got != word {
			t.Errorf("%q gives %q", word, got)
		}
	}
}

func TestScrubAtAPauseTellsLittleOfAShortValue(t *testing.T) {
	v := &vault{spellings: spellingsOf("hunter22", "placeholder")}
	for word, want := range map[string]string{"hun": "", "huX": "", "hXn": "hXn"} {
		s := scrubber{vault: v}
		if got := string(s.next([]byte(word), true)) + string(s.pause()); got != want {
			t.Errorf("%q gives %q, want %q", word, got, want)
		}
	}
}

func TestScrubGivesTheSameWhereverItPauses(t *testing.T) {
	const value, placeholder = "ghp_0123456789abcdef", "ghp_placeholder"
	v, random := &vault{spellings: spellingsOf(value, placeholder)}, rand.New(rand.NewPCG(1, 2))
	parts := []string{value, value[:3], value[:9], placeholder, "x", " ", strings.Repeat("y", minWord)}
	for range 200 {
		var text, got string
		for range 10 {
			text += parts[random.IntN(len(parts))]
		}
		s := scrubber{vault: v}
		for rest := text; rest != ""; {
			n := min(len(rest), 1+random.IntN(1<<random.IntN(10)))
			got += string(s.next([]byte(rest[:n]), true))
			got, rest = got+string(s.pause()), rest[n:]
		}
		if got += string(s.next(nil, false)); got != strings.ReplaceAll(text, value, placeholder) {
			t.Fatalf("%q became %q", text, got)
		}
	}
}
