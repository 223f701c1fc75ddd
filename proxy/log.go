package proxy

import (
	"net/netip"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/text/printable"
)

// Recorder is the log. It is called from many goroutines at once.
type Recorder interface {
	// Begin returns once the request's row is committed. If it succeeds,
	// finish is called exactly once with the final Outcome. Calls with
	// Outcome.Open may come before it. It must not block.
	Begin(Request) (finish func(Outcome), err error)
}

// Kind says how a request arrived.
type Kind string

// The kinds of request.
const (
	KindConnect Kind = "connect" // a CONNECT tunnel, or a server name seen in one
	KindHTTP    Kind = "http"    // a plain HTTP request, or one in an intercepted tunnel
	KindTCP     Kind = "tcp"     // a captured connection or a name seen in one, or a host port
	KindDNS     Kind = "dns"     // a look-up that was refused, or of SRV or TXT records; its target has no port
)

// Request is what is known before anything is resolved or dialled.
type Request struct {
	Time     time.Time
	Kind     Kind
	Target   allowlists.Target
	Decision allowlists.Decision

	// Method and Path are set for KindHTTP. They are printable and bounded,
	// and Path has no query string. If a request rule refused a method that the
	// request counts as, such as a WebSocket's POST, Method is that one.
	Method, Path string

	// Misdirected names a secret whose placeholder is in the header or URL,
	// though Target is not one of its hosts.
	Misdirected string

	// Intercepted says that it is a tunnel in which each request is a Request of its own.
	Intercepted bool
}

// Outcome is how a request ended.
type Outcome struct {
	// Decision is final: the address guard may have overruled the first one.
	// A request that was connected and then lost its rule stays allowed, since
	// it carried data, and Err says why it was closed.
	Decision allowlists.Decision

	Address            netip.Addr // the one that was connected or refused, if any
	Status             int        // what the client was sent; 0 for KindTCP and KindDNS
	BytesUp, BytesDown int64      // an opaque tunnel's bytes, or the bodies'
	Duration           time.Duration

	// Misdirected is the Request's, or else names such a secret that was seen later.
	Misdirected string

	// RetryAt is when the origin said to try again, if it refused a KindHTTP request for now.
	RetryAt time.Time

	// Open says that the request goes on. Only Decision and the bytes so far are set.
	Open bool

	// Err says what went wrong, and is nil for a plain refusal. Its text holds
	// no query string, header or body.
	Err error
}

const (
	maxLoggedMethod = 32
	maxLoggedPath   = 512
)

// clip makes a client's text fit for the log.
func clip(s string, limit int) string {
	s = printable.Line(s[:min(len(s), limit)])
	return strings.ToValidUTF8(s[:min(len(s), limit)], "")
}
