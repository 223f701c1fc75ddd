package fstree

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
)

// build returns a new directory in which script has run.
func build(t *testing.T, script string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "tree")
	must(t, os.Mkdir(dir, 0o755))
	t.Cleanup(func() { must(t, Remove(dir)) })
	sh(t, dir, script)
	return dir
}

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/a", "/"}: true, {"a/b", "a"}: true,
		{"/ab", "/a"}: false, {"/a", "/a/b"}: false,
	} {
		if got := Within(pair[0], pair[1]); got != want {
			t.Errorf("Within(%q, %q) = %v", pair[0], pair[1], got)
		}
	}
}

func TestRemoveTakesAnyModeAndDepthAndFollowsNoLink(t *testing.T) {
	testnet.NeedsOrdinaryUser(t)
	outside := build(t, "echo kept >f; chmod 555 .")
	dir := build(t, "mkdir -p "+strings.Repeat("d/", 1500)+"; ln -s "+outside+" d/link; chmod 0 d/d d .")
	must(t, Remove(dir))
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the tree is still there: %v", err)
	}
	if got := sh(t, outside, "cat f; test -n \"$(find . -prune -perm 555)\""); got != "kept\n" {
		t.Errorf("the link's target has %q", got)
	}
}

// Flows store digests, so the value for a given tree must never change.
func TestDigestKeepsItsValue(t *testing.T) {
	got, err := Digest(build(t, "mkdir d; echo 1 >d/f; ln -s d/f link; mkfifo pipe"))
	must(t, err)
	if want := "355fd14de95ff15f2fb27fcf08472be7e2a150e15e7d8832d19e843ad800dca7"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRemoveTakesALinkAndNotItsTarget(t *testing.T) {
	dir := build(t, "mkdir d; echo kept >d/f; ln -s d link")
	t.Chdir(dir)
	must(t, errors.Join(Remove(dir+"/link/"), Remove(dir+"/missing"), Remove("")))
	if Remove(".") == nil {
		t.Error("the working directory was accepted")
	}
	if got := sh(t, dir, "ls; cat d/f"); got != "d\nkept\n" {
		t.Errorf("left: %q", got)
	}
}
