package testnet

import (
	"fmt"
	"net/http"
	"strconv"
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
