package executor

import (
	"strings"
	"testing"

	"sbx/internal/flow/spec"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
)

func TestADataRoomTakesOnlyOutputs(t *testing.T) {
	for _, prepare := range []string{":", "mkdir outputs; echo old >outputs/old"} {
		f := newFixture(t, spec.DataRoom)
		f.host("echo private >hidden; echo private >sub/hidden; ln -s a link; echo '[' >config;" + prepare)
		before := f.host("find . | sort")
		f.want(task{Workspace: spec.DataRoom}, "cat hidden sub/hidden; can outputs touch outputs/x", "private private")
		f.Template.Profile.Hide, f.Template.Profile.Write = []string{"hidden", "sub/hidden"}, []string{f.top + "/beside"}
		f.want(task{Workspace: spec.DataRoom, Writes: true}, `cat a link sub/b hidden sub/hidden; ls outputs
			can top touch x; can file touch a; can sub touch sub/x; can beside touch $TOP/beside/x; can outputs touch outputs/x`, "a a b outputs")
		f.equal("the user's directory", f.host("find . | sort"), before)
	}
}

func TestOutputsArriveThroughAPlan(t *testing.T) {
	f := newFixture(t, spec.DataRoom)
	builder := task{Workspace: spec.DataRoom, Writes: true}
	f.host("echo private >$TOP/beside/key")
	f.want(builder, `cd outputs; mkdir -p deep/er .claude; echo one >report; echo two >deep/er/x; touch .claude/settings.json
		ln -s $TOP/beside/key link; ln -s $TOP/beside folder; mkfifo pipe; chmod 0 deep/er/x deep`, "")
	dir, diff := f.snapshot()
	if strings.Count(diff, "left out") != 4 || strings.Contains(diff, "private") || strings.Contains(diff, "OVERWRITES") || !strings.Contains(diff, "+one\n") {
		t.Errorf("the diff is %s", diff)
	}
	f.want(builder, "echo late >outputs/report", "")

	f.host("mkdir outputs; echo mine >outputs/report")
	if _, err := f.open().Deliver(t.Context(), dir); err == nil {
		t.Fatal("a file was overwritten unannounced")
	}
	f.host("rm -r outputs")
	first := f.deliver(dir)
	f.equal("the second delivery", f.deliver(dir).Plan, first.Plan)
	f.equal("the outputs", f.host("cd outputs; ls -A; cat report deep/er/x"), "deep report one two")

	if dir, diff = f.snapshot(); !strings.Contains(diff, "outputs/report OVERWRITES") {
		t.Errorf("the diff is %s", diff)
	}
	second := f.deliver(dir)
	f.equal("the report", f.host("cat outputs/report"), "late")
	d := must(store.Open(f.Template.Paths, f.Template.Config, sandbox.DescribeProject))
	defer d.Close()
	must(d.Rollback(t.Context(), store.ID(second.Plan), false, nil))
	f.equal("the report after a rollback", f.host("cat outputs/report"), "one")
}

func TestAnEditAfterTheSnapshotIsNotOverwritten(t *testing.T) {
	f := newFixture(t, spec.DataRoom)
	f.host("mkdir outputs; echo old >outputs/report")
	f.want(task{Workspace: spec.DataRoom, Writes: true}, "echo new >outputs/report", "")
	dir, _ := f.snapshot()
	f.host("echo mine >>outputs/report")
	if _, err := f.open().Deliver(t.Context(), dir); err == nil {
		t.Fatal("the edit was overwritten")
	}
	f.host("mv outputs/report outputs/mine")
	f.deliver(dir)
	f.equal("the outputs", f.host("cat outputs/mine outputs/report"), "old mine new")
}
