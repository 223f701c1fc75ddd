package transfer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sbx/internal/dev/testnet"
	"sbx/internal/fstree"
)

// editAtRandom has so few names that the edits often meet. One that the tree does not allow is passed over.
func editAtRandom(t *rapid.T, dir string) {
	name := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a.b", ".git", "\xff \n"}), 1, 3), func(names []string) string {
		return dir + "/" + strings.Join(names, "/")
	})
	for range rapid.IntRange(3, 14).Draw(t, "edits") {
		at := name.Draw(t, "path")
		switch rapid.SampledFrom([]string{"write", "write", "mkdir", "link", "hard link", "remove", "rename", "chmod"}).Draw(t, "edit") {
		case "write":
			_, _ = fstree.Remove(at), write(at, rapid.StringN(0, 3, -1).Draw(t, "text"))
		case "mkdir":
			_, _ = os.Remove(at), os.MkdirAll(at, 0o755)
		case "link":
			_, _ = fstree.Remove(at), os.Symlink(rapid.SampledFrom([]string{"missing/x", "missing/\xff"}).Draw(t, "target"), at)
		case "hard link":
			_ = os.Link(name.Draw(t, "from"), at)
		case "remove":
			_ = fstree.Remove(at)
		case "rename":
			_ = os.Rename(name.Draw(t, "from"), at)
		case "chmod":
			_ = os.Chmod(at, rapid.SampledFrom([]fs.FileMode{0o555, 0o700, 0o755}).Draw(t, "mode"))
		}
	}
}

// sizeOfNew returns the size of the files in dir whose content is not at their path in old.
func sizeOfNew(t tester, dir string, old listing) (size int64) {
	for name, entry := range list(t, dir) {
		_, text, _ := strings.Cut(entry, " ")
		if mode, oldText, _ := strings.Cut(old[name], " "); entry[0] == '-' && (!strings.HasPrefix(mode, "-") || text != oldText) {
			size += int64(len(text))
		}
	}
	return size
}

// sizeOfLinked returns the size of the files with a hard link. A copy gets those again, to part them.
func sizeOfLinked(t tester, dir string) (size int64) {
	check(t, os.MkdirAll(dir, 0o755))
	for name := range list(t, dir) {
		if info, _ := fstree.Lstat(dir + "/" + name); info.Mode.IsRegular() && info.Links > 1 {
			size += info.Size
		}
	}
	return size
}

func TestTreesBecomeEqualAndOnlyChangesTravel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := newProject(t)
		for range 2 {
			before, linked := list(t, p.host), sizeOfLinked(t, p.far.Dir)
			editAtRandom(t, p.host)
			if sent, want := p.send(), sizeOfNew(t, p.host, before); sent < want || sent > want+linked {
				t.Fatalf("%d bytes went there, want %d", sent, want)
			}
			wantSame(t, list(t, p.far.Dir), list(t, p.host))

			editAtRandom(t, p.far.Dir)
			d, err := p.receive(p.changes())
			if check(t, err); d.Len() != len(list(t, p.far.Dir).differences(list(t, p.host))) {
				t.Fatalf("these came back: %+v", d.changes)
			}
			p.bringBack()
			wantSame(t, list(t, p.host), list(t, p.far.Dir))
		}
	})
}

// An endingContext is cancelled once it has been asked so many times.
type endingContext struct {
	context.Context
	left int
}

func (c *endingContext) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestInterruptedDeliveryCanBeRepeated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := newProject(t)
		editAtRandom(t, p.host)
		p.send()
		editAtRandom(t, p.far.Dir)
		stream := p.changes()
		if _, err := p.receive(stream[:rapid.IntRange(0, len(stream)-1).Draw(t, "cut")]); err == nil {
			t.Fatalf("a part of the stream passed for the whole")
		}
		d, err := p.receive(stream)
		check(t, err)
		if leftOut, err := p.apply(&endingContext{t.Context(), rapid.IntRange(0, 2*d.Len()).Draw(t, "steps")}, d); len(leftOut) > 0 || err != nil && !errors.Is(err, context.Canceled) {
			t.Fatalf("left out %v, with the error %v", leftOut, err)
		}
		p.bringBack()
		wantSame(t, list(t, p.host), list(t, p.far.Dir))
	})
}

func TestChangeOfTypeIsFinishedAfterACrash(t *testing.T) {
	p := newProject(t, "a")
	p.send()
	check(t, os.Remove(p.far.Dir+"/a"), write(p.far.Dir+"/a/b", "new"), os.Remove(p.host+"/a"))
	p.bringBack()
	wantSame(t, list(t, p.host), list(t, p.far.Dir))
}

func TestUsersChangesStay(t *testing.T) {
	edit := func(name, text string) func(string) error {
		return func(dir string) error { return write(dir+"/"+name, text) }
	}
	remove := func(dir string) error { return os.RemoveAll(dir + "/d") }
	toFile := func(dir string) error { return errors.Join(remove(dir), write(dir+"/d", "far")) }
	for name, c := range map[string]struct {
		user, far func(dir string) error
		conflicts []string
		kept      bool
	}{
		"both edit":                  {edit("d/a", "user"), edit("d/a", "far"), []string{"d/a"}, true},
		"both create":                {edit("d/b", "user"), edit("d/b", "far"), []string{"d/b"}, true},
		"both do the same":           {edit("d/a", "user"), edit("d/a", "user"), nil, false},
		"edited and removed":         {edit("d/a", "user"), remove, []string{"d/a"}, false},
		"removed and edited":         {remove, edit("d/a", "far"), []string{"d/a"}, true},
		"new in a directory, a file": {edit("d/b", "user"), toFile, []string{"d"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "d/a")
			p.send()
			check(t, c.user(p.host), c.far(p.far.Dir), write(p.far.Dir+"/control", "new"))
			before := list(t, p.host)
			p.bringBack(c.conflicts...)
			if after := list(t, p.host); after.has("user") != before.has("user") || after.has("far") || !after.has("new") {
				t.Errorf("the project has %q", after)
			}
			if c.kept && !list(t, p.keep).has("far") {
				t.Error("the far side's file is lost")
			}
		})
	}
}

