package audit

import (
	"errors"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"sbx/allowlists"
)

// A Kind says how a request arrived, such as "connect" or "http".
type Kind string

// KindDNS is the kind of a look-up, whose target has a name and no port.
const KindDNS Kind = "dns"

// A Request is what is known before anything is dialled.
type Request struct {
	Time         time.Time
	Kind         Kind
	Target       allowlists.Target
	Decision     allowlists.Decision
	Method, Path string
	Misdirected  string // the name of a secret whose placeholder it took to another host
	Intercepted  bool   // it is a tunnel whose requests get rows of their own
}

// A Completion is what is known when a request has ended.
type Completion struct {
	Decision           allowlists.Decision // the final one; if zero, the request's stands
	Address            netip.Addr
	Status             int
	BytesUp, BytesDown int64
	Duration           time.Duration
	Err                error
	Misdirected        string    // as in Request, if it was seen only later
	RetryAt            time.Time // when the reply said to try again, if it did

	// Open says that the request goes on, and that only the bytes so far count.
	Open bool
}

// The agent chooses these texts, so their length is limited.
const (
	maxMethod = 32
	maxPath   = 1024
	maxError  = 512
)

// Begin returns once the request's row is committed. If it fails, the request
// must not go out. finish completes the row; it is called once, after any
// calls with Open, and does not block.
func (r *Recorder) Begin(request Request) (finish func(Completion), err error) {
	path, _, _ := strings.Cut(request.Path, "?")
	request.Method, request.Path = clip(request.Method, maxMethod), clip(path, maxPath)
	row := &row{Request: request, recorder: r}
	if request.Decision.Verdict == allowlists.Denied {
		r.denials.collapse(row)
	}
	if err := r.db.writer.begin(row); err != nil {
		return nil, err
	}
	if row.counted != nil {
		return func(Completion) {}, nil
	}
	return func(outcome Completion) {
		if outcome.Decision.Verdict == "" {
			outcome.Decision = request.Decision
		}
		r.db.writer.end(rowEnd{row, outcome})
	}, nil
}

func errorText(err error) string {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL has the query string
	}
	if err == nil {
		return ""
	}
	return clip(err.Error(), maxError)
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}
