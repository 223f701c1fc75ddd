package executor

import (
	"os"
	"strings"
	"testing"
	"time"

	"sbx/internal/config"
	"sbx/internal/flow/spec"
)

func TestADataRoomGetsNoVariablesAndNoFileOfThem(t *testing.T) {
	b := newBench(t, spec.DataRoom)
	b.host("echo FILED=made-up-value-in-a-file >vars")
	const script = `echo $PLAIN $GIVEN $FILED $PROJECTS; can file grep made-up vars`
	b.want(task{Workspace: spec.DataRoom}, script, "file")
	p := &b.Template.Profile
	p.Env, p.EnvFiles, p.ProjectEnv = []string{"GIVEN=made-up-value-in-a-flag", "PLAIN=plain"}, []string{"vars"}, []string{"PROJECTS=x"}
	b.want(task{Workspace: spec.DataRoom}, script, "")
	p.Secrets = []config.SecretUse{{Name: "GIVEN"}, {Name: "FILED"}}
	b.want(task{Workspace: spec.DataRoom}, script, "")
}

func TestWorkThatIsOnlyInAStashIsKept(t *testing.T) {
	b := newBench(t, spec.Repo)
	b.want(task{Workspace: spec.Repo, Writes: true}, "echo new >a; git stash -q", "")
	dir, diff := b.snapshot()
	if d := b.deliver(dir); d.Branch != "" || d.Kept == "" || !strings.Contains(diff, d.Kept) {
		t.Errorf("%+v, with the diff %s", d, diff)
	}
}

func TestTheDiffTellsOfCommitsThatItDoesNotShow(t *testing.T) {
	b := newBench(t, spec.Repo)
	b.want(task{Workspace: spec.Repo, Writes: true}, "echo x >passing; git add .; git commit -qm one; git rm -q passing; echo new >a; git commit -qam two", "")
	dir, diff := b.snapshot()
	if !strings.Contains(diff, "sum of 2 commits") {
		t.Errorf("the diff is %s", diff)
	}
	b.host("git apply --check " + b.deliver(dir).Patch)
}

// What a killed delivery left there would void the approval of the snapshot.
func TestADeliveryWritesNothingInTheSnapshot(t *testing.T) {
	b := newBench(t, spec.Repo)
	b.want(task{Workspace: spec.Repo, Writes: true}, "echo new >a", "")
	dir, _ := b.snapshot()
	past := time.Unix(1e9, 0)
	check(os.Chtimes(dir, past, past))
	b.equal("the branch", b.deliver(dir).Branch, "work")
	if !must(os.Stat(dir)).ModTime().Equal(past) {
		t.Error("an entry was made or removed in the snapshot")
	}
}
