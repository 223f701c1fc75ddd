package sniff

import (
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	"sbx/allowlists"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// prefixed returns s after its length, in size bytes.
func prefixed(size int, s string) string {
	n := len(s)
	return string([]byte{byte(n >> 16), byte(n >> 8), byte(n)}[3-size:]) + s
}

func nameEntry(name string) string { return "\x00" + prefixed(2, name) }
func nameExtension(entries ...string) string {
	return "\x00\x00" + prefixed(2, prefixed(2, strings.Join(entries, "")))
}

// helloStart is a version, a random, no session, a cipher suite and no compression.
var helloStart = "\x03\x03" + strings.Repeat("r", randomSize) + "\x00" + "\x00\x02\xc0\x2f" + "\x01\x00"

func helloWith(extensions string) string {
	return "\x01" + prefixed(3, helloStart+prefixed(2, extensions))
}
func helloFor(name string) string { return helloWith(nameExtension(nameEntry(name))) }

func record(body string) string { return "\x16\x03\x01" + prefixed(2, body) }

func records(body string, size int) (out string) {
	for part := range slices.Chunk([]byte(body), size) {
		out += record(string(part))
	}
	return out
}

const (
	warning      = "\x15\x03\x01\x00\x02\x01\x5a"
	changeCipher = "\x14\x03\x03\x00\x01\x01"
	earlyData    = "\x17\x03\x03\x00\x05early"
)

func serverHelloWith(random string) string { return "\x02" + prefixed(3, "\x03\x03"+random+"\x00") }

var errForbidden = errors.New("forbidden name")

func allowingA() *HelloFilter {
	return NewHelloFilter(443, func(name allowlists.Target) error {
		if name.Host() != "a.test" {
			return errForbidden
		}
		return nil
	})
}

// drip feeds input to a filter in pieces, and returns what it lets through.
func drip(f Filter, input string, size func() int) (sent string, done bool, err error) {
	for input != "" && !done && err == nil {
		n := min(size(), len(input))
		var out []byte
		out, done, err = f.Feed([]byte(input[:n]))
		sent, input = sent+string(out), input[n:]
	}
	if done {
		sent += input
	}
	return sent, done, err
}

// cuts are ways for TCP to divide a stream.
func cuts() []func() int {
	random := rand.New(rand.NewPCG(1, 2))
	return []func() int{func() int { return 32 << 10 }, func() int { return 1 }, func() int { return 1 + random.IntN(20) }}
}

// framings are ways to send a hello that some server takes.
var framings = map[string]func(hello string) string{
	"one record":     record,
	"tiny records":   func(h string) string { return records(h, 1) },
	"warning first":  func(h string) string { return warning + record(h) },
	"empty first":    func(h string) string { return record("") + record(h) },
	"cipher first":   func(h string) string { return changeCipher + record(h) },
	"warning within": func(h string) string { return record(h[:9]) + warning + record(h[9:]) },
	"version zero":   func(h string) string { return "\x16\x00\x00" + prefixed(2, h) },
	"odd versions":   func(h string) string { return "\x15\x0f\xff\x00\x02\x01\x5a\x16\xff\xff" + prefixed(2, h) },
}

func TestHelloFilterFindsTheNameHoweverItIsCut(t *testing.T) {
	for name, frame := range framings {
		for _, cut := range cuts() {
			good := frame(helloFor("A.test."))
			if sent, _, err := drip(allowingA(), good, cut); sent != good || err != nil {
				t.Errorf("%s: an allowed name sent %q, with the error %v", name, sent, err)
			}
			if sent, _, err := drip(allowingA(), frame(helloFor("b.test")), cut); sent != "" || !errors.Is(err, errForbidden) {
				t.Errorf("%s: another name sent %q, with the error %v", name, sent, err)
			}
		}
	}
}

var badHellos = map[string]string{
	"two names":        record(helloWith(nameExtension(nameEntry("a.test"), nameEntry("b.test")))),
	"two extensions":   record(helloWith(nameExtension(nameEntry("b.test")) + nameExtension(nameEntry("a.test")))),
	"other name type":  record(helloWith(nameExtension("\x01" + prefixed(2, "a.test")))),
	"empty list":       record(helloWith(nameExtension())),
	"empty name":       record(helloFor("")),
	"zero byte":        record(helloFor("b.test\x00a.test")),
	"name with a port": record(helloFor("a.test:443")),
	"full-width name":  record(helloFor("ａ.test")),
	"short extension":  record(helloWith("\x00\x10\x00\x09x")),
	"bytes after":      record("\x01" + prefixed(3, helloStart+prefixed(2, "")+nameExtension(nameEntry("b.test")))),
	"short body":       record("\x01" + prefixed(3, "\x03\x03")),
	"two in a record":  record(helloFor("a.test") + helloFor("b.test")),
	"other message":    record("\x00\x00\x00\x00") + record(helloFor("b.test")),
	"data first":       earlyData + record(helloFor("b.test")),
	"junk within":      record(helloFor("b.test")[:9]) + "junk",
	"huge hello":       record("\x01\x01\x00\x01"),
	"huge record":      "\x16\x03\x01\xff\xff",
	"endless warnings": strings.Repeat(warning, maxHeld/len(warning)+1),
}

func TestHelloFilterRefusesWhatItCannotCheck(t *testing.T) {
	for name, input := range badHellos {
		for _, cut := range cuts() {
			if sent, _, err := drip(allowingA(), input, cut); sent != "" || !errors.Is(err, ErrBadHello) {
				t.Errorf("%s: sent %.40q, with the error %v", name, sent, err)
			}
		}
	}
}

func TestHelloFilterPassesWhatNamesNobody(t *testing.T) {
	for _, input := range []string{
		"G", "\x00", "\x80", "\x16\x01\x00\x00\x07\x00", "\x17\x00\x00\x01\x00", "\x16\x00\x00\x00\x00\x00",
		record(helloWith("")), record("\x01" + prefixed(3, helloStart)),
		records(helloWith("\x00\x15"+prefixed(2, strings.Repeat("\x16", 40_000))), 1<<14),
	} {
		for _, cut := range cuts() {
			if sent, _, err := drip(allowingA(), input, cut); sent != input || err != nil {
				t.Errorf("%.40q: sent %.40q, with the error %v", input, sent, err)
			}
		}
	}
}

func TestHelloFilterChecksASecondHello(t *testing.T) {
	retry := serverHelloWith(retryRandom)
	first := record(helloFor("a.test")) + changeCipher + earlyData
	for _, fromOrigin := range []string{"", record(retry), warning + records(retry, 1)} {
		for _, cut := range cuts() {
			for name, want := range map[string]error{"a.test": nil, "b.test": errForbidden} {
				hellos := allowingA()
				if sent, _, _ := drip(hellos, first, cut); sent != first {
					t.Fatalf("sent %q", sent)
				}
				if sent, _, _ := drip(hellos.Replies(), fromOrigin, cut); sent != fromOrigin {
					t.Fatalf("of the origin's bytes, %q were sent", sent)
				}
				sent, done, err := drip(hellos, records(helloFor(name), 7), cut)
				if !errors.Is(err, want) || done != (want == nil) || done == (sent == "") {
					t.Errorf("after %q, a hello for %s sent %q, with the error %v", fromOrigin, name, sent, err)
				}
			}
		}
	}
}

func FuzzHello(f *testing.F) {
	for _, frame := range framings {
		f.Add(frame(helloFor("a.test")), uint8(0))
		f.Add(frame(helloFor("b.test")), uint8(9))
	}
	for _, input := range badHellos {
		f.Add(input[:min(len(input), 500)], uint8(255))
	}
	f.Fuzz(func(t *testing.T, input string, size uint8) {
		sent, _, err := drip(allowingA(), input, func() int { return 1 + int(size) })
		if !strings.HasPrefix(input, sent) {
			t.Fatalf("sent %q", sent)
		}
		if _, _, wholeErr := drip(allowingA(), input, func() int { return len(input) }); (err == nil) != (wholeErr == nil) {
			t.Fatalf("in pieces the error is %v, and whole it is %v", err, wholeErr)
		}
		if name := nameSeenByServer(sent); name != "" && must(ParseServerName(name, 443)).Host() != "a.test" {
			t.Fatalf("crypto/tls reads the name %q", name)
		}
		asksForRetry([]byte(input))
	})
}

// script is a connection that reads from a string and drops what is written.
type script struct {
	net.Conn
	io.Reader
}

func (s script) Read(p []byte) (int, error)  { return s.Reader.Read(p) }
func (s script) Write(p []byte) (int, error) { return len(p), nil }

func nameSeenByServer(input string) (name string) {
	_ = tls.Server(script{Reader: strings.NewReader(input)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, io.EOF
		},
	}).Handshake()
	return name
}

func TestOddFramingsAreARealWayIn(t *testing.T) {
	for _, name := range []string{"tiny records", "warning first", "warning within", "version zero"} {
		if got := nameSeenByServer(framings[name](helloFor("b.test"))); got != "b.test" {
			t.Errorf("%s: crypto/tls reads %q", name, got)
		}
	}
}
