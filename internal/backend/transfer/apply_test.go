package transfer

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
	"sbx/launcher"
)

// guardedProject has each kind of mount. Beside it lie a file that is mounted at /one, and a canary.
func guardedProject(t tester) *project {
	p := newProject(t, "a", "d/a", ".git/config", ".git/hooks/a", ".env", "vendor/a", "../one", "../canary", "../shown/a")
	outside := filepath.Dir(p.host)
	check(t, os.Symlink("..", p.host+"/up"), os.Symlink(".git/hooks", p.host+"/hooks"), unix.Mkfifo(p.host+"/fifo", 0o600),
		os.Link(outside+"/canary", p.host+"/hard"), os.Link(p.host+"/.git/config", p.host+"/alias"))
	p.mounts = append(p.mounts,
		launcher.Mount{Kind: launcher.Protected, Path: "/p/.git/config"},
		launcher.Mount{Kind: launcher.Protected, Path: "/p/.git/hooks"},
		launcher.Mount{Kind: launcher.Hidden, Path: "/p/.env"},
		launcher.Mount{Kind: launcher.ReadOnly, Path: "/p/vendor", Source: p.host + "/vendor"},
		launcher.Mount{Kind: launcher.ReadOnly, Path: "/shown", Source: outside + "/shown"},
		launcher.Mount{Kind: launcher.Private, Path: "/home", Source: outside + "/shown"},
		launcher.Mount{Kind: launcher.Writable, Path: "/one", Source: outside + "/one"})
	return p
}

func TestHostileChangesAreLeftOut(t *testing.T) {
	for name, c := range map[string]struct {
		changes []Change
		made    []string // besides the control
	}{
		"no mount":                   {changes: []Change{file("/canary").overFile(), file("/pp/a"), dir("/q")}},
		"read-only":                  {changes: []Change{file("/shown/a").overFile(), file("/shown/b"), gone("/p/vendor/a").overFile()}},
		"the private home":           {changes: []Change{file("/home/b")}},
		"protected":                  {changes: []Change{file("/p/.git/config").overFile(), file("/p/.git/hooks/b"), gone("/p/.git/hooks/a").overFile()}},
		"hidden":                     {changes: []Change{file("/p/.env").overFile()}},
		"protected, by another name": {changes: []Change{file("/p/alias").overFile()}},
		"a protected mode":           {changes: []Change{{Path: "/p/.git/hooks", Was: "directory", Mode: fs.ModeDir | 0o777}}},
		"a parent removed":           {changes: []Change{gone("/p/.git").overDir()}},
		"a parent made a link":       {changes: []Change{link("/p/.git", "d").overDir()}},
		"a parent made a file":       {changes: []Change{file("/p/.git").overDir()}},
		"the mount itself":           {changes: []Change{file("/p").overDir(), link("/one", "canary").overFile()}},
		"through a link":             {changes: []Change{file("/p/up/canary").overFile(), file("/p/hooks/b")}},
		"through a new link":         {[]Change{link("/p/l", ".."), file("/p/l/b")}, []string{"p/l"}},
		"below the mount of a file":  {[]Change{file("/one").overFile(), file("/one/canary").overFile(), file("/one/b")}, []string{"one"}},
		"a false claim":              {changes: []Change{file("/p/a").over("*"), file("/p/d/a").over("file ")}},
		"over a pipe":                {changes: []Change{file("/p/fifo").over(incomparable)}},
		"a link that cannot be":      {changes: []Change{link("/p/a", "").overFile(), link("/p/d/a", "\x00").overFile()}},
		"too long":                   {changes: []Change{file("/p/" + strings.Repeat("n", 300)), file("/p" + strings.Repeat("/d", 2000))}},
		"a hard link is replaced":    {[]Change{file("/p/hard").overFile()}, []string{"p/hard"}},
		"a link is replaced":         {[]Change{dir("/p/up").over("link ..")}, []string{"p/up"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := guardedProject(t)
			before := list(t, filepath.Dir(p.host))
			leftOut := p.deliver(encode(append(c.changes, file("/p/.git/control"))...))
			want := slices.Sorted(slices.Values(append(c.made, "p/.git/control")))
			if got := before.differences(list(t, filepath.Dir(p.host))); !slices.Equal(got, want) {
				t.Errorf("%q have changed, want %q", got, want)
			}
			if len(leftOut) != len(c.changes)-len(c.made) {
				t.Errorf("left out: %v", leftOut)
			}
		})
	}
}

