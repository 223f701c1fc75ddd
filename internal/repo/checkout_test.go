package repo

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestACheckoutIsNotHashedAgainYetEditsShow(t *testing.T) {
	w := newWorld(t)
	w.must(os.Symlink("../nowhere", filepath.Join(w.source, "sub/link")))
	w.write(w.source, ".gitattributes", "* filter=spy\n*.bat eol=crlf\n")
	w.write(w.source, "x.bat", "line\n")
	w.commit(w.source, "c", "six\n")
	r, s := w.open(w.source)
	for range 2 { // by git, then from the snapshot
		dir, read := w.checkout(r, s), filepath.Join(t.TempDir(), "read")
		add := []string{"-c", "filter.spy.clean=echo %f >>'" + read + "'; cat", "add", "-A"}
		w.git(dir, add...)
		if names, err := os.ReadFile(read); err == nil {
			t.Errorf("git read again: %s", names)
		}
		bat, err := os.ReadFile(filepath.Join(dir, "x.bat"))
		w.same(fmt.Sprint(string(bat), err), "line\r\n<nil>")

		// As cp -p would, in the second of the checkout.
		info, err := os.Stat(filepath.Join(dir, "a"))
		w.must(err)
		w.must(os.Chtimes(w.write(dir, "c", "one\n"), info.ModTime(), info.ModTime()))
		w.write(dir, "sub/b", "TWO\n")
		w.git(dir, add...)
		w.same(w.git(dir, "status", "--short"), "M  c\nM  sub/b")
		if _, err := os.Stat(read); err != nil {
			t.Errorf("the spy sees nothing: %v", err)
		}
	}
}

func TestCheckoutsShareNothing(t *testing.T) {
	w := newWorld(t)
	r, s := w.open(w.source)
	first := w.checkout(r, s)
	w.write(first, "a", "spoilt")
	second := w.checkout(r, s)
	if r.checkouts.Load() != 1 {
		t.Error("the second checkout ran git")
	}
	w.must(os.Remove(filepath.Join(second, ".git/index"))) // so that git reads the files
	w.git(second, "add", "-A")
	w.same(w.git(second, "status", "--short"), "")

	s.Commit = w.commit(w.source, "later", "")
	w.same(w.git(w.checkout(r, s), "ls-files"), "a\nlater\nsub/b")
}

func TestACheckoutNamesOnlyPathsInsideTheSandbox(t *testing.T) {
	w := newWorld(t)
	r, s := w.open(w.source)
	dir := t.TempDir()
	w.must(r.Checkout(t.Context(), s, dir, "work", "/inside"))
	alternates, err := os.ReadFile(filepath.Join(dir, ".git/objects/info/alternates"))
	w.must(err)
	w.same(string(alternates), "/inside/0\n")
	w.same(w.listing(filepath.Join(dir, ".git/objects")), " /info /info/alternates")
	w.refused(r.Checkout(t.Context(), s, dir, "work", "/inside"), "not empty")
	w.refused(r.Checkout(t.Context(), s, t.TempDir(), "../../x", "/inside"), "branch name")
}

func BenchmarkCheckout(b *testing.B) {
	w := newWorld(b)
	for i := range 1000 {
		w.write(w.source, fmt.Sprintf("d%d/f%d", i%20, i), strings.Repeat(fmt.Sprintln("line of", i), 100))
	}
	w.commit(w.source, "a", "")
	r, s := w.open(w.source)
	b.Run("sbx", func(b *testing.B) {
		for b.Loop() {
			w.checkout(r, s)
		}
	})
	b.Run("worktree", func(b *testing.B) {
		for b.Loop() {
			w.git(w.source, "worktree", "add", "--detach", w.TempDir())
		}
	})
}
