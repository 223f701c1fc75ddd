package spec

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/agent/headless"
	"sbx/internal/config"
	"sbx/internal/text/units"
)

const (
	maxName        = 32
	maxTurns       = 10_000
	defaultTimeout = 30 * time.Minute
)

// stage reads t, which follows the stages that f has so far.
func (l *loader) stage(f *Flow, t table) Stage {
	var s Stage
	l.apply(t, "a stage", map[string]setter{
		"name":      parsed(&s.Name, `"NAME"`, parseName),
		"role":      oneOf(&s.Role, "role", Scout, Planner, Builder, Validator, Command),
		"after":     ignore,
		"prompt":    text(&s.Prompt),
		"command":   text(&s.Command),
		"agent":     parsed(&s.Agent, `"claude"`, headless.ParseAgent),
		"model":     text(&s.Model),
		"workspace": oneOf(&s.Workspace, "workspace", Repo, Lab, DataRoom, None),
		"allow":     each(&s.Allow, checkRule),
		"lists":     each(&s.Lists, l.checkList),
		"tools":     each(&s.Tools, checkTool),
		"schema":    l.schema(&s.Schema),
		"inputs":    each(&s.Inputs, f.checkInput),
		"timeout":   parsed(&s.Timeout, `"10m"`, units.ParseDuration),
		"budget":    dollars(&s.Budget),
		"max_turns": count(&s.MaxTurns, maxTurns),
		"gate":      flag(&s.Gate),
	})
	for _, key := range []string{"name", "role"} {
		if !t.has(key) {
			l.report(t.position, errorWithHint(`a stage needs both, as in name = "security" and role = "validator"`, "the stage has no %s", key))
		}
	}
	if s.Role == "" {
		return s // all else depends on it
	}
	s.Timeout = cmp.Or(s.Timeout, defaultTimeout)
	l.setAccess(f, &s, t)
	if s.Role == Command {
		l.checkCommand(s, t)
	} else {
		l.setAgentDefaults(f, &s, t)
		l.checkAgent(s, t)
	}
	return s
}

// parseName admits only what is safe as a directory's name and in a prompt.
func parseName(name string) (string, error) {
	if name == "" || len(name) > maxName || name[0] == '-' || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return name, errorWithHint("use up to 32 lower-case letters, digits, - and _", "%q is not a name for a stage", name)
	}
	return name, nil
}

func dollars(to *headless.USD) setter {
	return func(f field) error {
		switch n := f.value.(type) {
		case int64:
			*to = headless.USD(n)
		case float64:
			*to = headless.USD(n)
		default:
			return f.wrongKind("2.50, in US dollars")
		}
		return nil
	}
}

func checkRule(rule string) error {
	_, _, err := config.ParseAllowed(rule, allowlists.Origin{})
	return err
}

func (l *loader) checkList(name string) error {
	_, err := allowlists.Load(allowlists.Source{Dir: l.paths.Lists(), Lists: []string{name}})
	return err
}

func (f *Flow) checkInput(name string) error {
	earlier := f.named(Scout, Planner, Builder, Validator, Command)
	if !slices.Contains(earlier, name) {
		return errorWithHint("the stages before this one are: "+cmp.Or(list(earlier), "none"), "there is no earlier stage %q", name)
	}
	return nil
}

// named returns the names of the stages that have one of the roles. A stage
// with an invalid role counts for all of them, so that it causes no second error.
func (f *Flow) named(roles ...Role) (names []string) {
	for _, s := range f.Stages {
		if s.Role == "" || slices.Contains(roles, s.Role) {
			names = append(names, s.Name)
		}
	}
	return names
}

func (l *loader) checkCommand(s Stage, t table) {
	if s.Command == "" {
		l.report(t.at("command"), errorWithHint(`give one, as in command = "make test"`, "the stage has no command"))
	}
	for _, key := range []string{"prompt", "agent", "model", "tools", "schema", "inputs", "budget", "max_turns"} {
		if t.has(key) {
			l.report(t.at(key), errorWithHint("remove the key, or choose an agent's role", "a command has no %s", key))
		}
	}
}

// checkAgent refuses settings that the agent cannot enforce.
func (l *loader) checkAgent(s Stage, t table) {
	if t.has("command") {
		l.report(t.at("command"), errorWithHint(`put it in a stage with role = "command"`, "a %s has no command", s.Role))
	}
	l.report(t.at("model"), headless.Request{Agent: s.Agent, Prompt: "any", Model: s.Model}.Check())
	l.report(t.at("schema"), headless.Request{Agent: s.Agent, Prompt: "any", Schema: s.Schema}.Check())
	if s.Agent == headless.Codex && s.Budget > 0 {
		l.report(t.at("agent"), errorWithHint("set budget = 0, and limit its turns or its time", "codex reports no cost, so it cannot keep to a budget"))
	} else {
		l.report(t.at("budget"), headless.Request{Agent: s.Agent, Prompt: "any", Budget: s.Budget}.Check())
	}
	if s.Agent == headless.Codex && s.Tools != nil {
		l.report(t.at("agent"), errorWithHint("use claude here; codex can be a builder that has no `tools`", "codex cannot be kept to the tools of this %s", s.Role))
	}
}
