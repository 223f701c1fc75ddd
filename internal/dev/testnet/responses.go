package testnet

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
)

// An item is one entry of the input to the Responses API.
type item struct {
	Type    string
	Role    string
	Content content
	Output  content // of a function call
}

// responses mocks OpenAI's Responses API, with the script of [conversation.next].
func responses(w http.ResponseWriter, r *http.Request) {
	var request struct{ Input []item }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		refuse(w, err)
		return
	}
	c := conversation{Tools: []tool{{shellTool}}}
	for _, i := range request.Input {
		c.Messages = append(c.Messages, i.message())
	}
	next := c.next()
	if next.outage != "" {
		next.outage.serve(w)
		return
	}
	if next.limit != nil {
		next.limit.serve(w, "usage_limit_reached")
		return
	}
	if next.failure != "" {
		fail(w, http.StatusBadRequest, next.failure) // Codex would retry a 402
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_ = send(w, next.responseEvents()) // the client reports a short stream
}

// message is the item as the Messages API would have it.
func (i item) message() message {
	switch i.Type {
	case "function_call":
		return message{Role: "assistant"}
	case "function_call_output":
		return message{Role: "user", Content: content{{Type: "tool_result", Content: i.Output}}}
	default:
		return message{Role: i.Role, Content: i.Content}
	}
}

// responseEvents is the turn as the Responses API streams it.
func (t turn) responseEvents() string {
	output := `{"type":"message","role":"assistant","content":[{"type":"output_text","text":` + quote(t.answer) + `}]}`
	if t.command != "" {
		output = `{"type":"function_call","name":"exec_command","call_id":"call_` + rand.Text() +
			`","arguments":` + quote(`{"cmd":`+quote(t.command)+`,"login":false}`) + `}`
	}
	response := `,"response":{"id":"resp_` + rand.Text() + `"`
	var events eventStream
	events.add("response.created", response+`}`)
	events.add("response.output_item.done", `,"item":`+output)
	events.add("response.completed", response+`,"usage":{"input_tokens":100,"output_tokens":20,"total_tokens":120}}`)
	return events.String()
}
