package stage

import (
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
	"sbx/internal/fstree"
)

const sample = `mkdir -p d/sub e secret/keys lib/.git/hooks lib/.vscode .git/hooks tools
echo one >a; echo two >b; echo three >c; echo x >d/x; echo y >d/sub/y; echo z >e/z; echo key >secret/keys/id; echo n >secret/note
echo l >lib/l; echo h >lib/.git/HEAD; echo c >lib/.git/config; echo c >.git/config; echo t >tools/t; ln -s ../../a d/sub/up`

func sampleFixture(t *testing.T, kind Kind) *fixture {
	x := newFixture(t, kind, sample)
	x.project.Hidden, x.project.Protected = []string{"secret/keys"}, []string{"tools", ".git/config"}
	return x
}

func TestPlans(t *testing.T) {
	cases := []struct{ name, script, want, underOverlay string }{
		{"nothing", "cat a; touch b; cp c t; mv t c", "", ""},
		{"moved file", "mv a e/n", "move a e/n", ""},
		{"moved folder", "mv d n", "move d n", ""},
		{"moved folder, edited", "mv d n; echo more >>n/x", "move d n; write n/x", ""},
		{"moved file, edited", "mv a n; echo more >>n", "move a n; write n", "write n; delete a"},
		{"chain", "mv b n; mv a b", "move b n; move a b", ""},
		{"cycle", "mv a t; mv b a; mv c b; mv t c", "move b .sbx-moving-1; move c b; move a c; move .sbx-moving-1 a", ""},
		{"swapped folders", "mv d t; mv e d; mv t e", "move e .sbx-moving-1; move d e; move .sbx-moving-1 d", ""},
		{"same size and time", "cp -p a t; echo eno >a; touch -r t a; rm t", "write a", ""},
		{"new file after a deletion", "rm a; echo new >n", "write n; delete a", ""},
		{"types", "rm a; mkdir a; rm -r e; echo >e", "delete a; mkdir a; delete e; write e", ""},
		{"locked", "mkdir n; echo >n/f; chmod 0 n/f n", "mkdir n; write n/f; chmod n", ""},
		{"moved repository", "mv lib n", "move lib n", ""},
		{"deleted repository", "rm -r lib", "delete lib", ""},
		{"deleted .git", "rm -r .git", "not .git", ""},
		{"protected", "echo >>.git/config; echo >.git/hooks/x; echo >.git/commondir; echo >tools/t; echo >.envrc; echo >n",
			"write n; not .envrc; not .git/commondir; not .git/config; not .git/hooks; not tools", ""},
		{"hidden", "rm -r secret", "delete secret/note; not secret", ""},
		{"special", "rm a; mkfifo a p; echo >n; chmod 4755 n", "write n; not a; not n; not p", ""},
		{"links out", "ln -s /etc l; ln -s ../x m; ln -s . o; ln -s o/.. p; ln -s secret/keys q", "symlink o .; not l; not m; not p; not q", ""},
		{"link turned out", "mv d/sub n", "move d/sub n; delete n/up; not n/up", ""},
		{"huge", "truncate -s 15T n", "not n", ""},
	}
	bothKinds(t, func(t *testing.T, kind Kind) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				x := sampleFixture(t, kind)
				x.staged(c.script)
				changes, want := x.changes(), c.want
				if kind == Overlay && c.underOverlay != "" {
					want = c.underOverlay
				}
				if got := summary(changes); got != want {
					t.Errorf("got  %s\nwant %s", got, want)
				}
				if again := summary(x.changes()); again != summary(changes) {
					t.Errorf("a second reading gives %s", again)
				}
				x.apply(changes)
			})
		}
	})
}

func TestReusedInodeIsNoMove(t *testing.T) {
	x := sampleFixture(t, Copy)
	x.staged("echo eno >n; touch -r a n; rm a")
	n, err := fstree.Lstat(x.dirs.Copy + "/n")
	must(t, err)
	x.saveAsVersion1(func(tree *node) { tree.child("a").Staged.Inode = n.ID.Inode }) // no file system promises to reuse one
	if got := summary(x.changes()); got != "write n; delete a" {
		t.Errorf("the plan is %s", got)
	}
}

func TestRecordOfVersion1GivesTheSamePlan(t *testing.T) {
	x := sampleFixture(t, Copy)
	x.staged("mv a moved; echo new >n")
	want := summary(x.changes())
	x.saveAsVersion1(func(*node) {})
	if got := summary(x.changes()); got != want || !strings.Contains(got, "move") {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// saveAsVersion1 stores the record with its whole tree, after edit has seen that.
func (x *fixture) saveAsVersion1(edit func(tree *node)) {
	tree, _, err := x.stage.readCopy(&fstree.Entry{})
	must(x.T, err)
	edit(tree)
	x.stage.record.Version, x.stage.record.Tree = 1, tree
	must(x.T, x.stage.save(nil))
}

func TestHostEditsStay(t *testing.T) {
	bothKinds(t, func(t *testing.T, kind Kind) {
		x := sampleFixture(t, kind)
		x.staged("echo staged >a; echo >d/new")
		x.host("echo host >b; rm c; echo host >d/h; chmod 700 d")
		x.apply(x.changes())
		if got := x.host("cat a b d/h; stat -c %a d; test ! -e c"); got != "staged\nhost\nhost\n700\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestClashIsRefused(t *testing.T) {
	bothKinds(t, func(t *testing.T, kind Kind) {
		for _, c := range [][2]string{
			{"echo staged >a", "cp -p a t; echo eno >a; touch -r t a; rm t"},
			{"echo staged >n", "echo host >n"},
			{"rm a", "echo host >a"},
			{"rm -r d", "echo host >d/sub/new"},
			{"rm -r d", "mv e d"},
		} {
			x := sampleFixture(t, kind)
			x.staged(c[0])
			x.host(c[1])
			if problems := x.check(x.changes()).Problems; len(problems) == 0 || !strings.Contains(problems.Error(), "since the plan was made") {
				t.Errorf("%q against %q: problems are %v", c[0], c[1], problems)
			}
		}
	})
}

func TestCommitApplies(t *testing.T) {
	testnet.Program(t, "git")
	bothKinds(t, func(t *testing.T, kind Kind) {
		x := newFixture(t, kind, `git init -q; git config user.name T; git config user.email t@a.test; git config gc.auto 0
			git config maintenance.auto false; echo 1 >a; git add .; git commit -qm first`)
		x.staged("git checkout -qb topic; git mv a b; echo 2 >c; git add .; git commit -qm second; git gc -q; git config core.pager evil")
		x.apply(x.changes())
		if got := x.host("git fsck --strict; git status --short; git log --format=%s topic; ! grep evil .git/config"); got != "second\nfirst\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestDepthIsBounded(t *testing.T) {
	x := newFixture(t, Copy, "")
	x.staged("mkdir -p " + strings.Repeat("d/", 1500) + "; chmod 0 d/d")
	if c := x.changes(); len(c.LeftOut) != 1 || c.LeftOut[0].Why != whyDeep {
		t.Errorf("left out: %v", c.LeftOut)
	}
	must(t, x.stage.Remove())
}
