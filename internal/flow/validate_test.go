package flow

import (
	"testing"

	"sbx/internal/flow/handoff"
)

func TestOnlyItsOwnSandboxClearsAFailedCommand(t *testing.T) {
	for sandbox, want := range map[string]State{"repo": Done, "lab": Failed} {
		t.Run(sandbox, func(t *testing.T) {
			f := newFixture(t)
			again := command("test", handoff.Stop)
			again.ID, again.Sandbox = "again", sandbox
			f.plan.Steps = []handoff.Step{edit("a"), command("test", handoff.Continue), again}
			f.exits = map[string][]int{"test": {1, 0, 1, 0, 1, 0, 1, 0, 1, 0}}
			if r, err := f.start(); r.State != want {
				t.Errorf("with a pass in the %s the flow is %s (%v), want %s", sandbox, r.State, err, want)
			}
		})
	}
}
