package headless

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
)

// maxCounted is far more messages than subagents can have under way at once.
const maxCounted = 1024

// rateLimit is Claude Code's name for a rate limit, and for a subscription's usage limit.
const rateLimit = "rate_limit"

// claudeParser reads Claude Code's --output-format stream-json.
type claudeParser struct {
	// Each block of a message comes on its own line, and repeats the usage.
	counted map[messageKey]Tokens
}

// A messageKey is the hash of an ID, which could be as long as a line.
type messageKey [sha256.Size]byte

type claudeLine struct {
	Type, Subtype string
	Model         string
	Error         string // set on a retry, and on the message that the client makes of an API error
	Status        number `json:"api_error_status"` // of that message; none if there was no valid response
	RetryStatus   number `json:"error_status"`     // the same, of a retry
	Cause         string `json:"api_error"`
	Attempt       number
	Subagent      string `json:"parent_tool_use_id"`
	Message       struct {
		ID, Model string
		Content   boundedList[claudeBlock]
		Usage     claudeUsage
	}

	IsError    bool `json:"is_error"`
	Result     string
	Output     json.RawMessage `json:"structured_output"`
	Errors     boundedList[string]
	Turns      number `json:"num_turns"`
	Cost       number `json:"total_cost_usd"`
	Usage      claudeUsage
	ModelUsage map[string]struct{ InputTokens, OutputTokens, CacheReadInputTokens, CacheCreationInputTokens number }
}

type claudeBlock struct {
	Type, Text, Thinking, Name string
	Input, Content             json.RawMessage
	IsError                    bool `json:"is_error"`
}

type claudeUsage struct {
	Input      number `json:"input_tokens"`
	Output     number `json:"output_tokens"`
	CacheRead  number `json:"cache_read_input_tokens"`
	CacheWrite number `json:"cache_creation_input_tokens"`
}

func (u claudeUsage) tokens() Tokens { return tokensOf(u.Input, u.Output, u.CacheRead, u.CacheWrite) }

func (d *claudeParser) read(data []byte, p *state) error {
	line, err := decode[claudeLine](data)
	if err == nil {
		d.apply(line, p)
	}
	return err
}

func (d *claudeParser) apply(line claudeLine, p *state) {
	switch {
	case line.Type == "system" && line.Subtype == "init":
		p.emit(Other, "started with the model "+line.Model)
	case line.Type == "system" && line.Subtype == "api_retry":
		p.limited, p.unavailable = line.Error == rateLimit, line.unavailable()
		p.emit(Error, fmt.Sprintf("the API failed (%s); retry %d", line.Error, line.Attempt.count(maxTurns)))
	case line.Type == "assistant" && line.Error != "":
		p.limited, p.unavailable = line.Error == rateLimit, line.unavailable()
		p.emit(Error, cmp.Or(joinText(line.Message.Content), line.Error))
	case line.Type == "assistant":
		p.clearResult()
		d.count(line, p)
		fallthrough
	case line.Type == "user":
		for _, block := range line.Message.Content {
			block.report(line.Type, p)
		}
	case line.Type == "result":
		line.finish(p)
	}
}

// unavailable is for a line with an Error.
func (line claudeLine) unavailable() bool {
	const highest = 999
	if status := max(line.Status.count(highest), line.RetryStatus.count(highest)); status != 0 {
		return isTransient(int(status))
	}
	return line.Error == "server_error" || line.Error == "unknown" && (line.Subtype == "api_retry" || line.Cause == "unexpected_response")
}

func (d *claudeParser) count(line claudeLine, p *state) {
	key := messageKey(sha256.Sum256([]byte(line.Message.ID)))
	before, seen := d.counted[key]
	if !seen && line.Subagent == "" {
		p.turns++
	}
	if len(d.counted) >= maxCounted {
		clear(d.counted)
	}
	now := line.Message.Usage.tokens().max(before)
	d.counted[key] = now
	p.tokens = p.tokens.Plus(now.minus(before))
}

func (b claudeBlock) report(role string, p *state) {
	switch {
	case b.Type == "text" && role == "assistant":
		p.emit(Message, b.Text)
	case b.Type == "text":
		p.emit(Other, b.Text)
	case b.Type == "thinking" && b.Thinking != "":
		p.emit(Other, "thinking: "+b.Thinking)
	case b.Type == "tool_use":
		p.emit(ToolCall, b.Name+": "+b.input())
	case b.Type == "tool_result" && b.IsError:
		p.emit(ToolResult, "failed: "+b.output())
	case b.Type == "tool_result":
		p.emit(ToolResult, b.output())
	}
}

// input is a shell command as it is, and the input of another tool as JSON.
func (b claudeBlock) input() string {
	if shell, _ := decode[struct{ Command string }](b.Input); b.Name == "Bash" && shell.Command != "" {
		return shell.Command
	}
	return string(b.Input)
}

// output takes both forms of a tool's result: a string, or a list of blocks.
func (b claudeBlock) output() string {
	if blocks, err := decode[boundedList[claudeBlock]](b.Content); err == nil && len(blocks) > 0 {
		return joinText(blocks)
	}
	text, _ := decode[string](b.Content) // anything else has no text
	return text
}

func joinText(blocks []claudeBlock) string {
	texts := make([]string, len(blocks))
	for i, b := range blocks {
		texts[i] = cmp.Or(b.Text, "["+b.Type+"]")
	}
	return strings.Join(texts, "\n")
}

// billed includes subagents, and the last call if that broke the budget.
func (line claudeLine) billed() (total Tokens) {
	for _, u := range line.ModelUsage {
		total = total.Plus(tokensOf(u.InputTokens, u.OutputTokens, u.CacheReadInputTokens, u.CacheCreationInputTokens))
	}
	return total
}

// setCost leaves it unknown if tokens were used, and the client has put no price on them.
func (p *state) setCost(n number) {
	if p.cost = n.cost(); p.cost != nil && *p.cost == 0 && p.tokens != (Tokens{}) {
		p.cost = nil
	}
}

// finish reads a result. A background task brings a second, which replaces it.
func (line claudeLine) finish(p *state) {
	p.tokens = p.tokens.max(line.billed()).max(line.Usage.tokens())
	p.setCost(line.Cost)

	switch errs := strings.Join(line.Errors, "; "); {
	case line.Subtype == "error_max_turns":
		p.finish(OutOfTurns, cmp.Or(errs, "the agent ran out of turns"))
	case line.Subtype == "error_max_budget_usd":
		p.finish(OutOfBudget, cmp.Or(errs, "the agent ran out of budget"))
	case line.Subtype == "error_max_structured_output_retries":
		p.finish(OffSchema, cmp.Or(errs, "the agent's output did not fit the schema"))
	case line.IsError || line.Subtype != "success": // an API error has the subtype "success"
		p.finish(Failed, firstCause(line.Result, errs, p.lastError))
	default:
		// num_turns is only a fallback: it can count a turn that was never taken.
		p.turns = cmp.Or(p.turns, int(line.Turns.count(maxTurns)))
		if len(line.Output) > 0 && string(line.Output) != "null" {
			p.output = string(line.Output)
		}
		p.finish(Finished, line.Result)
	}
}
