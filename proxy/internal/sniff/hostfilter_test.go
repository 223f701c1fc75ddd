package sniff

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/net/http2/hpack"

	"sbx/allowlists"
)

// tape is a connection that reads from a script and keeps what is written.
type tape struct {
	net.Conn
	in   io.Reader
	sent strings.Builder
}

func (t *tape) Read(p []byte) (int, error)      { return t.in.Read(p) }
func (t *tape) Write(p []byte) (int, error)     { return t.sent.Write(p) }
func (t *tape) SetReadDeadline(time.Time) error { return nil }

func onlyA(host string) error {
	if target, err := allowlists.ParseTarget(host, 80); err != nil || target.Host() != "a.test" {
		return errForbidden
	}
	return nil
}

// filtered returns what a HostFilter that allows a.test lets through.
func filtered(in io.Reader) (string, error) {
	conn := &tape{in: in}
	rest, err := NewHostFilter(allowingA(), onlyA, noScanner{}).Copy(conn, conn, nil)
	if err != nil && !errors.Is(err, io.EOF) {
		return conn.sent.String(), err
	}
	return conn.sent.String() + string(rest) + string(must(io.ReadAll(in))), nil
}

type noScanner struct{}

func (noScanner) ScanHeader([]byte) {}
func (noScanner) Scan([]byte)       {}

func request(host string) string { return "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }

func wholeAndInPieces(input string) []io.Reader {
	return []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input))}
}

const (
	post     = "POST / HTTP/1.1\r\nHost: a.test\r\n"
	inChunks = post + "Transfer-Encoding: chunked\r\n\r\n"
	preface  = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
)

func frame(kind, flags byte, payload string) string {
	return prefixed(3, payload)[:3] + string([]byte{kind, flags, 0, 0, 0, 1}) + payload
}

func headerBlock(name, value string) string {
	var block bytes.Buffer
	must(0, hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: name, Value: value}))
	return block.String()
}

var harmless = []string{
	request("a.test") + "\r\n" + request("A.test.:8080"),
	"GET http://a.test?x HTTP/1.0\r\n\r\n",
	"OPTIONS * HTTP/1.1\r\nHost:\r\n\r\n",
	post + "Content-Length: 32\r\n\r\n" + request("b.test") + request("a.test"),
	inChunks + "20;x=\"y\"\r\n" + request("b.test") + "\r\n0\r\nSum: 1\r\n\r\n" + request("a.test"),
	preface + frame(0, 0, "b.test") + frame(frameHeaders, flagEndHeaders|flagPadded|flagPriority, "\x01sssss"+headerBlock(":authority", "a.test")+"p"),
	"SSH-2.0-OpenSSH_9.9 Debian\r\n\x00\x00", "EHLO b.test\r\n", "GET key\r\nGET other\r\n", "*1\r\n$4\r\nPING\r\n",
	"\x00\x00\x00\x08", "AMQP\x00", "ping",
}

var foreign = map[string]string{
	"Host":           request("b.test"),
	"after blanks":   "\r\n\r\n" + request("b.test"),
	"odd method":     "brew / HTTP/1.1\r\nhOsT:\tb.test \r\n\r\n",
	"bare newlines":  "GET / HTTP/1.0\nHost: b.test\n\n",
	"second Host":    post + "Host: b.test\r\n\r\n",
	"whole URL":      "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
	"behind a URL":   "GET http://a.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n",
	"user in a URL":  "GET http://a.test@b.test/ HTTP/1.1\r\n\r\n",
	"HTTP/0.9":       "GET http://b.test/\r\n",
	"CONNECT":        "CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
	"trailer":        inChunks + "0\r\nHost: b.test\r\n\r\n",
	"HTTP/2":         preface + frame(frameHeaders, flagEndHeaders, headerBlock(":authority", "b.test")),
	"HTTP/2, parted": preface + frame(frameHeaders, 0, headerBlock("host", "b.test")[:2]) + frame(frameContinuation, flagEndHeaders, headerBlock("host", "b.test")[2:]),
}

