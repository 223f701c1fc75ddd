package headless

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"
)

// A Transcript reads the file in which an agent keeps one conversation, from where
// an earlier run left it. It is not safe for concurrent use.
type Transcript struct {
	Stream
	earlier state
}

// NewTranscript returns a Transcript that calls onEvent from Write. earlier is the
// end of what the file already held.
func NewTranscript(a Agent, earlier []byte, onEvent func(Event)) *Transcript {
	t := &Transcript{}
	switch a {
	case Codex:
		t.parser = codexTranscript{}
	case Gemini:
		t.parser = &geminiTranscript{}
	default:
		t.parser = &claudeTranscript{claudeParser{counted: map[messageKey]Tokens{}}}
	}
	_, _ = t.Write(earlier)
	t.earlier, t.state = t.state, state{onEvent: onEvent}
	return t
}

// A Progress is what a conversation has come to in this run.
type Progress struct {
	Turns  int
	Tokens Tokens
	Cost   *USD // nil if it is unknown

	Failure             string // the API's error, if nothing has followed it
	Limited, Overloaded bool
	Reset               time.Time // when the limit ends, if the agent says so
}

// Progress returns what has been read so far.
func (t *Transcript) Progress() Progress {
	p := Progress{Turns: t.turns, Tokens: t.tokens.max(t.billed.minus(t.earlier.billed)), Cost: t.cost}
	if t.cost != nil && t.earlier.cost != nil { // a resumed conversation counts on
		p.Cost = new(max(*t.cost-*t.earlier.cost, 0))
	}
	if t.end == Failed {
		p.Failure, p.Limited, p.Overloaded, p.Reset = t.text, t.limited, t.unavailable, t.reset
	}
	return p
}

// claudeTranscript reads lines that are much like those of stream-json.
type claudeTranscript struct{ claudeParser }

func (d *claudeTranscript) read(data []byte, p *state) error {
	type record struct {
		IsSidechain bool
		APIStatus   number `json:"apiErrorStatus"`
		QuotaLimits struct{ ResetsAt number }
		TotalCost   number `json:"totalCostUSD"`
	}
	line, err := decode[claudeLine](data)
	if err != nil || line.Type != "assistant" && line.Type != "user" && line.Type != "cost-state" {
		return err
	}
	switch more, _ := decode[record](data); {
	case more.IsSidechain:
	case line.Type == "cost-state":
		p.billed = line.billed()
		p.setCost(more.TotalCost)
	case line.Error != "":
		line.Status = more.APIStatus
		d.apply(line, p)
		p.finish(Failed, p.lastError)
		p.unavailable = p.unavailable && more.APIStatus.value != unauthorized
		if p.reset = (time.Time{}); more.QuotaLimits.ResetsAt.known {
			p.reset = time.Unix(more.QuotaLimits.ResetsAt.count(maxTokens), 0)
		}
	case line.Message.Model != "<synthetic>": // which the client writes when it resumes
		d.apply(line, p)
	}
	return nil
}

const unauthorized = 401

type codexTranscript struct{}

func (codexTranscript) read(data []byte, p *state) error {
	line, err := decode[struct {
		Type    string
		Payload struct {
			Type, Role, Name, Arguments, Input string
			Content                            boundedList[claudeBlock]
			Output                             json.RawMessage
			Usage                              codexUsage
			Error                              struct{ Message string }
		}
	}](data)
	switch item := line.Payload; cmp.Or(item.Type, line.Type) {
	case "token_usage_record":
		p.turns, p.tokens = p.turns+1, p.tokens.Plus(item.Usage.tokens())
	case "message":
		if item.Role == "assistant" {
			p.clearResult()
			p.emit(Message, joinText(item.Content))
		}
	case "function_call", "custom_tool_call":
		shell, _ := decode[struct{ Cmd string }]([]byte(item.Arguments))
		p.clearResult()
		p.emit(ToolCall, item.Name+": "+cmp.Or(shell.Cmd, item.Arguments, item.Input))
	case "function_call_output", "custom_tool_call_output":
		p.emit(ToolResult, claudeBlock{Content: item.Output}.output())
	case "task_complete":
		if cause := item.Error.Message; cause != "" {
			p.lastError = ""
			p.finish(Failed, cause)
			p.limited = mentionsLimit(cause)
			p.unavailable = mentionsOutage(cause) && !strings.Contains(cause, "status 401") && !strings.Contains(cause, "refresh")
		}
	}
	return err
}

// geminiTranscript reads a file that repeats the latest reply whenever that changes.
type geminiTranscript struct {
	id             string
	said           bool
	calls, results int
	tokens         Tokens
}

func (d *geminiTranscript) read(data []byte, p *state) error {
	line, err := decode[struct {
		ID, Type, Content string
		Tokens            struct{ Input, Output, Cached, Thoughts number }
		ToolCalls         boundedList[struct {
			Name, Status, ResultDisplay string
			Args                        json.RawMessage
		}]
	}](data)
	if line.Type != "gemini" {
		return err
	}
	if line.ID != d.id {
		*d = geminiTranscript{id: line.ID}
		p.turns++
	}
	used := tokensOf(line.Tokens.Input, line.Tokens.Output, line.Tokens.Cached, number{})
	used = used.minus(Tokens{Input: used.CacheRead}).Plus(Tokens{Output: line.Tokens.Thoughts.count(maxTokens)}).max(d.tokens)
	p.tokens, d.tokens = p.tokens.Plus(used.minus(d.tokens)), used

	if line.Content != "" && !d.said {
		d.said = true
		p.emit(Message, line.Content)
	}
	for ; d.calls < len(line.ToolCalls); d.calls++ {
		call := line.ToolCalls[d.calls]
		shell, _ := decode[struct{ Command string }](call.Args)
		p.emit(ToolCall, call.Name+": "+cmp.Or(shell.Command, string(call.Args)))
	}
	for ; d.results < len(line.ToolCalls); d.results++ {
		call := line.ToolCalls[d.results]
		if call.Status != "success" && call.Status != "error" && call.Status != "cancelled" {
			break
		}
		p.emit(ToolResult, cmp.Or(call.ResultDisplay, call.Status))
	}
	return nil
}
