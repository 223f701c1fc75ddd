package executor

import (
	"os"
	"strings"
	"testing"
	"time"

	"sbx/internal/flow/spec"
)

func TestTheBranchIsTheSnapshot(t *testing.T) {
	f := newFixture(t, spec.Repo)
	builder := task{Workspace: spec.Repo, Writes: true}
	if dir, diff := f.snapshot(); diff != "" || f.deliver(dir).Branch != "" {
		t.Errorf("no work made a diff or a branch: %s", diff)
	}
	f.want(builder, "echo changed >a; echo kept >ignored; touch ~/mark; mkdir .claude; echo {} >.claude/settings.json", "")
	f.host("git commit -q --allow-empty -m later")
	f.want(builder, "cat a ignored; can home ls ~/mark; git log --format=%s", "changed kept first")

	const listing = "find .git | sort | cksum"
	before := f.host(listing)
	dir, diff := f.snapshot()
	f.equal("the git directory", f.host(listing), before)
	if !strings.Contains(diff, "+changed") || strings.Contains(diff, "kept") {
		t.Errorf("the diff is %s", diff)
	}
	f.want(builder, "echo late >a", "")
	f.host("git branch work")
	for range 2 {
		d := f.deliver(dir)
		f.equal("the delivery", d.Branch+" "+strings.Join(d.Protected, " "), "work-1 .claude/settings.json")
		f.host("git apply --check " + d.Patch)
	}
	f.equal("the branches", f.host("git branch --format='%(refname:short)'; git show work-1:a; cat a"), "main work work-1 changed a")
}

func TestOnlyANamedBranchIsTheStart(t *testing.T) {
	for branch, want := range map[string]string{"": "main", "sbx-flow": "first"} {
		f := newFixture(t, spec.Repo)
		f.Branch = branch
		f.host("git branch sbx-flow; git commit -q --allow-empty -m main")
		f.want(task{Workspace: spec.Repo}, "git log -1 --format=%s", want)
	}
}

func TestWorkThatIsOnlyInAStashIsKept(t *testing.T) {
	f := newFixture(t, spec.Repo)
	f.want(task{Workspace: spec.Repo, Writes: true}, "echo new >a; git stash -q", "")
	dir, diff := f.snapshot()
	if d := f.deliver(dir); d.Branch != "" || d.Kept == "" || !strings.Contains(diff, d.Kept) {
		t.Errorf("%+v, with the diff %s", d, diff)
	}
}

func TestTheDiffNamesCommitsThatItDoesNotShow(t *testing.T) {
	f := newFixture(t, spec.Repo)
	f.want(task{Workspace: spec.Repo, Writes: true}, "echo x >passing; git add .; git commit -qm one; git rm -q passing; echo new >a; git commit -qam two", "")
	dir, diff := f.snapshot()
	if !strings.Contains(diff, "sum of 2 commits") {
		t.Errorf("the diff is %s", diff)
	}
	f.host("git apply --check " + f.deliver(dir).Patch)
}

// What a killed delivery left there would void the approval of the snapshot.
func TestADeliveryWritesNothingInTheSnapshot(t *testing.T) {
	f := newFixture(t, spec.Repo)
	f.want(task{Workspace: spec.Repo, Writes: true}, "echo new >a", "")
	dir, _ := f.snapshot()
	past := time.Unix(1e9, 0)
	check(os.Chtimes(dir, past, past))
	f.equal("the branch", f.deliver(dir).Branch, "work")
	if !must(os.Stat(dir)).ModTime().Equal(past) {
		t.Error("an entry was made or removed in the snapshot")
	}
}
