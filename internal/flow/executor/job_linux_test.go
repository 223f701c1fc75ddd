package executor

import (
	"testing"

	"sbx/internal/config"
	"sbx/internal/flow/spec"
	"sbx/internal/taint"
)

func TestOnlyAWriterWrites(t *testing.T) {
	f := newFixture(t, spec.Repo)
	f.Template.Profile.Write = []string{f.top + "/beside"}
	const script = "can read cat a; can log git log; can write touch new; can git touch .git/x; can beside touch $TOP/beside/x; can inputs touch " + InputsPath + "/x; cat " + InputsPath + "/b"
	f.want(task{Workspace: spec.Repo, Inputs: f.top + "/app/sub"}, script, "read log b")
	f.want(task{Workspace: spec.Repo, Inputs: f.top + "/app/sub", Writes: true}, script, "read log write git beside b")
	f.equal("the user's tree", f.host("git status --porcelain"), "")
}

func TestNoneAndLabSeeNothingOfTheTarget(t *testing.T) {
	for _, over := range []spec.Workspace{spec.Repo, spec.DataRoom} {
		f := newFixture(t, over)
		const script = "can here cat a; can a cat $TOP/app/a; can b cat $TOP/app/sub/b; can beside ls $TOP/beside; can write touch x"
		for _, read := range [][]string{{f.top + "/beside"}, {f.top + "/beside", "a", f.top + "/app/sub"}, {f.top}} {
			f.Template.Profile.Read = read
			f.want(task{Workspace: over}, script, "here a b beside")
			f.want(task{Workspace: spec.None, Writes: true}, script+"; ls -A; can objects ls /sbx/objects; can git ls $TOP/app/.git", "beside")
			f.want(task{Workspace: spec.Lab, Writes: true}, script, "beside write")
		}
		f.want(task{Workspace: spec.Lab}, "ls", "x")
	}
}

func TestADataRoomGetsNoVariablesAndNoFileOfThem(t *testing.T) {
	f := newFixture(t, spec.DataRoom)
	f.host("echo FILED=made-up-value-in-a-file >vars")
	const script = `echo $PLAIN $GIVEN $FILED $PROJECTS; can file grep made-up vars`
	f.want(task{Workspace: spec.DataRoom}, script, "file")
	p := &f.Template.Profile
	p.Env, p.EnvFiles, p.ProjectEnv = []string{"GIVEN=made-up-value-in-a-flag", "PLAIN=plain"}, []string{"vars"}, []string{"PROJECTS=x"}
	f.want(task{Workspace: spec.DataRoom}, script, "")
	p.Secrets = []config.SecretUse{{Name: "GIVEN"}, {Name: "FILED"}}
	f.want(task{Workspace: spec.DataRoom}, script, "")
}

func TestTainted(t *testing.T) {
	f := newFixture(t, spec.Repo)
	f.Template.Profile.Write = []string{f.top + "/beside"}
	f.want(task{Workspace: spec.Repo, Writes: true}, "touch $TOP/beside/flow.toml", "")
	if !taint.Open(f.Template.Paths).Tainted(f.top+"/beside/flow.toml") || taint.Open(f.Template.Paths).Tainted(f.top+"/bin/claude") {
		t.Error("only what a sandbox could write is tainted")
	}
}
