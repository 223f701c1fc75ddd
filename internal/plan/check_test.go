package plan

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"sbx/internal/agent"
)

func must(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// plant makes a tree of entries like "file", "directory/" and "link>target".
func plant(t testing.TB, entries string) *os.Root {
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	t.Cleanup(func() { _ = root.Close() })
	for entry := range strings.FieldsSeq(entries) {
		name, target, isLink := strings.Cut(entry, ">")
		must(t, root.MkdirAll(filepath.Dir(name), 0o755))
		if isLink {
			must(t, root.Symlink(target, name))
		} else if !strings.HasSuffix(name, "/") {
			must(t, root.WriteFile(name, []byte(name), 0o644))
		}
	}
	return root
}

// script reads operations like "move a b; chmod b 600". A final ! on the verb
// announces an overwrite or a recursive delete.
func script(text string) *Plan {
	var p Plan
	for line := range strings.SplitSeq(text, ";") {
		words := append(strings.Fields(line), "")
		verb, force := strings.CutSuffix(words[0], "!")
		o := Operation{Op: Op(verb), Path: words[1], To: words[2], Content: "new", Overwrite: force, Recursive: force}
		if n, err := strconv.ParseUint(o.To, 8, 12); err == nil {
			o.Mode = new(fromOctal(n))
		}
		p.Operations = append(p.Operations, o)
	}
	return &p
}

func expect(t *testing.T, r Report, what, want string) {
	t.Helper()
	if got := r.Problems.Error(); !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestCheck(t *testing.T) {
	root := plant(t, `a/f a/d/up>../../b/g b/g top out>/etc in>a private/key private/other tools/hooks/run
		.git/HEAD .git/config .git/hooks/ .git/objects/info/ .git/refs/ lib/repo/.git/config lib/pkg/.vscode/tasks.json
		venv/python>/bin/sh venv/python3>python bare/HEAD bare/objects/ bare/refs/ bare/config env/x/.envrc>../f odd/`)
	must(t, syscall.Mkfifo(root.Name()+"/odd/pipe", 0o644))
	must(t, root.Chmod("top", 0o755|fs.ModeSetuid))
	policy := Policy{
		Hidden:    []string{"private/key", "private/absent"},
		Protected: []string{"tools/hooks", "later/hooks", "lib/repo/.git/config"},
	}
	for _, tt := range [][2]string{
		{"write x/y/z; move x w; copy w v; delete! w; chmod v/y/z 600; mkdir a; write ./a//n", ""},
		{"write ../x", `has ".."`},
		{"move a/f /tmp/x", "absolute path"},
		{"delete! .", "the root itself"},
		{"write " + strings.Repeat("n", 256), "too long"},
		{"write out/x", "through the symlink"},
		{"symlink l a; write l/x", "operation 2: \"l/x\" leads through the symlink"},
		{"chmod in 700", "is a symlink"},
		{"write top/x", "not a folder"},
		{"move a/f x; delete a/f", `operation 2: "a/f" does not exist`},
		{"move gone ../x; delete none", "does not exist\noperation 1: \"../x\" has \"..\", which could leave the root\noperation 2"},
		{"write a/f", "already exists"},
		{"move! a/f b", "is a folder"},
		{"move a/f c/", "ends in a slash"},
		{"delete a", "not empty"},
		{"move a a/d/x", "into itself"},
		{"copy! top top", "into itself"},
		{"write x 4755", "set-user-id"},
		{"chmod a 2755", "set-user-id"},
		{"copy top x", "set-user-id"},
		{"copy odd x", "special file"},

		{"symlink a/l ../b/g; symlink loop loop; move a c; move venv b/venv", ""},
		{"symlink l /etc", "out of the root"},
		{"symlink l out/passwd", "out of the root"},
		{"symlink l none/../..", "out of the root"},
		{"symlink l dot/..; symlink dot .", `operation 1: the link "l" would point out`},
		{"symlink a/l ../top; move a/l l", `operation 2: the link "l" would point out`},
		{"move a/d d", `the link "d/up" would point out`},
		{"copy a/d d", `the link "d/up" would point out`},

		{"write! .git/HEAD; write .git/objects/ab/cd; write .git/refs/heads/config; mkdir new/.git", ""},
		{"move lib vendor; delete! vendor", ""},
		{"write .git/hooks/pre-commit", "protected"},
		{"write x/.VSCode/tasks.json", "protected"},
		{"move lib v; write! v/repo/.git/config", "protected"},
		{"write a/.git", "protected"},
		{"move b a/.git", "protected"},
		{"move .git old", "protected"},
		{"delete! .git", "protected"},
		{"symlink .git/refs/x ../../a", "link or special file"},
		{"write i/alternates; delete .git/objects/info; move i .git/objects/info", "operation 3"},
		{"copy lib/pkg x", "protected"},
		{"move env/x b/x", "protected"},
		{"write tools/HOOKS/x", "protected"},
		{"delete! tools", "leads to a protected path"},
		{"write n/hooks/x; move n later", "would supply"},
		{"symlink later a", "would supply"},
		{"move b later", ""},
		{"write bare/hooks/update", "bare git repository"},
		{"write .git/refs/n/commondir; write .git/refs/n/HEAD", "bare git repository"},
		{"move bare .git/modules/a/refs/heads/n", "bare git repository"},
		{"mkdir n; copy bare n/n; move n .git/modules/a/refs/heads", "bare git repository"},
		{"write n/config; mkdir n/refs; mkdir n/objects; move n .git/modules/a/refs/tags; write .git/modules/a/refs/tags/HEAD", "bare git repository"},
		{"write n/config; write n/HEAD; mkdir n/refs; mkdir n/objects", "bare git repository"},

		{"delete private/other", ""},
		{"copy private/key x", `"private/key" is out of this plan's reach`},
		{"copy private/absent x", `"private/absent" is out of this plan's reach`},
		{"copy private x", "reach"},
		{"move private x", "reach"},
		{"delete! private", "reach"},
		{"symlink l in/../private/key", "reach"},
	} {
		expect(t, Check(root, script(tt[0]), policy), tt[0], tt[1])
	}
	expect(t, Check(root, script("copy private x; delete! tools; symlink later a"), Policy{}), "no policy", "")

	for text, want := range map[string]string{
		"move a/f a/d/f; move top b/top": "",
		"move a/f b/f":                   "top-level folder",
		"copy a/f b/f":                   "top-level folder",
		"move a/f f; move f b/f":         "top-level folder",
	} {
		expect(t, Check(root, script(text), Policy{KeepTopFolders: true}), text, want)
	}
	if got := Check(root, script("move lib/pkg p"), policy).Effects[0].Carries; got != "p/.vscode" {
		t.Errorf("the move carries %q", got)
	}
}

func TestIsProtected(t *testing.T) {
	protected := append(agent.ProjectSettings(), "a/.ENVRC", ".vſcode/x", ".idea./x", ".g\u200cit/config", "GIT~1/hooks/x", ".git/commondir",
		".git/info/attributes", ".git/rebase-merge/git-rebase-todo", ".git/modules/refs/config", ".git/modules/a/logs/hooks/x", ".git/refs/.git",
		".git/modules/a/hooks/commit-msg", ".git/modules/a/hooks/config", ".git/modules/a/hooks/hooks/update", ".git/modules/hooks/hooks/update",
		".git/modules/refs/heads/config", ".git/modules/a/info/attributes", ".git/modules/a/refs/heads/objects/info/alternates")
	for _, path := range protected {
		if !IsProtected(path) {
			t.Errorf("%q is not protected", path)
		}
	}
	for _, path := range []string{".gitignore", "hooks/config", ".git/index", ".git/ORIG_HEAD", ".git/COMMIT_EDITMSG", ".git/modules/a/b/objects/ab/cd",
		".git/modules/a/hooks/MERGE_MSG", ".git/modules/a/refs/heads/fix/config", ".git/modules/a/logs/refs/tags/hooks/1", ".git/modules/attributes/HEAD"} {
		if IsProtected(path) {
			t.Errorf("%q is protected", path)
		}
	}
}

func TestCaps(t *testing.T) {
	root, p := plant(t, "d/a d/e/b f"), script("delete! d; write! f; copy f g")
	exact := Totals{Operations: 3, Deletions: 3, Bytes: 6, Backup: 9}
	if r := Check(root, p, Policy{Caps: exact}); r.Totals != exact || r.Problems != nil {
		t.Errorf("got %+v, %v", r.Totals, r.Problems)
	}
	if r := Check(root, p, Policy{Caps: Totals{Operations: 2, Deletions: 2, Bytes: 5}}); len(r.Problems) != 3 {
		t.Errorf("want three problems, got %v", r.Problems)
	}
}

func TestStaleBase(t *testing.T) {
	for written, want := range map[string]string{"other": "", "f": `"f" has changed`, "g": `"g" has appeared`, "d/new": `"d/new" has appeared`} {
		root, p := plant(t, "d/a f"), script("delete! d; move! f g")
		base := Check(root, p, Policy{}).Base
		must(t, root.WriteFile(written, []byte("later"), 0o644))
		expect(t, Check(root, p, Policy{Base: base}), written, want)
	}
}

func TestAFullDirectoryIsNotTakenForAChangedOne(t *testing.T) {
	root, p := plant(t, "d/a"), script("delete d")
	expect(t, Check(root, p, Policy{Base: Check(root, p, Policy{}).Base}), "delete d", "is not empty")
}

func BenchmarkParseAndCheck(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			root, p := plant(b, "a/"), &Plan{Root: "."}
			for i := range n {
				must(b, root.WriteFile(fmt.Sprint("a/", i), nil, 0o644))
				p.Operations = append(p.Operations, Operation{Op: Move, Path: fmt.Sprint("a/", i), To: fmt.Sprint("b/", i)})
			}
			for raw := p.Encode(); b.Loop(); {
				if p, err := Parse(raw); err != nil || Check(root, p, Policy{}).Problems != nil {
					b.Fatal("the plan is refused")
				}
			}
		})
	}
}
