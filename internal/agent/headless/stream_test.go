package headless

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

const (
	said = `{"type":"assistant","message":{"id":"a","content":[{"type":"text","text":"hello"}],"usage":{"input_tokens":10,"output_tokens":1}}}` + "\n"
	paid = `{"type":"result","subtype":"success","result":"ok","total_cost_usd":0.5}` + "\n"

	codexCall = `{"type":"item.started","item":{"type":"command_execution","command":"ls"}}` + "\n"
	codexSaid = `{"type":"item.completed","item":{"type":"agent_message","text":"hello"}}` + "\n"
)

// read writes the output in pieces of the given size.
func read(a Agent, output string, size, code int) (Result, []Event) {
	var events []Event
	s := NewStream(a, func(e Event) { events = append(events, e) })
	for piece := range slices.Chunk([]byte(output), size) {
		_, _ = s.Write(piece) // it never fails
	}
	return s.Result(code), events
}

var endings = map[string]struct {
	agent  Agent
	output string
	code   int
	want   Result
}{
	"an API error called success": {Claude, `{"type":"result","subtype":"success","is_error":true,"result":"no key","num_turns":1,"total_cost_usd":0}`, 1,
		Result{End: Failed, Text: "no key", Cost: new(USD(0))}},
	"SIGINT exits 0": {Claude, said + `{"type":"result","subtype":"error_during_execution","is_error":true,"errors":["aborted"],"total_cost_usd":0.5}`, 0,
		Result{End: Failed, Text: "aborted", Turns: 1, Tokens: Tokens{10, 1, 0, 0}, Cost: new(USD(0.5))}},
	"SIGTERM leaves half a line": {Claude, said + paid[:30], 143,
		Result{End: NoResult, Text: "the agent exited with code 143 and gave no result", Turns: 1, Tokens: Tokens{10, 1, 0, 0}}},
	"killed while retrying": {Claude, `{"type":"system","subtype":"api_retry","attempt":2,"error":"overloaded"}`, 143,
		Result{End: NoResult, Text: "the agent exited with code 143 and gave no result; its last error: the API failed (overloaded); retry 2"}},
	"a crash after the answer": {Claude, paid, 1,
		Result{End: Failed, Text: "the agent answered, but then exited with code 1", Cost: new(USD(0.5))}},
	"a second result": {Claude, paid + said + `{"type":"result","subtype":"success","result":"later","total_cost_usd":0.75}`, 0,
		Result{End: Finished, Text: "later", Turns: 1, Tokens: Tokens{10, 1, 0, 0}, Cost: new(USD(0.75))}},
	"work after the only result": {Claude, paid + said, 0,
		Result{End: NoResult, Text: "the agent exited with code 0 and gave no result", Turns: 1, Tokens: Tokens{10, 1, 0, 0}}},
	"usage lacks the last call": {Claude, `{"type":"result","subtype":"error_max_budget_usd","usage":{"input_tokens":1},` +
		`"modelUsage":{"a":{"inputTokens":5,"cacheReadInputTokens":3},"b":{"inputTokens":2,"outputTokens":1,"cacheCreationInputTokens":4}}}`, 1,
		Result{End: OutOfBudget, Text: "the agent ran out of budget", Tokens: Tokens{7, 1, 3, 4}}},
	"blocks of one message, and a subagent": {Claude, said + `{"type":"assistant","parent_tool_use_id":"t","message":{"id":"b","usage":{"input_tokens":5}}}` + "\r\n" + said + paid, 0,
		Result{End: Finished, Text: "ok", Turns: 1, Tokens: Tokens{15, 1, 0, 0}, Cost: new(USD(0.5))}},
	"codex counts cached tokens as input": {Codex, codexSaid + `{"type":"turn.completed","usage":{"input_tokens":10,"cached_input_tokens":4,"output_tokens":2}}`, 0,
		Result{End: Finished, Text: "hello", Turns: 1, Tokens: Tokens{6, 2, 4, 0}}},
}

func TestEndings(t *testing.T) {
	for name, c := range endings {
		if got, _ := read(c.agent, c.output, 7, c.code); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestSenselessFiguresAreUnknown(t *testing.T) {
	for _, number := range []string{"-1", "1e30", "1e999", "null", `"NaN"`, `"5"`, "[1]", "0"} {
		result := strings.ReplaceAll(`{"type":"result","subtype":"success","result":"ok","num_turns":X,"total_cost_usd":X,`+
			`"usage":{"output_tokens":X},"modelUsage":{"m":{"inputTokens":X}}}`, "X", number)
		if got, _ := read(Claude, said+result, 64, 0); got != (Result{End: Finished, Text: "ok", Turns: 1, Tokens: Tokens{10, 1, 0, 0}}) {
			t.Errorf("%s: got %+v", number, got)
		}
	}
}

func TestClaudeEvents(t *testing.T) {
	_, got := read(Claude, `a warning
{"type":"novel","message":"of another type"}
{"type":"assistant","message":{"id":"a","content":[{"type":"tool_use","name":"Read","input":{"file_path":"x"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","content":[{"type":"text","text":"one"},{"type":"image"}]}]}}
{"type":"user","message":{"content":[{"type":"tool_result","is_error":true,"content":"no such file"}]}}
`, 64, 0)
	want := []Event{
		{Kind: Other, Text: "a warning"},
		{Kind: ToolCall, Text: `Read: {"file_path":"x"}`, Turns: 1},
		{Kind: ToolResult, Text: "one\n[image]", Turns: 1},
		{Kind: ToolResult, Text: "failed: no such file", Turns: 1},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestCodexTurnsAreToldAsTheyBegin(t *testing.T) {
	_, events := read(Codex, codexSaid+codexCall+codexCall+codexSaid, 64, 0)
	var got []int
	for _, e := range events {
		got = append(got, e.Turns)
	}
	if want := []int{1, 1, 2, 3}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOverlongLineIsSkipped(t *testing.T) {
	// Its end must not be taken for a line of its own.
	got, events := read(Claude, strings.Repeat(" ", maxLine+1<<16)+said+paid, 1<<15, 0)
	if want := []Event{{Kind: Other, Text: "a line of more than 2 MiB was skipped"}}; got.End != Finished || !slices.Equal(events, want) {
		t.Errorf("got %+v after %+v", got, events)
	}
}

func FuzzStream(f *testing.F) {
	for _, c := range endings {
		f.Add(c.output, uint8(3), c.code)
	}
	f.Fuzz(func(t *testing.T, output string, size uint8, code int) {
		for _, a := range []Agent{Claude, Codex} {
			got, events := read(a, output, int(size)+1, code)
			if whole, all := read(a, output, len(output)+1, code); !reflect.DeepEqual(got, whole) || !slices.Equal(events, all) {
				t.Errorf("%s: in pieces %+v, but whole %+v", a, got, whole)
			}
			n := got.Tokens
			if min(n.Input, n.Output, n.CacheRead, n.CacheWrite, int64(got.Turns)) < 0 || max(n.Input, n.Output, n.CacheRead, n.CacheWrite) > maxTokens ||
				got.Cost != nil && !got.Cost.valid() || got.End == "" || got.End == Finished && code != 0 {
				t.Errorf("%s: %+v makes no sense after exit code %d", a, got, code)
			}
		}
	})
}
