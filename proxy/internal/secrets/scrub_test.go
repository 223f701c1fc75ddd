package secrets

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
)

// scrubbedBody passes a body through ScrubResponse.
func scrubbedBody(v *Set, coding string, body io.Reader) (io.Reader, error) {
	resp := &http.Response{Header: http.Header{"Content-Encoding": {coding}}, Body: io.NopCloser(body)}
	err := v.ScrubResponse(resp, nil)
	return resp.Body, err
}

func TestScrubKnowsTheUsualSpellings(t *testing.T) {
	v := setWith(testValue)
	for _, echo := range []string{
		testValue, url.QueryEscape(testValue), url.PathEscape(testValue),
		`r3al%2fk%2by+%22of%22+a%26b%3e%3f~0123456789`, `r3al\/k+y \"of\" a&b>?~0123456789`, `r3al/k+y \"of\" a\u0026b\u003e?~0123456789`,
	} {
		if got := v.ScrubText("<" + echo + ">"); got != "<"+testPlaceholder+">" {
			t.Errorf("%s became %s", echo, got)
		}
	}
	for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		for _, before := range []string{"", "a", "ab"} {
			got, _ := alphabet.DecodeString(v.ScrubText(alphabet.EncodeToString([]byte(before + testValue + "tail"))))
			if !strings.Contains(string(got), testPlaceholder[1:len(testPlaceholder)-1]) || strings.Contains(string(got), testValue[1:9]) {
				t.Errorf("base64 after %q became %q", before, got)
			}
		}
	}
}

func TestScrubRemembersEarlierValuesAndBasicTokens(t *testing.T) {
	value := "first-value"
	v := New([]Secret{testSecret(&value, "a.test")})
	value = "second-value"
	r := newRequest("a.test", basicLine("me:$"), "Range: bytes=0-3", "Accept-Encoding: br, gzip", "Sec-WebSocket-Extensions: permessage-deflate")
	sent := r.Header.Get("Authorization")
	if err := v.inject(parseTarget("a.test"), r); err != nil || len(r.Header) != 2 || r.Header.Get("Accept-Encoding") != "gzip" {
		t.Fatalf("got %v, %v", r.Header, err)
	}
	if got := v.ScrubText("first-value second-value " + r.Header.Get("Authorization")); got != testPlaceholder+" "+testPlaceholder+" "+sent {
		t.Errorf("got %s", got)
	}
}

// The small alphabet makes spellings overlap, and start again within each other.
func TestScrubAgreesWithReplacerOverAnyChunking(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(n int) (s string) {
		for range n {
			s += string(rune('a' + random.IntN(3)))
		}
		return s
	}
	for range 500 {
		v, pairs, text := &Set{}, []string(nil), ""
		for n := 1 + random.IntN(20); n > 0; n -= 1 + random.IntN(12) { // the longest first, as Replacer needs
			s := spelling{word(n), fmt.Sprintf("<%d>", n)}
			v.spellings, pairs = append(v.spellings, s), append(pairs, s.text, s.replacement)
		}
		for range 20 {
			s := v.spellings[random.IntN(len(v.spellings))].text
			text += word(random.IntN(30)) + s[:min(len(s), random.IntN(2*len(s)))]
		}
		var chunks []io.Reader
		for rest := text; rest != ""; {
			n := min(len(rest), 1+random.IntN(1<<random.IntN(8)))
			chunks, rest = append(chunks, strings.NewReader(rest[:n])), rest[n:]
		}
		got := must(io.ReadAll(must(scrubbedBody(v, "", io.MultiReader(chunks...)))))
		if want := strings.NewReplacer(pairs...).Replace(text); string(got) != want {
			t.Fatalf("%q in %s:\n got %s\nwant %s", pairs, text, got, want)
		}
	}
}

func TestScrubTreatsARightGuessLikeAWrongOne(t *testing.T) {
	m := setWith(testValue).matcher()
	for _, before := range []string{"", "q: ", strings.Repeat("x", 3*minWord)} {
		for n := 1; n < len(testValue); n++ {
			_, right := m.replace(nil, []byte(before+testValue[:n]), true)
			_, wrong := m.replace(nil, []byte(before+testValue[:n-1]+"Q"), true)
			if len(right) != len(wrong) || len(right) < n {
				t.Fatalf("after %d bytes, %d are held of a right guess and %d of a wrong one", n, len(right), len(wrong))
			}
		}
	}
}

func TestScrubFindsAValueAnywhereInALongWord(t *testing.T) {
	v := setWith(testValue)
	for cut := 0; cut < minWord+2*len(testValue); cut += 7 {
		text := strings.Repeat("x", minWord) + testValue + strings.Repeat("x", 2*minWord)
		from := io.MultiReader(strings.NewReader(text[:minWord+cut]), strings.NewReader(text[minWord+cut:]))
		if got := string(must(io.ReadAll(must(scrubbedBody(v, "", from))))); got != v.ScrubText(text) || strings.Contains(got, testValue) {
			t.Fatalf("cut at %d: got %s", cut, got)
		}
	}
}

