package headless

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// codexParser reads the output of codex exec --json. What Codex calls a turn
// is the whole task, and it does not mark the model's replies. So here a turn
// is a tool call with the messages that lead up to it, or the final answer.
type codexParser struct {
	inMessage bool // a message has begun this turn
	answer    string
}

type codexLine struct {
	Type, Message string
	Error         struct{ Message string }
	Item          codexItem
	Usage         codexUsage
}

type codexUsage struct {
	Input      number `json:"input_tokens"` // with the cached ones
	Output     number `json:"output_tokens"`
	CacheRead  number `json:"cached_input_tokens"`
	CacheWrite number `json:"cache_write_input_tokens"`
}

func (u codexUsage) tokens() Tokens {
	used := tokensOf(u.Input, u.Output, u.CacheRead, u.CacheWrite)
	return used.minus(Tokens{Input: used.CacheRead + used.CacheWrite})
}

type codexItem struct {
	Type, Text, Message, Status  string
	Command, Query, Server, Tool string
	Output                       string `json:"aggregated_output"`
	ExitCode                     int    `json:"exit_code"`
	Arguments, Result            json.RawMessage
	Error                        struct{ Message string }
	Changes                      boundedList[struct{ Kind, Path string }]
}

func (d *codexParser) read(data []byte, p *state) error {
	line, err := decode[codexLine](data)
	if err != nil {
		return err
	}
	switch line.Type {
	case "turn.started":
		p.clearResult()
	case "item.started":
		d.started(line.Item, p)
	case "item.completed":
		d.completed(line.Item, p)
	case "error":
		p.unavailable = mentionsOutage(line.Message) // it may be stopped while it retries
		p.emit(Error, line.Message)
	case "turn.failed":
		p.finish(Failed, firstCause(line.Error.Message, p.lastError))
		p.limited, p.unavailable = mentionsLimit(p.text), mentionsOutage(p.text)
	case "turn.completed":
		p.tokens = p.tokens.max(line.Usage.tokens())
		p.output = extractObject(d.answer)
		p.finish(Finished, d.answer)
	}
	return nil
}

// mentionsLimit goes by the words, as Codex's errors have no code.
func mentionsLimit(message string) bool {
	message = strings.ToLower(message)
	return strings.Contains(message, "usage limit") || strings.Contains(message, "rate limit") || strings.Contains(message, "429 too many requests")
}

// outageWords are Codex's for the errors that it gives without their HTTP status.
var outageWords = []string{
	"experiencing high demand", "is at capacity",
	"stream disconnected", "connection failed", "error while reading the server response", "request timed out",
	"could not be refreshed", "failed to refresh token",
}

func mentionsOutage(message string) bool {
	message = strings.ToLower(message)
	for _, before := range []string{"unexpected status ", "last status: "} {
		var status int
		_, rest, _ := strings.Cut(message, before)
		if _, err := fmt.Sscanf(rest, "%d", &status); err == nil {
			return isTransient(status)
		}
	}
	return slices.ContainsFunc(outageWords, func(words string) bool { return strings.Contains(message, words) })
}

// extractObject returns the JSON object of an answer, around which models like to put
// a fence or a sentence. It is "" if there is none.
func extractObject(answer string) string {
	start, end := strings.Index(answer, "{"), strings.LastIndex(answer, "}")+1
	if start < 0 || end <= start || !json.Valid([]byte(answer[start:end])) {
		return ""
	}
	return answer[start:end]
}

// started reports the calls that take time. The others are reported once complete,
// since only then are they sure to be described.
func (d *codexParser) started(item codexItem, p *state) {
	switch item.Type {
	case "command_execution":
		d.emitTurn(ToolCall, "shell: "+item.Command, p)
	case "mcp_tool_call":
		d.emitTurn(ToolCall, fmt.Sprintf("%s.%s: %s", item.Server, item.Tool, item.Arguments), p)
	case "collab_tool_call":
		d.emitTurn(ToolCall, item.Tool, p)
	}
}

func (d *codexParser) completed(item codexItem, p *state) {
	switch item.Type {
	case "agent_message":
		d.answer = item.Text
		d.emitTurn(Message, item.Text, p)
	case "reasoning":
		p.emit(Other, "thinking: "+item.Text)
	case "error": // a warning, after which it goes on
		p.emit(Other, item.Message)
	case "command_execution":
		if item.ExitCode != 0 {
			item.Output = fmt.Sprintf("failed: exit code %d\n%s", item.ExitCode, item.Output)
		}
		p.emit(ToolResult, item.Output)
	case "mcp_tool_call":
		p.emit(ToolResult, cmp.Or(item.Error.Message, string(item.Result)))
	case "web_search":
		d.emitTurn(ToolCall, "search: "+item.Query, p)
	case "file_change":
		changes := make([]string, len(item.Changes))
		for i, change := range item.Changes {
			changes[i] = change.Kind + " " + change.Path
		}
		d.emitTurn(ToolCall, "edit: "+strings.Join(changes, ", "), p)
		p.emit(ToolResult, item.Status)
	}
}

// emitTurn reports something that the model did, and counts the turn that it begins.
func (d *codexParser) emitTurn(kind Kind, text string, p *state) {
	p.clearResult()
	if !d.inMessage {
		p.turns++
	}
	d.inMessage = kind == Message
	p.emit(kind, text)
}