var ambiguous = map[string]string{
	"both framings":      post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	"two lengths":        post + "Content-Length: 0\r\nContent-Length: 32\r\n\r\n",
	"signed length":      post + "Content-Length: +32\r\n\r\n",
	"other encoding":     post + "Transfer-Encoding: identity, chunked\r\n\r\n",
	"chunks in 1.0":      "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
	"space before colon": post + "Host : b.test\r\n\r\n",
	"folded":             post + " b.test\r\n\r\n",
	"bare return":        post + "X: y\rHost: b.test\r\n\r\n",
	"tabs":               "GET\t/\tHTTP/1.1\r\n",
	"small letters":      "GET / http/1.1\r\n",
	"space in the path":  "GET / x HTTP/1.1\r\n",
	"no slashes":         "GET http:b.test HTTP/1.1\r\n\r\n",
	"chunk, bare end":    inChunks + "20\n",
	"chunk, too long":    inChunks + "1\r\nxx\r\n",
	"junk after":         request("a.test") + "\x00",
	"upgrade, no answer": post + "Upgrade: websocket\r\n\r\n\x81",
	"huge header":        post + strings.Repeat("X: y\r\n", MaxHeaderBytes/6),
	"huge method":        strings.Repeat("X", MaxHeaderBytes) + " / HTTP/1.1\r\nHost: a.test\r\n\r\n",
	"huge path":          "GET /" + strings.Repeat("x", MaxHeaderBytes),
	"huge padding":       strings.Repeat("\n", MaxHeaderBytes-2),
	"stray continuation": preface + frame(frameContinuation, flagEndHeaders, ""),
}

func TestHostFilterPassesWhatIsAllowedOrNotHTTP(t *testing.T) {
	for _, input := range harmless {
		for _, in := range wholeAndInPieces(input) {
			if sent, err := filtered(in); sent != input || err != nil {
				t.Errorf("%.80q: sent %.80q, with the error %v", input, sent, err)
			}
		}
	}
}

func TestHostFilterChecksEveryRequest(t *testing.T) {
	for name, input := range foreign {
		for _, before := range []string{"", request("a.test"), inChunks + "1\r\nx\r\n0\r\n\r\n"} {
			for _, in := range wholeAndInPieces(before + input) {
				sent, err := filtered(in)
				if !errors.Is(err, errForbidden) || !strings.HasPrefix(sent, before) || strings.Contains(sent, "b.test") {
					t.Errorf("%s: sent %q, with the error %v", name, sent, err)
				}
			}
		}
	}
}

func TestHostFilterRefusesWhatItCannotFollow(t *testing.T) {
	for name, input := range ambiguous {
		for _, in := range wholeAndInPieces(input + request("b.test")) {
			if sent, err := filtered(in); !errors.Is(err, ErrBadHTTP) || strings.Contains(sent, "b.test") {
				t.Errorf("%s: sent %.80q, with the error %v", name, sent, err)
			}
		}
	}
}

func FuzzHostFilter(f *testing.F) {
	for _, inputs := range []map[string]string{foreign, ambiguous} {
		for _, input := range inputs {
			f.Add(input[:min(len(input), 300)] + request("b.test"))
		}
	}
	f.Fuzz(func(t *testing.T, input string) {
		sent, _ := filtered(strings.NewReader(input))
		for server := bufio.NewReader(strings.NewReader(sent)); ; {
			r, err := http.ReadRequest(server)
			if err != nil || r.Method == HTTP2Method {
				return
			}
			if r.Host != "" && onlyA(r.Host) != nil {
				t.Fatalf("net/http reads the host %q in %q", r.Host, sent)
			}
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				return
			}
		}
	})
}

func TestLongFirstLineOfAnotherProtocolIsCarried(t *testing.T) {
	long := strings.Repeat("x", 100<<10)
	for _, input := range []string{
		long, long + "\n\x00", "SET key " + long + "\r\n", "GET " + long + "\r\n", "DELETE FROM " + long + " xHTTP/1.1\n",
		"PUT http://" + long + "\n", strings.Repeat("\n", len(long)) + "ping\n",
	} {
		for _, in := range wholeAndInPieces(input) {
			if sent, err := filtered(in); sent != input || err != nil {
				t.Errorf("%.20q: sent %d of %d bytes, with the error %v", input, len(sent), len(input), err)
			}
		}
	}
}

func TestLongRequestLineNeverEnds(t *testing.T) {
	long, wide := strings.Repeat("x", 100<<10), strings.Repeat(" ", 100<<10)
	for _, line := range []string{
		"GET /" + long + " HTTP/1.1", "brew /" + long + "\thttp/1.1", long + " / HTTP/1.1", "GET" + wide + "/ HTTP/1.1", "get / HTTP/1.1" + wide,
		"GET http://b.test/" + long, "GET" + wide + "hTTp://b.test/", wide + "\nGET / HTTP/1.1", "POST http://b.test/" + long + " x HTTP/1.0",
		request("a.test") + long,
	} {
		for _, in := range wholeAndInPieces(line + "\r\nHost: b.test\r\n\r\n") {
			if sent, err := filtered(in); !errors.Is(err, ErrBadHTTP) || len(sent) > len(line) {
				t.Errorf("%.20q: sent %d of %d bytes, with the error %v", line, len(sent), len(line), err)
			}
		}
	}
}