func TestScrubHoldsBackOnlyAnUnfinishedWord(t *testing.T) {
	const event = "data: one\n\n"
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	must(io.WriteString(w, event+testValue[:12]))
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	for coding, start := range map[string]string{"": event + testValue[:12], "gzip": zipped.String()} {
		from, to := io.Pipe()
		go io.WriteString(to, start) //nolint:errcheck // the reader shows what arrived
		body, buffer := must(scrubbedBody(setWith(testValue), coding, from)), make([]byte, 100)
		if n := must(body.Read(buffer)); string(buffer[:n]) != event {
			t.Errorf("%q: got %q", coding, buffer[:n])
		}
		to.CloseWithError(fmt.Errorf("bad chunk %s", testValue))
		if rest, err := io.ReadAll(body); len(rest) > 0 || err == nil || strings.Contains(err.Error(), testValue) {
			t.Errorf("%q, once broken: got %q, %v", coding, rest, err)
		}
	}
}

func checkCoding(t *testing.T, coding string, compress func(io.Writer) io.WriteCloser) {
	t.Helper()
	var coded bytes.Buffer
	w := compress(&coded)
	must(io.WriteString(w, strings.Repeat(testValue+"\n", 5000)))
	w.Close()
	for sent, want := range map[string]string{coded.String(): strings.Repeat(testPlaceholder+"\n", 5000), "": ""} {
		got, err := io.ReadAll(must(scrubbedBody(setWith(testValue), coding, iotest.OneByteReader(strings.NewReader(sent)))))
		if err != nil || string(got) != want {
			t.Errorf("%s: got %.80q, %v", coding, got, err)
		}
	}
	if _, err := io.ReadAll(must(scrubbedBody(setWith(testValue), coding, io.LimitReader(&coded, int64(coded.Len()/2))))); err == nil {
		t.Errorf("%s: half a body looks complete", coding)
	}
}

func TestScrubDecodesOrRefuses(t *testing.T) {
	checkCoding(t, "GZIP", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
	checkCoding(t, "identity, deflate", func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) })
	checkCoding(t, "deflate", func(w io.Writer) io.WriteCloser { return must(flate.NewWriter(w, 1)) })
	for _, coding := range []string{"compress", "gzip, gzip, gzip", testValue} {
		if _, err := scrubbedBody(setWith(testValue), coding, strings.NewReader("x")); err == nil || strings.Contains(err.Error(), "r3al") {
			t.Errorf("%s: got %v", coding, err)
		}
	}
}

func TestScrubCoversAWholeResponse(t *testing.T) {
	const value = "the-real-value"
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "/?k="+value)
		w.Header().Set("X-"+value, "1")
		if r.URL.Path == "/trailer" {
			w.Header().Set(http.TrailerPrefix+"Echo", value)
		}
		fmt.Fprint(w, value)
	}))
	defer origin.Close()
	for _, c := range []struct {
		method, path string
		length       int
		echoes       int
	}{{"GET", "/", -1, 3}, {"GET", "/trailer", -1, 4}, {"HEAD", "/", len(value), 2}} {
		resp, err := origin.Client().Do(must(http.NewRequest(c.method, origin.URL+c.path, nil)))
		if err != nil {
			t.Fatal(err)
		}
		resp.Status += value
		if err := setWith(value).ScrubResponse(resp, nil); err != nil {
			t.Fatal(err)
		}
		body := must(io.ReadAll(resp.Body))
		resp.Body.Close()
		all := strings.ToLower(fmt.Sprint(resp.Status, resp.Header, string(body), resp.Trailer))
		if strings.Contains(all, value) || strings.Count(all, testPlaceholder) != c.echoes ||
			resp.ContentLength != int64(c.length) || strings.Contains(all, "content-length") != (c.length >= 0) {
			t.Errorf("%v: got length %d and %s", c, resp.ContentLength, all)
		}
	}
}

func TestScrubFrames(t *testing.T) {
	short := func(first byte, payload string) string { return string([]byte{first, byte(len(payload))}) + payload }
	long := strings.Repeat(",", wsMaxPiece-5)
	for sent, want := range map[string]string{
		short(0x81, testValue) + short(0x82, ""): short(0x81, testPlaceholder) + short(0x82, ""),
		short(0x81, testValue[:9]):               short(0x81, testValue[:9]),
		short(0x01, ","+testValue[:9]) + short(0x89, testValue) + short(0x80, testValue[9:]): short(0x01, ",") + short(0x89, testPlaceholder) + short(0x80, testPlaceholder),
		"\x81\x7e\x00\x82" + long[:100] + testValue:                                          "\x81\x7e\x00\x85" + long[:100] + testPlaceholder,
		"\x82\x7f\x00\x00\x00\x00\x00\x10\x00\x19" + long + testValue:                        "\x02\x7f\x00\x00\x00\x00\x00\x0f\xff\xfb" + long + short(0x80, testPlaceholder),
	} {
		if got, err := io.ReadAll(setWith(testValue).ScrubFrames(iotest.HalfReader(strings.NewReader(sent)))); err != nil || string(got) != want {
			t.Errorf("%.80q became %.80q, %v", sent, got, err)
		}
	}
	for _, sent := range []string{short(0xc1, "compressed"), "\x81\x81maskx", "\x89\x7e\x01\x00", short(0x81, testValue)[:20]} {
		if got, err := io.ReadAll(setWith(testValue).ScrubFrames(strings.NewReader(sent))); err == nil || len(got) > 0 {
			t.Errorf("%q became %q, %v", sent, got, err)
		}
	}
}

func BenchmarkScrub(b *testing.B) {
	data := make([]byte, 16<<20)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	v := setWith("ghp_0123456789abcdefghijklmnopqrstuvwxyz")
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		must(io.Copy(io.Discard, must(scrubbedBody(v, "", bytes.NewReader(data)))))
	}
}
