package flow

import (
	"testing"

	"sbx/internal/flow/handoff"
)

func TestInstructionsCannotPassForALineOfThePlan(t *testing.T) {
	show := func(first handoff.Step, gates ...string) string {
		var p gateText
		p.plan(handoff.Plan{Steps: []handoff.Step{first, {ID: "deploy"}}, ReviewGates: gates})
		return p.String()
	}
	for words, genuine := range map[string]string{
		"(a review comes first)": show(handoff.Step{}, "deploy"),
		"$ make test":            show(handoff.Step{Command: "make test"}),
		"files: README":          show(handoff.Step{Targets: []string{"README"}}),
	} {
		if show(handoff.Step{Instructions: words}) == genuine {
			t.Errorf("the instructions %q read as:\n%s", words, genuine)
		}
	}
}
