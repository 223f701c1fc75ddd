package secrets

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
)

func grpcMessage(payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(payload)))) + payload
}

func TestScrubIsNotFooledByFalseFraming(t *testing.T) {
	const realKey = "real-0123456789-abcdefghij"
	for cut := headSize; cut < len(realKey); cut++ {
		body := io.NopCloser(strings.NewReader(grpcMessage(realKey[:cut]) + realKey[cut:]))
		resp := &http.Response{Header: http.Header{"Content-Type": {"application/grpc"}}, Body: body}
		must(0, setWith(realKey).ScrubResponse(resp, nil))
		if got := must(io.ReadAll(resp.Body)); string(got[messageHeaderSize:]) != testPlaceholder {
			t.Errorf("cut at %d: got %q", cut, got)
		}
	}
}

func TestScrubAtAPauseTreatsARightGuessLikeAWrongOne(t *testing.T) {
	const kind, value = "sk-proj-", "sk-proj-0123456789abcdef"
	v := &Set{spellings: spellingsOf(value, kind+"placeholder")}
	atPause := func(word string) string {
		s := scrubber{set: v}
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
	v := &Set{spellings: spellingsOf("hunter22", "placeholder")}
	for word, want := range map[string]string{"hun": "", "huX": "", "hXn": "hXn"} {
		s := scrubber{set: v}
		if got := string(s.next([]byte(word), true)) + string(s.pause()); got != want {
			t.Errorf("%q gives %q, want %q", word, got, want)
		}
	}
}

func TestScrubGivesTheSameWhereverItPauses(t *testing.T) {
	const value, placeholder = "ghp_0123456789abcdef", "ghp_placeholder"
	v, random := &Set{spellings: spellingsOf(value, placeholder)}, rand.New(rand.NewPCG(1, 2))
	parts := []string{value, value[:3], value[:9], placeholder, "x", " ", strings.Repeat("y", minWord)}
	for range 200 {
		var text, got string
		for range 10 {
			text += parts[random.IntN(len(parts))]
		}
		s := scrubber{set: v}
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