// A link in the mount's path stands for a file system that ignores case.
func TestClosedDirectoryIsKnownByAnotherSpelling(t *testing.T) {
	p := newProject(t, "hooks/a")
	check(t, os.Symlink(".", p.host+"/spelling"))
	p.mounts = append(p.mounts, launcher.Mount{Kind: launcher.Protected, Path: "/p/spelling/hooks"})
	leftOut := p.deliver(encode(file("/p/hooks/b"), file("/p/control")))
	if len(leftOut) != 1 || leftOut[0].Path != "/p/hooks/b" || !errors.Is(leftOut[0].Why, ErrClosed) {
		t.Errorf("left out: %v", leftOut)
	}
}

func TestMalformedDeliveryIsRefused(t *testing.T) {
	p := newProject(t)
	if _, err := p.receive(encode(file("/p/control"), file("/p/\xff"))); err != nil {
		t.Fatal(err)
	}
	for _, c := range []Change{
		file("p/a"), file("/p/../a"), file("/p//a"), file("/p/a/"), file("/p/."), file("/"), file("/p/a\x00"), file("/p/control"),
		file("/p/" + strings.Repeat("a", maxName)), link("/p/a", strings.Repeat("a", maxName+1)),
		{Path: "/p/a", Mode: fs.ModeSetuid | 0o755}, {Path: "/p/a", Mode: fs.ModeDir | fs.ModeSetgid},
		{Path: "/p/a", Mode: fs.ModeDevice}, {Path: "/p/a", Mode: fs.ModeNamedPipe}, {Path: "/p/a", Mode: fs.ModeDir | fs.ModeSymlink},
		{Path: "/p/a", Size: -1}, {Path: "/p/a", Size: 3, Gone: true}, {Path: "/p/a", Size: 3, Mode: fs.ModeDir},
	} {
		if _, err := p.receive(encode(file("/p/control"), c)); !errors.Is(err, wire.ErrProtocol) {
			t.Errorf("%.40v: got %v", c, err)
		}
	}
	if _, err := p.receive(encode(Change{Path: "/p/a", Size: math.MaxInt64})); err == nil || !strings.Contains(err.Error(), "that are free") {
		t.Errorf("a file larger than the disk: got %v", err)
	}
}

func TestLeftOutFilesAreKeptApartAndInert(t *testing.T) {
	p := newProject(t)
	script := file("/q/.envrc")
	script.Mode = 0o755
	p.deliver(encode(script, file("/q/_.envrc"), file("/q/.git/HEAD"), file("/q/a"), file("/q/a/b")))
	const isDir, isFile = "drwx------ ", "-rw------- new"
	wantSame(t, list(t, p.keep), listing{
		"q": isDir, "q/_.git": isDir, "q/_.envrc": isFile, "q/__.envrc": isFile, "q/_.git/_HEAD": isFile, "q/a": isFile, "4": isFile,
	})
}

func FuzzDelivery(f *testing.F) {
	f.Add(encode(file("/p/a").overFile(), gone("/p/d/a").overFile()), "/p/l", "..", "/p/l/canary", uint8(0))
	f.Add(encode(file("/one").overFile()), "/p/.git", "d", "/one/canary", uint8(1))
	f.Add([]byte("\x00\x00\x00\x02{}"), "/p/hooks", "/", "/p/.git/hooks/a", uint8(2))
	f.Fuzz(func(t *testing.T, stream []byte, first, target, second string, claim uint8) {
		p := guardedProject(t)
		before := list(t, filepath.Dir(p.host))
		// Random bytes seldom keep the sizes right, so a second delivery is well formed.
		was := []wire.Name{"", "directory", content(0, oldSum, "")}
		for _, stream := range [][]byte{stream, encode(link(first, target).over(was[claim%3]), file(second).over(was[claim/3%3]))} {
			if d, err := p.receive(stream); err == nil {
				_, err = p.apply(t.Context(), d)
				check(t, err)
			}
		}
		for _, name := range before.differences(list(t, filepath.Dir(p.host))) {
			if name != "one" && !strings.HasPrefix(name, "p/") || fstree.WithinAny(name, []string{"p/.git/config", "p/.git/hooks", "p/.env", "p/vendor"}) {
				t.Errorf("%q has changed", name)
			}
		}
	})
}
