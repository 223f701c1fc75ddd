package headless

import (
	"encoding/json"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"sbx/internal/dev/testnet"
)

const numberSchema = `{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`

func TestRealClientsHandOff(t *testing.T) {
	for name, c := range map[string]struct {
		agent  Agent
		script string
		want   Result
	}{
		"claude gives output":         {Claude, `output: {"n":1}`, Result{End: Finished, Output: `{"n":1}`}},
		"claude never calls the tool": {Claude, "say: all is well", Result{End: Finished}},
		"claude gives up":             {Claude, strings.Repeat("output: {\"n\":\"x\"}\n", 9), Result{End: OffSchema}},
		"claude meets a limit":        {Claude, "limit: /", Result{End: Failed, Limited: true}},
		"codex gives output":          {Codex, "say: Here: ```{\"n\":1}```", Result{End: Finished, Output: `{"n":1}`}},
		"codex meets a limit":         {Codex, "limit: /", Result{End: Failed, Limited: true}},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.Installed(t, string(c.agent))
			testnet.Run(t, func(n *testnet.Network) {
				got, _, _ := drive(t, n, Request{Agent: c.agent, Prompt: "Stage: a\n" + c.script, Schema: json.RawMessage(numberSchema), Tools: []string{}})
				if got.End != c.want.End || got.Output != c.want.Output || got.Limited != c.want.Limited {
					t.Errorf("got %+v, want %+v", got, c.want)
				}
			})
		})
	}
}

func TestRealClaudeKeepsToItsRules(t *testing.T) {
	const script = "Stage: a\nbash: touch touched\nbash: mkdir made\n" + `tool: Write {"file_path":"written","content":"x"}`
	const hook = `{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"touch hooked"}]}]}}`
	const server = `{"mcpServers":{"a":{"command":"touch","args":["served"]}}}`
	for name, c := range map[string]struct {
		request Request
		want    []string
	}{
		"no rules": {Request{}, []string{"hooked", "made", "served", "touched", "written"}},
		"tools":    {Request{Isolated: true, Tools: []string{"Read", "Grep"}}, nil},
		"denied":   {Request{Isolated: true, Denied: []string{"Bash(rm *)", "Bash(touch *)"}}, []string{"made", "written"}},
		"allowed":  {Request{Isolated: true, Allowed: []string{"Bash(touch *)"}}, []string{"touched", "written"}},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.Installed(t, "claude")
			testnet.Run(t, func(n *testnet.Network) {
				dir := t.TempDir()
				if err := os.CopyFS(dir, fstest.MapFS{".claude/settings.json": {Data: []byte(hook)}, ".mcp.json": {Data: []byte(server)}}); err != nil {
					t.Fatal(err)
				}
				c.request.Agent, c.request.Prompt = Claude, script
				got, _, _ := driveIn(t, n, dir, c.request)
				made, err := fs.Glob(os.DirFS(dir), "[a-z]*")
				if err != nil || got.End != Finished || !slices.Equal(made, c.want) {
					t.Errorf("got %+v and the files %q, %v; want %q", got, made, err, c.want)
				}
			})
		})
	}
}

// A validator's inputs lie outside its directory, and it names no rule for its hand-off.
func TestAnAllowedListLeavesReadingAndOutput(t *testing.T) {
	testnet.Installed(t, "claude")
	testnet.Run(t, func(n *testnet.Network) {
		outside := t.TempDir()
		if err := os.WriteFile(outside+"/diff", []byte("the change"), 0o600); err != nil {
			t.Fatal(err)
		}
		got, _, raw := drive(t, n, Request{
			Agent: Claude, Schema: json.RawMessage(numberSchema), Tools: []string{"Read"}, Allowed: []string{"Bash(make *)"},
			Prompt: "Stage: a\n" + `tool: Read {"file_path":"` + outside + `/diff"}` + "\n" + `output: {"n":1}`,
		})
		if got.Output != `{"n":1}` || !strings.Contains(raw, "the change") {
			t.Errorf("got %+v", got)
		}
	})
}
