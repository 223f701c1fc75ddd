package show

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"sbx/internal/plan"
)

type files = map[string]string

// source does a dry run of ops on a tree of the given files.
func source(t *testing.T, tree files, ops ...plan.Operation) Source {
	t.Helper()
	dir := t.TempDir()
	for name, content := range tree {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = root.Close() })
	p := &plan.Plan{Root: dir, Operations: ops}
	report := plan.Check(root, p, plan.Policy{Caps: plan.Totals{Operations: 1000, Deletions: 1000, Bytes: 1 << 30}})
	if len(report.Problems) > 0 {
		t.Fatal(report.Problems)
	}
	return Source{Plan: p, Root: root, Report: report}
}

func text(t *testing.T, src Source) string {
	t.Helper()
	var b strings.Builder
	if err := Build(src).WriteText(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func write(path, content string) plan.Operation {
	return plan.Operation{Op: plan.Write, Path: path, Content: content, Overwrite: true}
}

func move(path, to string) plan.Operation {
	return plan.Operation{Op: plan.Move, Path: path, To: to, Overwrite: true}
}

func remove(path string) plan.Operation {
	return plan.Operation{Op: plan.Delete, Path: path, Recursive: true}
}

func TestSummary(t *testing.T) {
	type ops = []plan.Operation
	for _, c := range []struct {
		name string
		tree files
		ops  ops
		want string
	}{
		{"a diff follows a moved folder", files{"a/f": "old\n"}, ops{move("a", "b"), write("b/f", "new\n")},
			"b/f  (4 B; in place of 4 B, which today is a/f)\n       | @@ -1,1 +1,1 @@\n       | -old\n       | +new\n"},
		{"a second write says what is missing", nil, ops{write("f", "1\n"), write("f", "2\n")}, "| +2\n       (only the new text is shown)"},
		{"a protected path that goes along", files{"d/.vscode/x": ""}, ops{move("d", "e")}, "TAKES ALONG the protected e/.vscode"},
		{"a renamed file is not deleted in disguise", files{"thesis": "x"}, ops{move("thesis", "junk"), remove("junk")}, "junk  (1 B, which today is thesis)"},
		{"a folder counts as it will be", files{"d/a": "1", "d/e/b": "22", "c": "4444"}, ops{move("d/a", "a"), move("c", "d/e/c"), remove("d")}, "d  (a folder with 2 files)"},
		{"a move onto a file overwrites", files{"a": "1", "b": "22"}, ops{move("a", "b")}, "OVERWRITTEN\n    1  b  (a is moved here; in place of 2 B)"},
		{"leave to overwrite is no overwrite", nil, ops{write("f", "")}, "In all: 1 created"},
		{"binary", files{"f": "\x00\x01\x02"}, ops{write("f", "text")}, "(4 B; in place of 3 B)\n       (not text)"},
		{"large", files{"f": strings.Repeat("x", maxFile+1)}, ops{write("f", "x")}, "(too large to compare)"},
		{"UTF-16", files{"f": "\xff\xfea\x00\n\x00"}, ops{write("f", "b\n")}, "| -a\n       | +b\n"},
		{"only the encoding", files{"f": "\xff\xfea\x00\n\x00"}, ops{write("f", "a\n")}, "(only the encoding changes)"},
		{"the encoding too", files{"f": "\xff\xfea\x00\n\x00"}, ops{write("f", "b\n")}, "(the encoding changes too)"},
		{"no encoding is guessed", files{"f": "a\x00\x80\xd8"}, ops{write("f", "a\x00\x81\xd9")}, "(not text)"},
		{"not even a likely one", files{"f": "a\x00\n\x00"}, ops{write("f", "a\n")}, "(not text)"},
		{"no decoding is lossy", files{"f": "\xff\xfea\x00\x80\xd8"}, ops{write("f", "\xff\xfea\x00\x81\xd9")}, "(not text)"},
		{"line ends", files{"f": "a\r\n"}, ops{write("f", "a\n")}, `| -a\r`},
		{"git is summed up", files{".git/index": "1"}, ops{write(".git/index", "2"), write(".git/refs/heads/x", "3")},
			"\nInside .git, git's own records: 1 OVERWRITTEN, 1 created\n\nIn all: no changes but"},
		{"a folder in git counts with its files", files{".git/objects/ab/1": "", ".git/objects/ab/2": ""}, ops{remove(".git/objects/ab")}, "records: 3 DELETED"},
		{"a write that changes the mode", files{"f": ""}, ops{{Op: plan.Chmod, Path: "f", Mode: new(os.FileMode(0o600))}, {Op: plan.Write, Path: "f", Overwrite: true, Mode: new(os.FileMode(0o777))}}, " -> 777)"},
		{"a move into git is listed", files{".git/refs/x": "", "f": "1"}, ops{move("f", ".git/refs/f")}, "f -> .git/refs/f"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := text(t, source(t, c.tree, c.ops...)); !strings.Contains(got, c.want) {
				t.Errorf("got\n%s\nwant in it\n%s", got, c.want)
			}
		})
	}
}

func TestNoTextForgesALine(t *testing.T) {
	const evil = "x\nIn all: no changes\r\x1b[2J\u202e\u2028\xff"
	src := source(t, files{evil: evil, "d" + evil + "/f": ""},
		write(evil, evil+evil), move(evil, "2"+evil), remove("2"+evil), remove("d"+evil),
		plan.Operation{Op: plan.Symlink, Path: "link", To: evil})
	src.Plan.Description = evil
	got := text(t, src)
	if strings.Count(got, "\nIn all:") != 1 || !strings.Contains(got, `\x1b[2J`) || !strings.Contains(got, "a folder with 1 file") {
		t.Errorf("a line is forged, or text is missing:\n%s", got)
	}
	data, err := json.Marshal(Build(src))
	if err != nil {
		t.Fatal(err)
	}
	all := got + Build(src).Description + string(data)
	if strings.ContainsAny(all, "\r\x1b\u202e\u2028") || !utf8.ValidString(all) || strings.Contains(all, `\ufffd`) {
		t.Errorf("raw or lost characters in %q", all)
	}
}

func TestLongTextIsCutOpenly(t *testing.T) {
	ops := []plan.Operation{write("wide", strings.Repeat("é", maxWidth)+"the end\n")}
	for i := range 30 {
		ops = append(ops, write(fmt.Sprint(i), strings.Repeat("line\n", 300)))
	}
	src := source(t, nil, ops...)
	got := text(t, src)
	for _, want := range []string{"more characters)", "(101 more lines not shown)", "(text not shown)"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q", want)
		}
	}
	if n := strings.Count(got, "| "); n != maxLines || !Build(src).Shortened {
		t.Errorf("%d lines, and shortened is %t", n, Build(src).Shortened)
	}
	src.Full = true
	if got := text(t, src); strings.Count(got, "+line") != 9000 || !strings.Contains(got, "the end") || Build(src).Shortened {
		t.Error("the full summary is cut")
	}
}
