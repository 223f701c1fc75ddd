package repo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEveryKindOfRepositoryTakesWorkBack(t *testing.T) {
	clone := func(flags ...string) func(*fixture) string {
		return func(w *fixture) string {
			w.git(w.root, append([]string{"clone", "file://" + w.source, "a: clone"}, flags...)...)
			return filepath.Join(w.root, "a: clone")
		}
	}
	for name, prepare := range map[string]func(*fixture) string{
		"folder":     func(w *fixture) string { return filepath.Join(w.source, "sub") },
		"sha256":     func(w *fixture) string { return w.source },
		"sha256 URL": func(w *fixture) string { return "file://" + w.source },
		"bare":       clone("--bare"),
		"shallow":    clone("--depth=1"),
		"alternates": clone("--reference=source"),
		"worktree": func(w *fixture) string {
			w.git(w.source, "worktree", "add", "../linked")
			w.commit(w.source, "later", "")
			return filepath.Join(w.root, "linked")
		},
	} {
		t.Run(name, func(t *testing.T) {
			format := "sha1"
			if strings.HasPrefix(name, "sha256") {
				format = "sha256"
			}
			w := newFixture(t, "--object-format="+format)
			r, s := w.open(prepare(w), "GIT_DIR=/nowhere", "GIT_INDEX_FILE=/nowhere/index", "GIT_OBJECT_DIRECTORY=/nowhere")
			dir := w.checkout(r, s)
			w.same(w.git(dir, "status", "--short", "--branch"), "## team/work")
			w.same(w.git(dir, "log", "-1", "--format=%s"), "sub/b")
			tip := w.commit(dir, "a", "1\n2\n")
			got, err := r.Receive(t.Context(), s, w.pack(dir, s, tip), tip, t.TempDir(), "result")
			w.must(err)
			w.same(fmt.Sprint(got), fmt.Sprint(Received{"result", tip, 1, 1, 2, 1, nil}))
			w.same(w.git(r.Dir, "show", "result:a"), "1\n2")
			w.git(r.Dir, "fsck", "--strict")
			changed, err := r.Uncommitted(t.Context())
			w.same(fmt.Sprint(changed, err), "[] <nil>")
		})
	}
}

func TestUnusableRepositoriesAreNamed(t *testing.T) {
	w := newFixture(t)
	w.git(w.source, "config", "uploadpack.allowFilter", "true")
	w.git(w.root, "clone", "--filter=blob:none", "--bare", "file://"+w.source, "partial")
	w.git(w.root, "init", "empty")
	w.git(w.root, "init", "state/forks/x/1/work")
	w.git(w.root, "clone", "source", "thief")
	w.write(w.root, "thief/.git/objects/info/alternates", w.root+"/state\n")
	for where, cause := range map[string]string{
		w.root + "/missing":              "no repository at",
		w.source + "/a":                  "not a folder",
		w.root + "/partial":              "partial clone",
		w.root + "/empty":                "no commit",
		"file://" + w.root + "/empty":    "no commit",
		"file://" + w.root + "/missing":  "cannot read",
		w.root + "/state/forks/x/1/work": "written by a sandbox",
		w.root + "/thief":                "no repository's objects folder",
	} {
		r, err := w.tryOpen(where)
		if err == nil {
			_, err = r.Start(t.Context(), "")
		}
		w.refused(err, cause)
	}
}

func TestWhatACheckoutLacksIsPointedOut(t *testing.T) {
	w := newFixture(t)
	_, s := w.open(w.source)
	w.same(fmt.Sprint(s.Notices), "[]")
	w.write(w.source, "sub/.gitattributes", "*.bin filter=lfs\n")
	w.write(w.source, "sub/a.bin", "version https://git-lfs.github.com/spec/v1\noid sha256:"+strings.Repeat("a", 64)+"\nsize 1\n")
	w.write(w.source, ".gitmodules", "[submodule \"m\"]\npath = m\nurl = ../m\n")
	w.git(w.source, "add", "-A")
	w.git(w.source, "update-index", "--add", "--cacheinfo", "160000,"+string(s.Commit)+",m")
	w.git(w.source, "commit", "-m", "more")
	w.write(w.source, "new\nfile", "")
	w.write(w.source, "a", "edited")
	r, s := w.open(w.source)
	if len(s.Notices) != 2 || !strings.Contains(s.Notices[0], "submodules") || !strings.Contains(s.Notices[1], "LFS") {
		t.Errorf("notices: %q", s.Notices)
	}
	changed, err := r.Uncommitted(t.Context())
	w.same(fmt.Sprint(changed, err), "[a m new\nfile] <nil>")
	w.same(w.git(w.checkout(r, s), "status", "--short"), "")
}

func TestPlantedProgramsNeverRun(t *testing.T) {
	w := newFixture(t)
	w.commit(w.source, ".gitattributes", "a filter=x diff=x\n")
	ran := filepath.Join(w.root, "ran")
	w.must(os.Mkdir(ran, 0o755))
	trap := func(name string) string {
		return w.write(w.root, "traps/"+name, "#!/bin/sh\n: >'"+ran+"/"+name+"'\n")
	}
	w.git(w.root, "config", "--global", "core.hooksPath", filepath.Dir(trap("reference-transaction")))
	trap("post-index-change")
	for _, key := range []string{"core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv", "diff.external"} {
		w.git(w.root, "config", "--global", key, trap(key))
	}
	w.write(w.source, "a", "eno\n") // the same size, so that status must read it

	r, s := w.open(w.source)
	changed, err := r.Uncommitted(t.Context())
	w.same(fmt.Sprint(changed, err), "[a] <nil>")
	dir := w.checkout(r, s)
	plain := *w
	plain.env = append([]string{"GIT_CONFIG_GLOBAL=/dev/null"}, w.env...)
	plain.write(dir, ".git/config", "[user]\nname = A\nemail = a@example.com\n")
	tip := plain.commit(dir, "a", "new\n")
	_, err = r.Receive(t.Context(), s, plain.pack(dir, s, tip), tip, t.TempDir(), "result")
	w.must(err)
	var patch strings.Builder
	w.must(r.Diff(t.Context(), s.Commit, tip, &patch))
	w.must(r.Stat(t.Context(), s.Commit, tip, &patch))
	if !strings.Contains(patch.String(), "-one\n+new\n a | 2 +-") {
		t.Errorf("patch: %s", &patch)
	}
	w.same(w.listing(ran), "")

	// The control: plain git runs them all.
	w.git(w.source, "status")
	w.git(w.source, "diff", "main", "result")
	w.git(w.source, "show", "result")
	w.git(w.source, "checkout", "-f", "-b", "control", "result")
	w.same(w.listing(ran), " /core.fsmonitor /diff.external /diff.x.textconv /filter.x.clean /filter.x.smudge /post-index-change /reference-transaction")
}

func TestGitEndsWithItsContext(t *testing.T) {
	w := newFixture(t)
	r, _ := w.open(w.source)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	output, stdout := io.Pipe()
	go func() {
		_, _ = output.Read(make([]byte, 64))
		cancel()
	}()
	_, err := r.run(ctx, command{args: []string{"hang"}, settings: []setting{{"alias.hang", "!printf x; exec sleep 3600"}}, stdout: stdout})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
