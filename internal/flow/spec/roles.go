package spec

import (
	"cmp"
	"slices"

	"sbx/internal/agent/headless"
	"sbx/internal/flow/handoff"
)

// Claude's tools, by what they do.
var (
	readingTools = []string{"Read", "Grep", "Glob"}
	writingTools = []string{"Edit", "Write", "NotebookEdit"}
	otherTools   = []string{"Bash", "WebFetch", "WebSearch"}
)

func checkTool(name string) error {
	if all := slices.Concat(readingTools, writingTools, otherTools); !slices.Contains(all, name) {
		return errorWithHint("the tools are: "+list(all), "unknown tool %q", name)
	}
	return nil
}

// workspaces returns those that the role may have, with its default first.
func (r Role) workspaces(over Workspace) []Workspace {
	switch r {
	case Scout:
		return []Workspace{over, None}
	case Builder:
		return []Workspace{over}
	case Command:
		return []Workspace{over, Lab}
	default:
		return []Workspace{None}
	}
}

// setAccess fills in and checks what the sandbox enforces: the mounts and the hosts.
func (l *loader) setAccess(f *Flow, s *Stage, t table) {
	choices := s.Role.workspaces(f.Over)
	s.Workspace, s.Writes = cmp.Or(s.Workspace, choices[0]), s.Role == Builder || s.Role == Command
	if !slices.Contains(choices, s.Workspace) {
		l.report(t.at("workspace"), errorWithHint("in this flow it may have: "+list(choices), "a %s cannot have the workspace %s", s.Role, s.Workspace))
	}
	for key, hosts := range map[string][]string{"allow": s.Allow, "lists": s.Lists} {
		switch {
		case len(hosts) == 0:
		case f.Over == DataRoom:
			l.report(t.at(key), errorWithHint("remove the key; a local model is reached through --host-port", "a flow over a data room cannot name hosts"))
		case s.Workspace == Lab:
			l.report(t.at(key), errorWithHint(`remove the key, or use workspace = "repo"`, "the lab has no network"))
		case s.Role == Planner:
			l.report(t.at(key), errorWithHint("give them to a scout", "a planner cannot name hosts"))
		}
	}
}

// setAgentDefaults fills in and checks an agent's tools, inputs and schema.
func (l *loader) setAgentDefaults(f *Flow, s *Stage, t table) {
	s.Agent = cmp.Or(s.Agent, headless.Claude)
	var defaults Stage
	switch s.Role {
	case Scout:
		defaults = Stage{Tools: slices.Clone(readingTools), Schema: handoff.BundleSchema()}
	case Planner:
		defaults = Stage{Tools: []string{}, Schema: handoff.PlanSchema(), Inputs: f.named(Scout)}
	case Validator:
		defaults = Stage{Tools: slices.Clone(readingTools), Schema: handoff.VerdictSchema()}
	default:
		plans := f.named(Planner)
		defaults = Stage{Inputs: plans[max(0, len(plans)-1):]}
	}
	if s.Tools == nil {
		s.Tools = defaults.Tools
	}
	if s.Inputs == nil {
		s.Inputs = defaults.Inputs
	}
	if s.Schema == nil {
		s.Schema = defaults.Schema
	} else {
		l.report(t.at("schema"), s.Role.checkSchema(s.Schema))
	}
	for _, tool := range s.Tools {
		switch {
		case s.Role == Planner:
			l.report(t.at("tools"), errorWithHint("give it to a scout", "a planner cannot have the tool %q", tool))
		case !s.Writes && slices.Contains(writingTools, tool):
			l.report(t.at("tools"), errorWithHint("only a builder writes", "a %s cannot have the tool %q", s.Role, tool))
		case f.Over == DataRoom && (tool == "WebFetch" || tool == "WebSearch"):
			l.report(t.at("tools"), errorWithHint("remove it", "a flow over a data room cannot have the tool %q", tool))
		}
	}
}
