package executor

import (
	"strings"
	"testing"

	"sbx/internal/flow/spec"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
)

func TestOnlyAWriterWrites(t *testing.T) {
	b := newBench(t, spec.Repo)
	b.Template.Profile.Write = []string{b.top + "/beside"}
	const script = "can read cat a; can log git log; can write touch new; can git touch .git/x; can beside touch $TOP/beside/x; can inputs touch " + InputsPath + "/x; cat " + InputsPath + "/b"
	b.want(task{Workspace: spec.Repo, Inputs: b.top + "/app/sub"}, script, "read log b")
	b.want(task{Workspace: spec.Repo, Inputs: b.top + "/app/sub", Writes: true}, script, "read log write git beside b")
	b.equal("the user's tree", b.host("git status --porcelain"), "")
}

func TestNoneAndLabSeeNothingOfTheTarget(t *testing.T) {
	for _, over := range []spec.Workspace{spec.Repo, spec.DataRoom} {
		b := newBench(t, over)
		const script = "can here cat a; can a cat $TOP/app/a; can b cat $TOP/app/sub/b; can beside ls $TOP/beside; can write touch x"
		for _, read := range [][]string{{b.top + "/beside"}, {b.top + "/beside", "a", b.top + "/app/sub"}, {b.top}} {
			b.Template.Profile.Read = read
			b.want(task{Workspace: over}, script, "here a b beside")
			b.want(task{Workspace: spec.None, Writes: true}, script+"; ls -A; can objects ls /sbx/objects; can git ls $TOP/app/.git", "beside")
			b.want(task{Workspace: spec.Lab, Writes: true}, script, "beside write")
		}
		b.want(task{Workspace: spec.Lab}, "ls", "x")
	}
}

func TestTheBranchIsTheSnapshot(t *testing.T) {
	b := newBench(t, spec.Repo)
	builder := task{Workspace: spec.Repo, Writes: true}
	if dir, diff := b.snapshot(); diff != "" || b.deliver(dir).Branch != "" {
		t.Errorf("no work made a diff or a branch: %s", diff)
	}
	b.want(builder, "echo changed >a; echo kept >ignored; touch ~/mark; mkdir .claude; echo {} >.claude/settings.json", "")
	b.host("git commit -q --allow-empty -m later")
	b.want(builder, "cat a ignored; can home ls ~/mark; git log --format=%s", "changed kept first")

	const listing = "find .git | sort | cksum"
	before := b.host(listing)
	dir, diff := b.snapshot()
	b.equal("the git directory", b.host(listing), before)
	if !strings.Contains(diff, "+changed") || strings.Contains(diff, "kept") {
		t.Errorf("the diff is %s", diff)
	}
	b.want(builder, "echo late >a", "")
	b.host("git branch work")
	for range 2 {
		d := b.deliver(dir)
		b.equal("the delivery", d.Branch+" "+strings.Join(d.Protected, " "), "work-1 .claude/settings.json")
		b.host("git apply --check " + d.Patch)
	}
	b.equal("the branches", b.host("git branch --format='%(refname:short)'; git show work-1:a; cat a"), "main work work-1 changed a")
}

func TestOnlyANamedBranchIsTheStart(t *testing.T) {
	for branch, want := range map[string]string{"": "main", "sbx-flow": "first"} {
		b := newBench(t, spec.Repo)
		b.Branch = branch
		b.host("git branch sbx-flow; git commit -q --allow-empty -m main")
		b.want(task{Workspace: spec.Repo}, "git log -1 --format=%s", want)
	}
}

func TestADataRoomTakesOnlyOutputs(t *testing.T) {
	for _, prepare := range []string{":", "mkdir outputs; echo old >outputs/old"} {
		b := newBench(t, spec.DataRoom)
		b.host("echo private >hidden; echo private >sub/hidden; ln -s a link; echo '[' >config;" + prepare)
		before := b.host("find . | sort")
		b.want(task{Workspace: spec.DataRoom}, "cat hidden sub/hidden; can outputs touch outputs/x", "private private")
		b.Template.Profile.Hide, b.Template.Profile.Write = []string{"hidden", "sub/hidden"}, []string{b.top + "/beside"}
		b.want(task{Workspace: spec.DataRoom, Writes: true}, `cat a link sub/b hidden sub/hidden; ls outputs
			can top touch x; can file touch a; can sub touch sub/x; can beside touch $TOP/beside/x; can outputs touch outputs/x`, "a a b outputs")
		b.equal("the user's directory", b.host("find . | sort"), before)
	}
}

func TestOutputsArriveThroughAPlan(t *testing.T) {
	b := newBench(t, spec.DataRoom)
	builder := task{Workspace: spec.DataRoom, Writes: true}
	b.host("echo private >$TOP/beside/key")
	b.want(builder, `cd outputs; mkdir -p deep/er .claude; echo one >report; echo two >deep/er/x; touch .claude/settings.json
		ln -s $TOP/beside/key link; ln -s $TOP/beside folder; mkfifo pipe; chmod 0 deep/er/x deep`, "")
	dir, diff := b.snapshot()
	if strings.Count(diff, "left out") != 4 || strings.Contains(diff, "private") || strings.Contains(diff, "OVERWRITES") || !strings.Contains(diff, "+one\n") {
		t.Errorf("the diff is %s", diff)
	}
	b.want(builder, "echo late >outputs/report", "")

	b.host("mkdir outputs; echo mine >outputs/report")
	if _, err := b.open().Deliver(t.Context(), dir); err == nil {
		t.Fatal("a file was overwritten unannounced")
	}
	b.host("rm -r outputs")
	first := b.deliver(dir)
	b.equal("the second delivery", b.deliver(dir).Plan, first.Plan)
	b.equal("the outputs", b.host("cd outputs; ls -A; cat report deep/er/x"), "deep report one two")

	if dir, diff = b.snapshot(); !strings.Contains(diff, "outputs/report OVERWRITES") {
		t.Errorf("the diff is %s", diff)
	}
	second := b.deliver(dir)
	b.equal("the report", b.host("cat outputs/report"), "late")
	d := must(store.Open(b.Template.Paths, b.Template.Config, sandbox.DescribeProject))
	defer d.Close()
	must(d.Rollback(t.Context(), store.ID(second.Plan), false, nil))
	b.equal("the report after a rollback", b.host("cat outputs/report"), "one")
}

func TestAnEditAfterTheSnapshotIsNotOverwritten(t *testing.T) {
	b := newBench(t, spec.DataRoom)
	b.host("mkdir outputs; echo old >outputs/report")
	b.want(task{Workspace: spec.DataRoom, Writes: true}, "echo new >outputs/report", "")
	dir, _ := b.snapshot()
	b.host("echo mine >>outputs/report")
	if _, err := b.open().Deliver(t.Context(), dir); err == nil {
		t.Fatal("the edit was overwritten")
	}
	b.host("mv outputs/report outputs/mine")
	b.deliver(dir)
	b.equal("the outputs", b.host("cat outputs/mine outputs/report"), "old mine new")
}

func TestTainted(t *testing.T) {
	b := newBench(t, spec.Repo)
	b.Template.Profile.Write = []string{b.top + "/beside"}
	b.want(task{Workspace: spec.Repo, Writes: true}, "touch $TOP/beside/flow.toml", "")
	if !sandbox.Tainted(b.Template.Paths, b.top+"/beside/flow.toml") || sandbox.Tainted(b.Template.Paths, b.top+"/bin/claude") {
		t.Error("only what a sandbox could write is tainted")
	}
}
