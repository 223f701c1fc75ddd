package testnet

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/websocket"
)

// A Visit is a request as an origin saw it.
type Visit struct {
	Method        string
	URL           string // with the host of the Host header
	Authorization string
}

// origin is the website that every name serves.
func (n *Network) origin() (http.Handler, error) {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", hello)
	mux.HandleFunc("/hello/", hello)
	mux.HandleFunc("/headers", headers)
	mux.HandleFunc("/redirect", redirect)
	mux.HandleFunc("/status/{code}", status)
	mux.HandleFunc("/bytes/{count}", zeros)
	mux.HandleFunc("/stream", stream)
	mux.HandleFunc("/clock", clock)
	mux.HandleFunc("/echo", echo)
	mux.HandleFunc("/digest", digest)
	mux.Handle("/socket", websocket.Server{Handler: echoFrames})
	mux.Handle("/git/", n.gitServer("/git"))
	if err := addRegistries(mux); err != nil {
		return nil, err
	}
	return n.recorded(demandToken(mux)), nil
}

// recorded notes each request as a [Visit].
func (n *Network) recorded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.visits.add(Visit{Method: r.Method, URL: baseURL(r) + r.URL.RequestURI(), Authorization: r.Header.Get("Authorization")})
		next.ServeHTTP(w, r)
	})
}

// baseURL is the scheme and host that the client asked for.
func baseURL(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

func hello(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "hello from %s\n", r.Host)
}

func headers(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "Host: %s\n", r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			fmt.Fprintf(w, "%s: %s\n", name, value)
		}
	}
}

func redirect(w http.ResponseWriter, r *http.Request) {
	http.Redirect(w, r, r.FormValue("to"), http.StatusFound)
}

func status(w http.ResponseWriter, r *http.Request) {
	code, err := strconv.Atoi(r.PathValue("code"))
	if err != nil || code < 200 || code > 599 {
		http.Error(w, "not a status", http.StatusBadRequest)
		return
	}
	http.Error(w, "the origin says "+strconv.Itoa(code), code)
}

func zeros(w http.ResponseWriter, r *http.Request) {
	left, err := strconv.Atoi(r.PathValue("count"))
	if err != nil || left < 0 {
		http.Error(w, "not a count", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(left))
	block := make([]byte, min(left, 256<<10))
	if r.FormValue("as") == "noise" {
		_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	}
	for left > 0 && err == nil {
		var written int
		written, err = w.Write(block[:min(left, len(block))])
		left -= written
	}
}

// stream sends a line at once and then one each ?every=DURATION, until the
// client goes.
func stream(w http.ResponseWriter, r *http.Request) {
	every, err := time.ParseDuration(r.FormValue("every"))
	if err != nil || every <= 0 {
		every = 50 * time.Millisecond
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	for tick := 1; ; tick++ {
		if err := send(w, fmt.Sprintf("{\"tick\":%d}\n", tick)); err != nil {
			return
		}
		select {
		case <-time.After(every):
		case <-r.Context().Done():
			return
		}
	}
}

// clock sends the time, in nanoseconds since 1970, as a server-sent event each
// millisecond, until the client goes.
func clock(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for send(w, fmt.Sprintf("data: %d\n\n", time.Now().UnixNano())) == nil {
		time.Sleep(time.Millisecond)
	}
}

// send writes text and flushes it to the client.
func send(w http.ResponseWriter, text string) error {
	if _, err := io.WriteString(w, text); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}
