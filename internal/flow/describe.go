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

// A gateText builds what a gate shows. A change of its format voids stored approvals.
type gateText struct{ strings.Builder }

// line adds one item. Any further lines are marked, so that no agent's text can
// pass for another item.
func (t *gateText) line(format string, args ...any) {
	t.WriteString(strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n     | ") + "\n")
}

func describeOutput(role spec.Role, output json.RawMessage) string {
	var plan handoff.Plan
	if role == spec.Planner && json.Unmarshal(output, &plan) == nil {
		var t gateText
		t.plan(plan)
		return t.String()
	}
	var text bytes.Buffer
	if json.Indent(&text, bytes.TrimSpace(output), "", "  ") != nil {
		return string(output) + "\n"
	}
	return text.String() + "\n"
}

func describeStepGate(plan handoff.Plan, next int, log handoff.Log) string {
	var t gateText
	t.plan(plan)
	t.line("")
	t.commands(log)
	t.line("The plan asks for a review before step %d (%s).", next+1, plan.Steps[next].ID)
	return t.String()
}

func (s *state) describeWork(diff []byte) string {
	var t gateText
	for i, stage := range s.Stages {
		var verdict handoff.Verdict
		if stage.Role == spec.Validator && json.Unmarshal(s.Progress[i].Output, &verdict) == nil {
			t.verdict(stage.Name, verdict)
		}
	}
	t.commands(s.commandLog())
	if len(diff) == 0 {
		return t.String() + "Nothing has changed.\n"
	}
	return t.String() + "Changes:\n" + string(diff)
}

func (t *gateText) plan(plan handoff.Plan) {
	t.line("Objective: %s", plan.Objective)
	t.line("")
	for i, step := range plan.Steps {
		if slices.Contains(plan.ReviewGates, step.ID) {
			t.line("    (a review comes first)")
		}
		t.line("%2d. %s: %s in %s, on_fail %s", i+1, step.ID, step.Action, step.Sandbox, step.OnFail)
		if step.Command != "" {
			t.line("    $ %s", step.Command)
		}
		if len(step.Targets) > 0 {
			t.line("    files: %s", strings.Join(step.Targets, ", "))
		}
		if step.Instructions != "" {
			t.line("    do: %s", step.Instructions)
		}
	}
}

func (t *gateText) verdict(stage string, v handoff.Verdict) {
	word := "fail"
	if v.Pass {
		word = "pass"
	}
	t.line("Verdict of %s: %s. %s", stage, word, v.Summary)
	for _, warning := range v.Warnings {
		t.line("    warning: %s", warning)
	}
	for _, revision := range v.Revisions {
		t.line("    suggestion: %s", revision)
	}
	t.line("")
}

func (t *gateText) commands(log handoff.Log) {
	if len(log) == 0 {
		t.line("sbx has run no command.")
	} else {
		t.line("Commands that sbx ran:")
	}
	for _, entry := range log {
		if entry.Sandbox == string(spec.Lab) { // where the work is not
			entry.Command = "(in the lab) " + entry.Command
		}
		if entry.TimedOut {
			t.line("    timed out: %s", entry.Command)
		} else {
			t.line("    exit %d: %s", entry.Exit, entry.Command)
		}
	}
	t.line("")
}
