// Package headless describes a coding agent that runs unattended. A [Request]
// builds its command line, and a [Stream] parses its output into events and a
// [Result]. A [Transcript] does that for the file in which any run of the agent keeps
// its conversation. The package starts no process and prints nothing.
//
// Whatever runs in a sandbox can write to the agent's output. Numbers are
// therefore the agent's claims, checked only for their range, and texts are not yet
// safe for a terminal.
package headless

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"sbx/internal/hint"
)

// An Agent is a client that can work unattended, by the name of its command.
type Agent string

// The agents.
const (
	Claude Agent = "claude"
	Codex  Agent = "codex"
	Gemini Agent = "gemini" // only for a [Transcript]
)

// ParseAgent returns the agent with that name.
func ParseAgent(name string) (Agent, error) {
	if a := Agent(name); a == Claude || a == Codex {
		return a, nil
	}
	return "", hint.With(fmt.Errorf("unknown agent %q", name), "choose claude or codex")
}

// LimitsTurns reports whether the agent stops by itself at [Request.MaxTurns].
// If not, the caller must stop it once [Event.Turns] is past the limit.
func (a Agent) LimitsTurns() bool { return a == Claude }

// USD is an amount in US dollars.
type USD float64

// valid is false for NaN too.
func (u USD) valid() bool { return u >= 0 && u <= maxCost }

// MaxPrompt is the size of the longest prompt, in bytes.
const MaxPrompt = 1 << 20

const (
	maxModel      = 256
	maxSchema     = 100 << 10 // it has to fit in one argument
	maxCost   USD = 100_000
)

// A Request is one task for an agent.
type Request struct {
	Agent    Agent
	Prompt   string
	Model    string // "" leaves the choice to the agent
	MaxTurns int    // 0 is no limit; see [Agent.LimitsTurns]
	Budget   USD    // 0 is no limit; the call that crosses it is still paid for

	// Schema asks for [Result.Output]. The agent may ignore it, so check what comes.
	Schema json.RawMessage

	// Tools are all that Claude has: nil is every tool, and empty is none. Allowed
	// and Denied are its rules for commands, such as "Bash(git *)"; no Allowed
	// allows all that is not denied. Codex has no such settings.
	Tools, Allowed, Denied []string

	// Isolated keeps Claude from the project's settings, hooks and MCP servers.
	Isolated bool
}

// Check refuses a request that the agent would misread or could not keep to.
func (r Request) Check() error {
	if _, err := ParseAgent(string(r.Agent)); err != nil {
		return err
	}
	switch {
	case r.MaxTurns < 0:
		return hint.With(fmt.Errorf("%d is not a number of turns", r.MaxTurns), "give 1 or more")
	case !r.Budget.valid():
		return hint.With(fmt.Errorf("%v is not a budget", r.Budget), fmt.Sprintf("give US dollars, up to %v", maxCost))
	case len(r.Schema) > maxSchema:
		return hint.With(fmt.Errorf("the schema is longer than %d KiB", maxSchema>>10), "shorten its descriptions")
	case r.Budget > 0 && r.Agent == Codex:
		return hint.With(errors.New("codex reports no cost, so it cannot keep to a budget"), "limit its turns or its time instead")
	}
	if err := r.checkModel(); err != nil {
		return err
	}
	return r.checkPrompt()
}

func (r Request) checkModel() error {
	advice := "give opus, sonnet, haiku or a model's ID"
	if r.Agent == Codex {
		advice = "give the ID of one of Codex's models, or none for its default"
	}
	switch {
	case len(r.Model) > maxModel:
		return hint.With(fmt.Errorf("the model's name is longer than %d bytes", maxModel), advice)
	case !isModelName(r.Model):
		return hint.With(fmt.Errorf("%q is not the name of a model", r.Model), advice)
	case r.Agent == Codex && slices.Contains(claudeModels, r.Model):
		return hint.With(fmt.Errorf("%s is a model of claude, not of codex", r.Model), advice)
	case r.Agent == Claude && isMisspelled(r.Model):
		return hint.With(fmt.Errorf("%q looks like a misspelled model", r.Model), advice)
	}
	return nil
}

