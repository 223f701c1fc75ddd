package repo

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func TestHostileWorkLeavesNoTrace(t *testing.T) {
	w := newFixture(t)
	r, s := w.open(w.source)
	dir := w.checkout(r, s)
	tip := w.commit(dir, "new", "text\n")
	good := w.pack(dir, s, tip)
	data, err := os.ReadFile(good)
	w.must(err)
	file := func(text string) string { return w.write(t.TempDir(), "pack", text) }
	corrupt := []byte(string(data))
	corrupt[len(data)/2] ^= 0xff
	huge := file("")
	w.must(os.Truncate(huge, maxPack+1))
	link, fifo := filepath.Join(w.root, "link"), filepath.Join(w.root, "fifo")
	w.must(os.Symlink(good, link))
	w.must(syscall.Mkfifo(fifo, 0o600))
	w.git(dir, "tag", "-m", "tag", "tag")
	tag, tree := Commit(w.git(dir, "rev-parse", "tag")), Commit(w.git(dir, "rev-parse", "HEAD^{tree}"))

	type work struct {
		pack  string
		tip   Commit
		cause string
	}
	entry := func(name, cause string) work {
		raw, err := hex.DecodeString(string(tree))
		w.must(err)
		top := w.pipe(dir, "40000 "+name+"\x00"+string(raw), "hash-object", "-w", "--literally", "-t", "tree", "--stdin")
		tip := Commit(w.git(dir, "commit-tree", "-m", "x", "-p", string(s.Commit), strings.TrimSpace(top)))
		return work{w.pack(dir, s, tip), tip, cause}
	}
	before := w.listing(w.source)
	for _, c := range []work{
		entry(".git", "hasDotgit"),
		entry(".GIT", "hasDotgit"),
		entry("..", "hasDotdot"),
		{file(string(corrupt)), tip, "index-pack"},
		{file(string(data[:len(data)-30])), tip, "index-pack"},
		{file(""), tip, "cut short"},
		{file("PACK\x00\x00\x00\x02\xff\xff\xff\xff"), tip, "claims more"},
		{file(w.pipe(dir, string(tip)+"\n", "pack-objects", "--stdout")), tip, "index-pack"}, // without its tree
		{huge, tip, "larger than"},
		{link, tip, link},
		{fifo, tip, "not a regular file"},
		{"", tip, "rev-list"},
		{good, tree, "not a commit"},
		{w.pack(dir, s, tag), tag, "not a commit"},
		{good, "--all", "not the name"},
		{good, Commit(strings.Repeat("0", 40)), "not the name"},
	} {
		_, err := r.Receive(t.Context(), s, c.pack, c.tip, t.TempDir(), "result")
		w.refused(err, c.cause)
		w.same(w.listing(w.source), before)
	}
	_, err = r.Receive(t.Context(), s, good, tip, t.TempDir(), "result")
	w.must(err)
}

func TestRewrittenHistoryIsTaken(t *testing.T) {
	w := newFixture(t)
	r, s := w.open(w.source)
	dir := w.checkout(r, s)
	for i, c := range []struct {
		command string
		commits int
	}{{"commit --amend -m other", 1}, {"rev-parse HEAD", 1}, {"reset --hard HEAD~", 0}} {
		w.git(dir, strings.Fields(c.command)...)
		tip := Commit(w.git(dir, "rev-parse", "HEAD"))
		if i == 1 { // no history in common
			tip = Commit(w.git(dir, "commit-tree", "-m", "root", "HEAD^{tree}"))
		}
		got, err := r.Receive(t.Context(), s, w.pack(dir, s, tip), tip, t.TempDir(), "main")
		w.must(err)
		w.same(fmt.Sprint(got.Branch, " ", got.Commits), fmt.Sprint("main-", i+1, " ", c.commits))
		has, err := r.Has(t.Context(), got.Branch, tip)
		hasBase, _ := r.Has(t.Context(), got.Branch, s.Commit)
		gone, errGone := r.Has(t.Context(), "gone", tip)
		w.same(fmt.Sprint(has, err, hasBase, gone, errGone), "true <nil> false false <nil>")
	}
	w.same(w.git(w.source, "rev-parse", "main"), string(s.Commit))
}

