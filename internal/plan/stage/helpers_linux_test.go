package stage

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
	"sbx/internal/plan"
	"sbx/internal/plan/apply"
)

// A fixture is a project with a stage of one kind.
type fixture struct {
	*testing.T
	dir     string
	project plan.Project
	stage   *Stage
	dirs    Dirs
}

func bothKinds(t *testing.T, test func(*testing.T, Kind)) {
	for _, kind := range []Kind{Copy, Overlay} {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scratch prefers memory, where applying a plan does not wait for a disk.
func scratch(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "stage")
	if err != nil {
		dir = t.TempDir()
	}
	t.Cleanup(func() { must(t, New(Copy, dir, nil).Remove()) })
	return dir
}

func newFixture(t *testing.T, kind Kind, setup string) *fixture {
	if exec.Command(testnet.Program(t, "unshare"), "-Urm", "true").Run() != nil {
		testnet.Lacks(t, "no user namespaces")
	}
	dir := scratch(t)
	x := &fixture{T: t, dir: dir, project: plan.Project{Root: dir + "/root"}, stage: New(kind, dir+"/stage", nil)}
	must(t, os.Mkdir(x.project.Root, 0o755))
	x.host(setup)
	return x
}

// sh runs a script in a user namespace, where it can mount and no mode stops it.
func (x *fixture) sh(dir, script string) string {
	x.Helper()
	cmd := exec.Command("unshare", "-Urm", "sh", "-ec", "umask 022\n"+script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + x.dir, "LC_ALL=C"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		x.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (x *fixture) host(script string) string { x.Helper(); return x.sh(x.project.Root, script) }

// staged runs a script in the stage.
func (x *fixture) staged(script string) string {
	x.Helper()
	if x.stage.record.Began == 0 {
		var err error
		x.dirs, err = x.stage.Prepare(x.Context(), x.project)
		must(x, err)
	}
	if x.dirs.Copy != "" {
		return x.sh(x.dirs.Copy, script)
	}
	return x.sh(x.dir, "mount -t overlay -o userxattr,lowerdir=root,upperdir=stage/tree,workdir=stage/work overlay root; cd root\n"+script)
}

// changes reads the stage as a later sbx would.
func (x *fixture) changes() Changes {
	x.Helper()
	resumed, err := Resume(x.stage.Dir())
	must(x, err)
	c, err := resumed.Changes(x.Context(), x.dir+"/blobs")
	must(x, err)
	return c
}

func (x *fixture) check(c Changes) plan.Report {
	root, err := os.OpenRoot(x.project.Root)
	must(x, err)
	defer root.Close()
	return plan.Check(root, c.Plan, plan.Policy{Hidden: c.Project.Hidden, Protected: c.Project.Protected, Blobs: x.dir + "/blobs", Base: c.Base})
}

func (x *fixture) apply(c Changes) {
	x.Helper()
	report := x.check(c)
	if len(report.Problems) > 0 {
		x.Fatalf("%v\nin the plan %s", report.Problems, summary(c))
	}
	must(x, os.Mkdir(x.dir+"/journal", 0o700))
	job := apply.Request{Root: x.project.Root, Dir: x.dir + "/journal", Blobs: x.dir + "/blobs", Steps: report.Steps, Base: report.Base}
	if err := apply.Apply(x.Context(), job); err != nil {
		x.Fatalf("%v\nin the plan %s", err, summary(c))
	}
}

// picture lists a tree's names, types, modes, targets and content, and more of each file.
func (x *fixture) picture(dir, more string) string {
	out := x.sh(dir, `find . -printf '%p %y %m %l\0' -type f -printf '%p `+more+`\0' -exec md5sum -z {} +`)
	return strings.Join(slices.Sorted(strings.SplitSeq(out, "\x00")), "\n")
}

func summary(c Changes) string {
	var lines []string
	for _, o := range c.Plan.Operations {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(o.Op, " ", o.Path, " ", o.To)))
	}
	for _, l := range c.LeftOut {
		lines = append(lines, "not "+filepath.Clean(l.Path))
	}
	return strings.Join(lines, "; ")
}