var claudeModels = []string{"opus", "sonnet", "haiku"}

// isMisspelled reports whether name starts like one of claudeModels and is about
// as long. Any other name may be a gateway's own, which only the gateway knows.
func isMisspelled(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(claudeModels, func(model string) bool {
		return name != model && strings.HasPrefix(name, model[:2]) && len(model)-1 <= len(name) && len(name) <= len(model)+1
	})
}

// isModelName admits the punctuation of gateways' IDs and of "sonnet[1m]", but
// never at the start, where it could make a flag.
func isModelName(name string) bool {
	for i, c := range name {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && (i == 0 || !strings.ContainsRune("-_.:/@[]", c)) {
			return false
		}
	}
	return true
}

func (r Request) checkPrompt() error {
	switch {
	case len(r.Prompt) > MaxPrompt:
		return hint.With(fmt.Errorf("the prompt is longer than %d MiB", MaxPrompt>>20),
			"commit the material to the repository, and name its file in the prompt")
	case strings.TrimSpace(r.Prompt) == "":
		return hint.With(errors.New("the prompt is empty"), "say what the agent should do")
	case !utf8.ValidString(r.Prompt) || strings.ContainsRune(r.Prompt, 0):
		return hint.With(errors.New("the prompt is not text"), "save it as UTF-8")
	}
	return nil
}

// Command returns the command line, which is for a sandbox only: the agent
// asks no permission. The prompt is not in it, since arguments are short and
// public. Write [Request.Stdin] and close that, or the agent waits for more.
func (r Request) Command() []string {
	var model []string
	if r.Model != "" {
		model = []string{"--model=" + r.Model} // joined, so that it is a value whatever it holds
	}
	if r.Agent == Codex {
		return slices.Concat(
			[]string{"codex", "exec", "--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"},
			model, []string{"-"})
	}
	args := append([]string{"claude", "-p", "--output-format=stream-json", "--verbose"}, r.permissions()...)
	args = append(args, model...)
	if r.MaxTurns > 0 {
		args = append(args, "--max-turns="+strconv.Itoa(r.MaxTurns))
	}
	if r.Budget > 0 {
		args = append(args, "--max-budget-usd="+strconv.FormatFloat(float64(r.Budget), 'f', -1, 64))
	}
	if r.Tools != nil {
		args = append(args, "--tools="+strings.Join(r.Tools, ","))
	}
	if r.Schema != nil {
		args = append(args, "--json-schema="+string(r.Schema))
	}
	if r.Isolated {
		args = append(args, "--setting-sources=", "--strict-mcp-config")
	}
	return args
}

// permissions returns Claude's flags for the rules. Skipping permissions keeps
// the denials but allows all else, so a list of what is allowed needs the mode
// that refuses whatever it would ask about, and must name the other tools too.
func (r Request) permissions() []string {
	args := []string{"--dangerously-skip-permissions"}
	if len(r.Allowed) > 0 {
		args = []string{"--permission-mode=dontAsk"}
		tools := r.Tools
		if tools == nil {
			tools = []string{"Read", "Grep", "Glob", "Edit", "Write", "NotebookEdit", "WebFetch"}
		}
		others := slices.DeleteFunc(slices.Clone(tools), func(name string) bool { return name == "Bash" })
		for _, rule := range slices.Concat(others, r.Allowed) {
			args = append(args, "--allowedTools="+rule)
		}
	}
	for _, rule := range r.Denied {
		args = append(args, "--disallowedTools="+rule)
	}
	return args
}

// Stdin returns the prompt as the agent gets it. Codex is told of the schema
// here, since its flag takes only a file, and only a subset of JSON Schema.
func (r Request) Stdin() string {
	if r.Agent == Codex && r.Schema != nil {
		return r.Prompt + "\n\nYour final message must be one JSON object and nothing else. Its schema:\n" + string(r.Schema) + "\n"
	}
	return r.Prompt
}
