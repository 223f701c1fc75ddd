package repo

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyEditsShowInANewCheckout(t *testing.T) {
	for name, committed := range map[string]string{"LF": "line\n", "CRLF against its attributes": "line\r\n"} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t)
			w.must(os.Symlink("../nowhere", filepath.Join(w.source, "sub/link")))
			w.write(w.source, "x.bat", committed)
			w.commit(w.source, "c", "six\n")
			w.write(w.source, ".gitattributes", "*.bat eol=crlf\n")
			w.git(w.source, "add", ".gitattributes")
			w.git(w.source, "commit", "-m", "attributes")
			dir := w.checkout(w.open(w.source))
			bat, err := os.ReadFile(filepath.Join(dir, "x.bat"))
			w.same(fmt.Sprint(string(bat), err), "line\r\n<nil>")

			w.git(dir, "fsck", "--no-full") // which checks the index's hash
			w.same(w.git(dir, "diff-files"), "")

			// As cp -p would, at once and with the same size.
			info, err := os.Stat(filepath.Join(dir, "a"))
			w.must(err)
			w.must(os.Chtimes(w.write(dir, "c", "one\n"), info.ModTime(), info.ModTime()))
			w.write(dir, "sub/b", "TWO\n")
			w.git(dir, "add", "-A")
			w.same(w.git(dir, "status", "--short"), "M  c\nM  sub/b")
		})
	}
}

func TestACheckoutNamesOnlyPathsInsideTheSandbox(t *testing.T) {
	w := newFixture(t)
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