func TestProtectedPathsAreNamed(t *testing.T) {
	w := newFixture(t)
	w.git(w.source, "config", "core.hooksPath", ".husky/_")
	r, s := w.open(w.source)
	dir := w.checkout(r, s)
	w.git(dir, "mv", "a", ".envrc")
	w.write(dir, "tab\tbinary", "\x00")
	w.write(dir, ".husky/pre-commit", "x\n")
	tip := w.commit(dir, "sub/.vscode/tasks.json", "{}\n")
	got, err := r.Receive(t.Context(), s, w.pack(dir, s, tip), tip, t.TempDir(), "result")
	w.must(err)
	w.same(fmt.Sprint(got.Files, got.Added, got.Protected), "4 2 [.envrc .husky/pre-commit sub/.vscode/tasks.json]")
}

func TestReceiversNeverShareABranch(t *testing.T) {
	w := newFixture(t)
	one, s := w.open(w.source)
	other, _ := w.open(w.source) // as a second sbx would
	dir := w.checkout(one, s)
	tip := w.commit(dir, "new", "")
	pack := w.pack(dir, s, tip)
	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() {
			r, name, pack, tip := []*Repo{one, other}[i%2], []string{"x", "x/y", "x/y/z"}[i%3], pack, tip
			if i >= 10 {
				pack, tip = "", s.Commit
			}
			if _, err := r.Receive(t.Context(), s, pack, tip, t.TempDir(), name); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	tips := w.git(w.source, "for-each-ref", "--format=%(objectname)")
	w.same(fmt.Sprint(strings.Count(tips, string(tip)), strings.Count(tips, string(s.Commit))), "10 91")
	w.git(w.source, "fsck", "--strict")
}

func TestFreeNames(t *testing.T) {
	w := newFixture(t)
	for _, ref := range []string{"heads/fix-2", "heads/team/a", "remotes/origin/theirs"} {
		w.git(w.source, "update-ref", "refs/"+ref, "HEAD~")
	}
	r, s := w.open(w.source)
	for name, want := range map[string]string{"new": "new", "main": "main-1", "team": "team-1", "main/x": "main-x", "theirs": "theirs-1", "fix": "fix-1 fix-3"} {
		got, err := r.FreeNames(t.Context(), name, len(strings.Fields(want)))
		w.must(err)
		w.same(strings.Join(got, " "), want)
	}
	w.git(w.source, "branch", "fix-1")
	got, err := r.Receive(t.Context(), s, "", s.Commit, t.TempDir(), "fix-1")
	w.must(err)
	w.same(got.Branch, "fix-4") // fix-3 is promised

	s, err = r.Start(t.Context(), "theirs")
	w.same(fmt.Sprintln(s.Commit, s.Branch, s.Existed, err), w.git(w.source, "rev-parse", "HEAD~")+" theirs true <nil>\n")
}

func TestCheckBranchName(t *testing.T) {
	w := newFixture(t)
	for _, name := range []string{"a", "a/b.c", "é", "a@b", "a-", "$(x);'"} {
		w.must(CheckBranchName(name))
		w.git(w.source, "check-ref-format", "--branch", name)
	}
	for _, name := range []string{"", "-f", "HEAD", "@", "a b", "a..b", "a/", "/a", "a//b", ".a", "a/.b", "a.", "a.lock/b", "a@{1}", "a:b", "a\n", "\xff", "a\u202e", "refs/heads/a", strings.Repeat("a", 201)} {
		if CheckBranchName(name) == nil {
			t.Errorf("%q passed", name)
		}
	}
}
