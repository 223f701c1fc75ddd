//go:build linux

package apply

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/internal/dev/testnet"
	"sbx/internal/fstree"
	"sbx/internal/plan"
)

// A tester is the part of testing.TB that a child process can have too.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// scratch makes a directory below parent. Tests work in memory where they can, as
// each transaction syncs its whole file system.
func scratch(t testing.TB, parent string) string {
	t.Helper()
	dir, err := os.MkdirTemp(parent, "sbx-apply-")
	if err != nil {
		testnet.Lacks(t, err.Error())
	}
	t.Cleanup(func() { wipe(t, dir) })
	dir, err = filepath.EvalSymlinks(dir)
	must(t, err)
	return dir
}

func wipe(t tester, path string) { must(t, fstree.Remove(path)) }

const memory = "/dev/shm"

// onBothLayouts runs test with the state on the root's file system, and on another.
func onBothLayouts(t *testing.T, test func(t *testing.T, root, state string)) {
	t.Run("together", func(t *testing.T) { test(t, scratch(t, memory), scratch(t, memory)) })
	t.Run("apart", func(t *testing.T) {
		withMounts(t, func(mount func(size string) string) { test(t, mount("16m"), mount("16m")) })
	})
}

var longAgo = time.Date(2001, 2, 3, 4, 5, 6, 7, time.UTC)

// plant makes entries from lines such as "a/", "a/b=text" and "c->target", and
// gives files and directories an old time.
func plant(t tester, root string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if name, text, ok := strings.Cut(line, "="); ok {
			must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
		} else if name, target, ok := strings.Cut(line, "->"); ok {
			must(t, os.Symlink(target, filepath.Join(root, name)))
		} else {
			must(t, os.Mkdir(filepath.Join(root, line), 0o755))
		}
	}
	must(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.Type() == fs.ModeSymlink {
			return err
		}
		return os.Chtimes(path, longAgo, longAgo)
	}))
}

// A picture describes each path of a tree.
type picture map[string]string

func walk(t tester, root string, visit func(rel string, i fs.FileInfo)) {
	t.Helper()
	must(t, filepath.Walk(root, func(path string, i fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		rel, err := filepath.Rel(root, path)
		visit(rel, i)
		return err
	}))
}

func look(t tester, root string, withTimes bool) picture {
	t.Helper()
	p := picture{}
	walk(t, root, func(rel string, i fs.FileInfo) {
		p[rel] = i.Mode().String()
		switch i.Mode().Type() {
		case 0:
			data, err := os.ReadFile(filepath.Join(root, rel))
			must(t, err)
			p[rel] += " " + string(data)
		case fs.ModeSymlink:
			target, err := os.Readlink(filepath.Join(root, rel))
			must(t, err)
			p[rel] += " " + target
		}
		if withTimes {
			p[rel] += " " + i.ModTime().String()
		}
	})
	return p
}

func exactly(t tester, root string) picture { return look(t, root, true) }
func roughly(t tester, root string) picture { return look(t, root, false) }

func (p picture) mustBe(t tester, want picture) {
	t.Helper()
	all := maps.Clone(p)
	maps.Copy(all, want)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if p[path] != want[path] {
			t.Fatalf("%q is %.80q, want %.80q", path, p[path], want[path])
		}
	}
}

func baseOf(t tester, root string) plan.Base {
	base := plan.Base{}
	walk(t, root, func(rel string, i fs.FileInfo) { base[rel] = plan.StampOf(i) })
	return base
}

func write(path, text string) plan.Step {
	return plan.Step{Action: plan.MakeFile, Path: path, Content: text, Mode: 0o640}
}
func mkdir(path string, mode fs.FileMode) plan.Step {
	return plan.Step{Action: plan.MakeDir, Path: path, Mode: mode}
}
func chmod(path string, mode fs.FileMode) plan.Step {
	return plan.Step{Action: plan.SetMode, Path: path, Mode: mode}
}
func cp(from, to string) plan.Step {
	return plan.Step{Action: plan.CopyFile, Path: from, To: to, Mode: 0o600}
}
func link(path, to string) plan.Step { return plan.Step{Action: plan.MakeLink, Path: path, To: to} }
func move(from, to string) plan.Step { return plan.Step{Action: plan.Rename, Path: from, To: to} }
func remove(path string) plan.Step   { return plan.Step{Action: plan.Remove, Path: path} }

func requestOf(t tester, root, state string, steps ...plan.Step) Request {
	return Request{Root: root, Dir: filepath.Join(state, "plan"), Steps: steps, Base: baseOf(t, root)}
}

func blobOf(data []byte) plan.Blob { return plan.Blob(fmt.Sprintf("%x", sha256.Sum256(data))) }

const odd = "a b\n\x1b[2J\xff"

// sampleSteps has every action, an odd name, read-only directories, and names that
// are used twice.
var sampleSteps = []plan.Step{
	mkdir("new", 0o555), move("locked/"+odd, "new/"+odd), remove("note"), write("note", "new"),
	cp("note", "locked/copy"), link("new/link", "../note"), chmod("new/"+odd, 0o400),
	move("locked", "new/locked"), remove("gone"), move("note", "gone"),
}

var sampleResult = picture{
	".": "dr-xr-xr-x", "new": "dr-xr-xr-x", "new/" + odd: "-r-------- odd", "new/link": "Lrwxrwxrwx ../note",
	"new/locked": "dr-x------", "new/locked/copy": "-rw------- new", "gone": "-rw-r----- new",
}

// sample starts afresh with the tree for sampleSteps.
func sample(t tester, root, state string) Request {
	root = filepath.Join(root, "root")
	wipe(t, root)
	wipe(t, filepath.Join(state, "plan"))
	must(t, os.Mkdir(root, 0o755))
	plant(t, root, "locked/", "locked/"+odd+"=odd", "note=old", "gone/", "gone/f=f", "gone/l->f")
	for path, mode := range map[string]fs.FileMode{"locked": 0o500, "gone": 0o550, "gone/f": 0o444, ".": 0o555} {
		must(t, os.Chmod(filepath.Join(root, path), mode))
	}
	return requestOf(t, root, state, sampleSteps...)
}

func mustBeIn(t tester, dir string, want State) {
	t.Helper()
	if got, err := Inspect(dir); got != want || err != nil {
		t.Fatalf("state = %v, %v; want %v", got, err, want)
	}
}