func TestUsersModeStaysWithNewContent(t *testing.T) {
	p := newProject(t, "a")
	p.send()
	check(t, os.Chmod(p.host+"/a", 0o700), write(p.far.Dir+"/a", "new"))
	p.bringBack()
	wantSame(t, list(t, p.host), listing{"a": "-rwx------ new"})
}

func TestFileSavedDuringTheCopyStays(t *testing.T) {
	p := newProject(t, "a")
	d, err := p.receive(encode(file("/p/a").overFile()))
	check(t, err)
	root, err := fstree.OpenReal(p.host)
	check(t, err)
	defer root.Close()
	o := opened{dir: root, name: "a"}
	old, _, err := o.read("/p/a")
	check(t, err, write(p.host+"/a", "user"))
	if err := o.replace(t.Context(), d.changes[0], old); !errors.Is(err, ErrConflict) {
		t.Errorf("got %v, want a conflict", err)
	}
	if got := list(t, p.host); len(got) != 1 || !got.has("user") {
		t.Errorf("the project has %q", got)
	}
}

func TestReadOnlyDirectoriesTakeChanges(t *testing.T) {
	testnet.NeedsOrdinaryUser(t)
	p := newProject(t, "d/a", "d/b")
	check(t, os.Chmod(p.host+"/d", 0o555))
	p.send()
	d := p.far.Dir + "/d"
	check(t, os.Chmod(d, 0o755), os.Remove(d+"/a"), write(d+"/e/c", "new"), os.Chmod(d+"/e", 0o500), os.Chmod(d+"/b", 0), os.Chmod(d, 0o555))
	p.bringBack()
	wantSame(t, list(t, p.host), list(t, p.far.Dir))
}

// runGit returns the output of the last command.
func runGit(t *testing.T, dir string, commands ...string) (output []byte) {
	for _, command := range commands {
		cmd := exec.Command(testnet.Program(t, "git"), strings.Fields("-c user.name=a -c user.email=a@example.com -c maintenance.auto=false "+command)...)
		cmd.Dir, cmd.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1"}
		var err error
		output, err = cmd.Output()
		check(t, err)
	}
	return output
}

func TestPackedBranchesAreRescued(t *testing.T) {
	p := newProject(t, "a", "b", "c")
	runGit(t, p.host, "init --template= -b main", "add a", "commit -m a", "branch packed", "pack-refs --all", "branch loose")
	p.send()
	runGit(t, p.host, "add b", "commit -m user")
	runGit(t, p.far.Dir, "add c", "commit -m far", "branch new", "switch -c again", "gc", "commit --allow-empty -m later")
	p.bringBack(".git")
	const want = "keep/again:later\nkeep/main:far\nkeep/new:far\nloose:a\nmain:user\npacked:a\n"
	if got := string(runGit(t, p.host, "fsck", "for-each-ref --format=%(refname:short):%(subject)")); got != want {
		t.Errorf("the branches are %q, want %q", got, want)
	}
}

func TestGitIndexIsComparedByWhatIsStaged(t *testing.T) {
	for name, c := range map[string]struct {
		user, far, conflicts []string
		status               string
	}{
		"a refresh there undoes no commit": {[]string{"add b", "commit -m b"}, []string{"status"}, nil, "?? c\n"},
		"a refresh here keeps out none":    {[]string{"status"}, []string{"add b", "commit -m b"}, nil, "?? c\n"},
		"both stage":                       {[]string{"add b"}, []string{"add c"}, []string{".git"}, "A  b\n?? c\n"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "a", "b", "c")
			runGit(t, p.host, "init --template=", "add a", "commit -m a")
			p.send()
			check(t, write(p.host+"/a", "old"))
			runGit(t, p.host, c.user...)
			runGit(t, p.far.Dir, c.far...)
			p.bringBack(c.conflicts...)
			if got := string(runGit(t, p.host, "status --porcelain")); got != c.status {
				t.Errorf("the status is %q, want %q", got, c.status)
			}
		})
	}
}

func TestFilesAreTakenFromAnotherCopy(t *testing.T) {
	for _, fixed := range []bool{false, true} {
		p := newProject(t, "a", "d/b")
		p.far.Fixed = fixed
		p.send()
		check(t, write(p.far.Dir+"/a", "bad"))
		dir := tempDir(t)
		second := Copy{Dir: dir + "/files", State: dir + "/state", Others: []Copy{p.far}, Fixed: fixed}
		if sent := send(t, Source{Path: p.host}, second); sent != 3 {
			t.Errorf("%d bytes were sent, want only those of the file that the other copy has changed", sent)
		}
		wantSame(t, list(t, second.Dir), list(t, p.host))
	}
}

func TestMountOfOneFile(t *testing.T) {
	p := newProject(t, "p", "neighbour")
	p.mounts[0].Source, p.far.Only = filepath.Join(p.host, "p"), "p"
	send(t, Source{Path: p.mounts[0].Source, File: true}, p.far)
	if got := list(t, p.far.Dir); len(got) != 1 {
		t.Errorf("the far side has %q", got)
	}
	check(t, write(p.far.Dir+"/p", "new"))
	want := list(t, p.host)
	want["p"] = list(t, p.far.Dir)["p"]
	p.bringBack()
	wantSame(t, list(t, p.host), want)
}
