package testnet

import (
	"encoding/json"
	"net/http"
)

// A geminiContent is one message of a request to Google's APIs.
type geminiContent struct {
	Role  string
	Parts []struct {
		Text             string
		FunctionResponse *struct{ Response json.RawMessage }
	}
}

// generate mocks streamGenerateContent, with the shell calls and answers of [conversation.next].
func generate(w http.ResponseWriter, r *http.Request) {
	var request struct{ Contents []geminiContent }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		refuse(w, err)
		return
	}
	c := conversation{Tools: []tool{{shellTool}}}
	for _, content := range request.Contents {
		c.Messages = append(c.Messages, content.message())
	}
	next := c.next()
	if next.limit != nil { // a quota for the day, which the client does not retry
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusTooManyRequests)
		_ = send(w, `{"error":{"code":429,"message":"come back later","status":"RESOURCE_EXHAUSTED","details":[`+
			`{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaId":"RequestsPerDay"}]}]}}`)
		return
	}
	part := `{"text":` + quote(next.answer) + `}`
	if next.command != "" {
		part = `{"functionCall":{"name":"run_shell_command","args":{"command":` + quote(next.command) + `}}}`
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_ = send(w, `data: {"candidates":[{"content":{"role":"model","parts":[`+part+`]},"finishReason":"STOP"}]}`+"\n\n") // the client reports a short stream
}

// message is the content as the Messages API would have it.
func (g geminiContent) message() message {
	m := message{Role: g.Role}
	if g.Role == "model" {
		m.Role = "assistant"
	}
	for _, part := range g.Parts {
		b := block{Type: "text", Text: part.Text}
		if part.FunctionResponse != nil {
			b = block{Type: "tool_result", Content: content{{Text: string(part.FunctionResponse.Response)}}}
		}
		m.Content = append(m.Content, b)
	}
	return m
}
