package testnet

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
)

// messages mocks Anthropic's Messages API; see [conversation.next] for what it says.
func messages(w http.ResponseWriter, r *http.Request) {
	var c conversation
	if err := json.NewDecoder(r.Body).Decode(&c); err != nil {
		refuse(w, err)
		return
	}
	next := c.next()
	if next.stall != "" {
		_ = os.WriteFile(next.stall, []byte("stalled\n"), 0o644) // the test awaits it
		<-r.Context().Done()
		return
	}
	if next.outage != "" {
		next.outage.serve(w)
		return
	}
	if next.limit != nil {
		next.limit.serve(w, "rate_limit_error")
		return
	}
	if next.failure != "" {
		fail(w, http.StatusPaymentRequired, next.failure)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_ = send(w, next.messageEvents(c.Model)) // the client reports a short stream
}

// messageEvents is the turn as the Messages API streams it.
func (t turn) messageEvents(model string) string {
	block, stop := `{"type":"text","text":""}`, "end_turn"
	delta := `{"type":"text_delta","text":` + quote(t.answer) + `}`
	if t.tool != "" {
		block, stop = `{"type":"tool_use","id":"toolu_`+rand.Text()+`","name":`+quote(t.tool)+`,"input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + quote(t.input) + `}`
	}
	var events eventStream
	events.add("message_start", `,"message":{"id":"msg_`+rand.Text()+`","type":"message","role":"assistant","model":`+quote(model)+
		`,"content":[],"usage":{"input_tokens":100,"output_tokens":1}}`)
	events.add("content_block_start", `,"index":0,"content_block":`+block)
	events.add("content_block_delta", `,"index":0,"delta":`+delta)
	events.add("content_block_stop", `,"index":0`)
	events.add("message_delta", `,"delta":{"stop_reason":"`+stop+`"},"usage":{"output_tokens":20}`)
	events.add("message_stop", "")
	return events.String()
}

func quote(s string) string {
	text, _ := json.Marshal(s) // every string has an encoding
	return string(text)
}
