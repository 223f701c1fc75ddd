package testnet

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// An outage is how a model's API fails for a while: with an HTTP status, by
// "drop"ping the connection, by "cut"ting its stream short, or with an error "event".
type outage string

func (o outage) serve(w http.ResponseWriter) {
	const overloaded = `{"type":"overloaded_error","code":"server_is_overloaded","message":"Overloaded"}`
	status, err := strconv.Atoi(string(o))
	if err != nil {
		var events eventStream
		if o == "event" { // as each of the two APIs has it
			events.add("error", `,"error":`+overloaded)
			events.add("response.failed", `,"response":{"error":`+overloaded+`}`)
		}
		if o == "drop" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_ = send(w, events.String())
		return
	}
	cause := `{"type":"api_error","message":"come back later"}`
	switch status {
	case http.StatusUnauthorized:
		cause = `{"type":"authentication_error","code":"token_expired","message":"OAuth token has expired."}`
	case http.StatusServiceUnavailable, 529:
		cause = overloaded
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"type":"error","error":%s}`, cause)
}

// A usageLimit is an account's spent usage.
type usageLimit struct{ reset time.Time } // zero if the API names none

// readLimit returns nil if there is no such file. One with a number of seconds
// is a limit that ends that long after the file was written.
func readLimit(file string) *usageLimit {
	info, err := os.Stat(file)
	if err != nil {
		return nil
	}
	text, _ := os.ReadFile(file) // then it names no reset
	seconds, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return &usageLimit{}
	}
	if reset := info.ModTime().Add(time.Duration(seconds) * time.Second).Truncate(time.Second); time.Now().Before(reset) {
		return &usageLimit{reset}
	}
	return nil
}

// serve says that a retry is of no use, and names the reset as each of the APIs does.
func (l usageLimit) serve(w http.ResponseWriter, kind string) {
	h, more := w.Header(), ""
	h.Set("Content-Type", "application/json")
	h.Set("X-Should-Retry", "false")
	if !l.reset.IsZero() {
		h.Set("Retry-After", strconv.Itoa(int(time.Until(l.reset).Seconds())+1))
		h.Set("Anthropic-Ratelimit-Unified-Status", "rejected")
		h.Set("Anthropic-Ratelimit-Unified-Representative-Claim", "five_hour")
		h.Set("Anthropic-Ratelimit-Unified-Reset", strconv.FormatInt(l.reset.Unix(), 10))
		h.Set("X-Codex-Primary-Used-Percent", "100")
		h.Set("X-Codex-Primary-Reset-At", strconv.FormatInt(l.reset.Unix(), 10))
		more = fmt.Sprintf(`,"resets_at":%d`, l.reset.Unix())
	}
	w.WriteHeader(http.StatusTooManyRequests)
	fmt.Fprintf(w, `{"type":"error","error":{"type":%q,"message":"come back later"%s}}`, kind, more)
}
