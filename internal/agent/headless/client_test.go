package headless

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"sbx/internal/dev/testnet"
)

// drive runs a real client against the mock, and returns its raw output too.
func drive(t *testing.T, n *testnet.Network, r Request) (Result, []Event, string) {
	t.Helper()
	return driveIn(t, n, t.TempDir(), r)
}

func driveIn(t *testing.T, n *testnet.Network, dir string, r Request, env ...string) (Result, []Event, string) {
	t.Helper()
	if err := r.Check(); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var events []Event
	var raw bytes.Buffer
	stream := NewStream(r.Agent, func(e Event) { events = append(events, e) })
	args, home := r.Command(), t.TempDir()
	cmd := exec.CommandContext(ctx, testnet.Installed(t, args[0]), args[1:]...)
	cmd.Dir = dir
	cmd.Env = append(n.Env(), "PATH="+os.Getenv("PATH"), "HOME="+home, "TMPDIR="+t.TempDir(),
		"IS_SANDBOX=1", "ANTHROPIC_API_KEY=made-up", "CODEX_API_KEY=made-up")
	cmd.Env = append(cmd.Env, env...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(r.Stdin()), io.MultiWriter(stream, &raw), &stderr
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("stdout:\n%s\nstderr:\n%s", &raw, &stderr)
		}
	})
	return stream.Result(cmd.ProcessState.ExitCode()), events, raw.String()
}

func TestRealClients(t *testing.T) {
	// The prompt is longer than an argument may be, and its script comes last.
	long := "--help\n" + strings.Repeat("Some background.\n", 9000) + "bash: echo $((6*7))"
	const three = "bash: echo $((6*7))\nbash: echo two\nbash: echo three"
	const broken = "bash: echo $((6*7))\nfail: no credit left"
	for name, c := range map[string]struct {
		request Request
		end     End
		text    string
		turns   int
		calls   int64 // of the model, as far as the client reports their tokens
	}{
		"claude finishes a long prompt": {Request{Agent: Claude, Prompt: long, Model: "sonnet", MaxTurns: 5, Budget: 10}, Finished, "42\ndone", 2, 2},
		"claude meets an API error":     {Request{Agent: Claude, Prompt: broken, Model: "haiku"}, Failed, "no credit left", 1, 1},
		"claude runs out of turns":      {Request{Agent: Claude, Prompt: three, Model: "opus", MaxTurns: 2}, OutOfTurns, "turns", 2, 2},
		"claude runs out of budget":     {Request{Agent: Claude, Prompt: three, Model: "sonnet", Budget: 0.00001}, OutOfBudget, "budget", 1, 1},
		"codex finishes a long prompt":  {Request{Agent: Codex, Prompt: long, MaxTurns: 5}, Finished, "42", 2, 2},
		"codex meets an API error":      {Request{Agent: Codex, Prompt: broken, Model: "some-model"}, Failed, "no credit left", 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.Installed(t, string(c.request.Agent))
			testnet.Run(t, func(n *testnet.Network) {
				got, events, raw := drive(t, n, c.request)
				tokens := Tokens{Input: 100 * c.calls, Output: 20 * c.calls}
				if got.End != c.end || !strings.Contains(got.Text, c.text) || got.Turns != c.turns || got.Tokens != tokens {
					t.Errorf("got %+v; want %s with %q, %d turns and %+v", got, c.end, c.text, c.turns, tokens)
				}
				if (got.Cost != nil) != (c.request.Agent == Claude) {
					t.Errorf("the cost is %v", got.Cost)
				}
				if got.Cost != nil && !strings.Contains(raw, `"total_cost_usd":`+strconv.FormatFloat(float64(*got.Cost), 'f', -1, 64)+",") {
					t.Errorf("the cost %v is not the client's own", *got.Cost)
				}
				saw := func(kind Kind, text string) {
					if !slices.ContainsFunc(events, func(e Event) bool { return e.Kind == kind && strings.Contains(e.Text, text) }) {
						t.Errorf("no %s with %q among %+v", kind, text, events)
					}
				}
				saw(ToolCall, "echo $((6*7))")
				if c.end == Finished {
					saw(ToolResult, "42")
					saw(Message, "done")
				} else {
					saw(Error, c.text)
				}
			})
		})
	}
}
