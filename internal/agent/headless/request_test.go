package headless

import (
	"math"
	"strings"
	"testing"

	"sbx/internal/hint"
)

func TestCheckRefuses(t *testing.T) {
	for want, r := range map[string]Request{
		`unknown agent "gemini"`:  {Agent: "gemini", Prompt: "go"},
		"-1 is not a number":      {Agent: Claude, Prompt: "go", MaxTurns: -1},
		"-1 is not a budget":      {Agent: Claude, Prompt: "go", Budget: -1},
		"NaN is not a budget":     {Agent: Claude, Prompt: "go", Budget: USD(math.NaN())},
		"+Inf is not a budget":    {Agent: Claude, Prompt: "go", Budget: USD(math.Inf(1))},
		"cannot keep to a budget": {Agent: Codex, Prompt: "go", Budget: 1},
		`"--help" is not`:         {Agent: Claude, Prompt: "go", Model: "--help"},
		`"opus --bare" is not`:    {Agent: Claude, Prompt: "go", Model: "opus --bare"},
		`"a\x1b" is not`:          {Agent: Claude, Prompt: "go", Model: "a\x1b"},
		"longer than 256 bytes":   {Agent: Claude, Prompt: "go", Model: strings.Repeat("a", maxModel+1)},
		"a model of claude":       {Agent: Codex, Prompt: "go", Model: "sonnet"},
		"is empty":                {Agent: Claude, Prompt: " \r\n"},
		"is not text":             {Agent: Claude, Prompt: "g\x00o\x00"},
		"longer than 1 MiB":       {Agent: Claude, Prompt: strings.Repeat("a", MaxPrompt+1)},
	} {
		if err := r.Check(); err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("got %v, want %q and a hint", err, want)
		}
	}
}

func TestCheckTakesModelIDs(t *testing.T) {
	for _, model := range []string{"", "opus", "opusplan", "sonnet[1m]", "us.vendor.model-4-v1:0", "team/model_4@2026"} {
		if err := (Request{Agent: Claude, Prompt: "go", Model: model}).Check(); err != nil {
			t.Error(err)
		}
	}
}

func TestCommandKeepsTextOutOfItsArguments(t *testing.T) {
	for _, a := range []Agent{Claude, Codex} {
		line := strings.Join(Request{Agent: a, Prompt: "private", Model: "--help"}.Command(), " ")
		if strings.Contains(line, "private") || !strings.Contains(line, " --model=--help") {
			t.Errorf("got %s", line)
		}
	}
}
