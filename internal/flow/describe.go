package flow

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
)

// A page is the text of a gate.
type page struct{ strings.Builder }

// line adds one item. Its further lines are marked, so that no agent's text can
// pass for another item.
func (p *page) line(format string, args ...any) {
	p.WriteString(strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n     | ") + "\n")
}

func describeOutput(role spec.Role, output json.RawMessage) string {
	var plan handoff.Plan
	if role == spec.Planner && json.Unmarshal(output, &plan) == nil {
		var p page
		p.plan(plan)
		return p.String()
	}
	var text bytes.Buffer
	if json.Indent(&text, bytes.TrimSpace(output), "", "  ") != nil {
		return string(output) + "\n"
	}
	return text.String() + "\n"
}

func describeStepGate(plan handoff.Plan, next int, log handoff.Log) string {
	var p page
	p.plan(plan)
	p.line("")
	p.commands(log)
	p.line("The plan asks for a review before step %d (%s).", next+1, plan.Steps[next].ID)
	return p.String()
}

func (s *state) describeWork(diff []byte) string {
	var p page
	for i, stage := range s.Stages {
		var verdict handoff.Verdict
		if stage.Role == spec.Validator && json.Unmarshal(s.Progress[i].Output, &verdict) == nil {
			p.verdict(stage.Name, verdict)
		}
	}
	p.commands(s.log())
	if len(diff) == 0 {
		return p.String() + "Nothing has changed.\n"
	}
	return p.String() + "Changes:\n" + string(diff)
}

func (p *page) plan(plan handoff.Plan) {
	p.line("Objective: %s", plan.Objective)
	p.line("")
	for i, step := range plan.Steps {
		if slices.Contains(plan.ReviewGates, step.ID) {
			p.line("    (a review comes first)")
		}
		p.line("%2d. %s: %s in %s, on_fail %s", i+1, step.ID, step.Action, step.Sandbox, step.OnFail)
		if step.Command != "" {
			p.line("    $ %s", step.Command)
		}
		if len(step.Targets) > 0 {
			p.line("    files: %s", strings.Join(step.Targets, ", "))
		}
		if step.Instructions != "" {
			p.line("    do: %s", step.Instructions)
		}
	}
}

func (p *page) verdict(stage string, v handoff.Verdict) {
	word := "fail"
	if v.Pass {
		word = "pass"
	}
	p.line("Verdict of %s: %s. %s", stage, word, v.Summary)
	for _, warning := range v.Warnings {
		p.line("    warning: %s", warning)
	}
	for _, revision := range v.Revisions {
		p.line("    suggestion: %s", revision)
	}
	p.line("")
}

func (p *page) commands(log handoff.Log) {
	if len(log) == 0 {
		p.line("sbx has run no command.")
	} else {
		p.line("Commands that sbx ran:")
	}
	for _, entry := range log {
		if entry.Sandbox == string(spec.Lab) { // where the work is not
			entry.Command = "(in the lab) " + entry.Command
		}
		if entry.TimedOut {
			p.line("    timed out: %s", entry.Command)
		} else {
			p.line("    exit %d: %s", entry.Exit, entry.Command)
		}
	}
	p.line("")
}
