package testnet

import (
	"cmp"
	"os"
	"strings"
)

// defaultCommand is the script of a prompt that carries none, outside a flow.
const defaultCommand = "echo fixed >fixed.txt && echo wrote fixed.txt"

// Claude Code's names for its tools.
const (
	shellTool  = "Bash"
	outputTool = "StructuredOutput"
)

// A script is what a prompt tells the mock to do; docs/testing.md lists its lines.
type script struct {
	stage string // "" outside a flow
	turns []turn
}

// A turn is what the model does next: fail, call a tool, or else give its answer.
type turn struct {
	failure     string
	limit       *usageLimit
	outage      outage
	stall       string // a file that is told when the turn is reached
	tool, input string // the input is JSON
	command     string // of the shell tool
	answer      string
}

func shellTurn(command string) turn {
	return turn{tool: shellTool, input: `{"command":` + quote(command) + `}`, command: command}
}

func parseScript(prompt string) script {
	stage, try := "", "1"
	for line := range strings.Lines(prompt) {
		if name, ok := strings.CutPrefix(line, "Stage: "); ok {
			stage = cmp.Or(stage, strings.TrimSpace(name))
		} else if number, ok := strings.CutPrefix(line, "Try: "); ok {
			try = strings.TrimSpace(number)
		}
	}
	for _, prefix := range []string{"[" + stage + "#" + try + "] ", "[" + stage + "] ", ""} {
		if turns := parseTurns(prompt, prefix); turns != nil {
			return script{stage, turns}
		}
	}
	if stage != "" {
		return script{stage: stage}
	}
	return script{turns: []turn{shellTurn(defaultCommand)}}
}

func parseTurns(prompt, prefix string) []turn {
	var turns []turn
	for line := range strings.Lines(prompt) {
		line, ours := strings.CutPrefix(line, prefix)
		verb, rest, ok := strings.Cut(line, ": ")
		if !ours || !ok {
			continue
		}
		switch rest = strings.TrimSpace(rest); verb {
		case "bash":
			turns = append(turns, shellTurn(rest))
		case "tool":
			name, input, _ := strings.Cut(rest, " ")
			turns = append(turns, turn{tool: name, input: cmp.Or(input, "{}")})
		case "output":
			turns = append(turns, turn{tool: outputTool, input: rest, answer: rest})
		case "say":
			turns = append(turns, turn{answer: rest})
		case "fail":
			turns = append(turns, turn{failure: rest})
		case "limit":
			if l := readLimit(rest); l != nil {
				turns = append(turns, turn{limit: l})
			}
		case "outage":
			if how, err := os.ReadFile(rest); err == nil {
				turns = append(turns, turn{outage: outage(strings.TrimSpace(string(how)))})
			}
		case "stall":
			if _, err := os.Stat(rest); err == nil {
				turns = append(turns, turn{stall: rest})
			}
		}
	}
	return turns
}
