package transfer

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
	"sbx/launcher"
)

func TestMain(m *testing.M) {
	// The same cases every time, unless the command line asks for others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) // which fuzzing starts
}

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
	Context() context.Context
}

func check(t tester, errs ...error) {
	if t.Helper(); errors.Join(errs...) != nil {
		t.Fatalf("%v", errors.Join(errs...))
	}
}

// tempDir has no link in its path, and goes even if it has read-only directories.
func tempDir(t tester) string {
	dir, err := os.MkdirTemp("", "transfer")
	check(t, err)
	t.Cleanup(func() { check(t, fstree.Remove(dir)) })
	dir, err = filepath.EvalSymlinks(dir)
	check(t, err)
	return dir
}

// clock gives each write its own time, since the kernel's may not move between two.
var clock atomic.Int64

func write(file, text string) error {
	_ = os.MkdirAll(filepath.Dir(file), 0o755)
	if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
		return err
	}
	return os.Chtimes(file, time.Time{}, time.Unix(1e9+clock.Add(1), 0))
}

// A listing has, by path, the mode with the content or the target.
type listing map[string]string

func list(t tester, dir string) listing {
	t.Helper()
	scanner := &fstree.Scanner{Owned: true}
	tree, err := scanner.Scan(t.Context(), dir)
	check(t, err)
	l := listing{}
	for e := range tree.All() {
		var data []byte
		if e.Mode.IsRegular() {
			data, _ = os.ReadFile(filepath.Join(dir, e.Path)) // the mode tells if it is unreadable
		}
		l[e.Path] = fmt.Sprintf("%v %s%s", e.Mode, data, e.Target)
	}
	check(t, scanner.RestoreModes())
	return l
}

// differences returns the sorted paths at which two listings differ.
func (l listing) differences(other listing) (paths []string) {
	all := maps.Clone(l)
	maps.Copy(all, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return l[name] == other[name] })
}

func (l listing) has(text string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(l)), func(entry string) bool { return strings.HasSuffix(entry, " "+text) })
}

func wantSame(t tester, got, want listing) {
	t.Helper()
	for _, name := range got.differences(want) {
		t.Fatalf("%q is %q, want %q", name, got[name], want[name])
	}
}

// A project is a directory of the host, which the sandbox has at /p, and its copy on the far side.
type project struct {
	t          tester
	host, keep string
	far        Copy
	mounts     []launcher.Mount
}

func newProject(t tester, files ...string) *project {
	dir := tempDir(t)
	p := &project{t: t, host: dir + "/host/p", keep: dir + "/keep", far: Copy{Dir: dir + "/far", State: dir + "/state"}}
	p.mounts = []launcher.Mount{{Kind: launcher.Writable, Path: "/p", Source: p.host}}
	check(t, os.MkdirAll(p.host, 0o755))
	for _, name := range files {
		check(t, write(p.host+"/"+name, "old"))
	}
	return p
}

// send returns how many bytes of files have travelled.
func send(t tester, source Source, to Copy) int64 {
	t.Helper()
	near, far := net.Pipe()
	host, hostErr := wire.NewSession(near, true)
	guest, guestErr := wire.NewSession(far, false)
	check(t, hostErr, guestErr)
	defer guest.Close()
	defer host.Close()
	go func() {
		if s, err := guest.AcceptStream(); err == nil {
			if err := to.Update(t.Context(), s); err != nil {
				_ = wire.Fail(s, err)
			}
			wire.Finish(s)
		}
	}()
	s, err := host.OpenStream(t.Context())
	check(t, err)
	sent, err := Send(t.Context(), s, source)
	check(t, err)
	return sent
}

func (p *project) send(skip ...string) int64 {
	p.t.Helper()
	return send(p.t, Source{Path: p.host, Skip: skip}, p.far)
}

// changes returns what an honest guest would send.
func (p *project) changes() []byte {
	p.t.Helper()
	var out bytes.Buffer
	each := func(c Change, data io.Reader) error { return WriteChange(&out, c, data) }
	check(p.t, p.far.Changes(p.t.Context(), "/p", nil, each), each(Change{}, nil))
	return out.Bytes()
}

func (p *project) receive(stream []byte) (*Delivery, error) {
	return Receive(p.t.Context(), bytes.NewReader(stream), tempDir(p.t))
}

func (p *project) apply(ctx context.Context, d *Delivery) ([]LeftOut, error) {
	placed, err := launcher.Place(p.mounts)
	check(p.t, err)
	return d.Apply(ctx, placed, p.keep)
}

func (p *project) deliver(stream []byte) []LeftOut {
	p.t.Helper()
	d, err := p.receive(stream)
	check(p.t, err)
	leftOut, err := p.apply(p.t.Context(), d)
	check(p.t, err)
	return leftOut
}

// bringBack expects that the changes to conflicts, and no others, are left out.
func (p *project) bringBack(conflicts ...string) {
	p.t.Helper()
	leftOut := p.deliver(p.changes())
	if !slices.EqualFunc(leftOut, conflicts, func(l LeftOut, name string) bool { return l.Path == "/p/"+name && errors.Is(l.Why, ErrConflict) }) {
		p.t.Fatalf("left out %v, want conflicts at %q", leftOut, conflicts)
	}
}

// These make the changes of a far side that may say anything. Each file holds "new".

func file(name string) Change { return Change{Path: wire.Name(name), Mode: 0o644, Size: 3} }
func dir(name string) Change  { return Change{Path: wire.Name(name), Mode: fs.ModeDir | 0o755} }
func gone(name string) Change { return Change{Path: wire.Name(name), Gone: true} }
func link(name, target string) Change {
	return Change{Path: wire.Name(name), Mode: fs.ModeSymlink | 0o777, Target: wire.Name(target)}
}

var oldSum, _ = fstree.Sum(context.Background(), strings.NewReader("old"))

func (c Change) over(was wire.Name) Change { c.Was = was; return c }
func (c Change) overFile() Change          { return c.over(content(0, oldSum, "")) }
func (c Change) overDir() Change           { return c.over("directory") }

func encode(changes ...Change) []byte {
	var out bytes.Buffer
	for _, c := range append(changes, Change{}) {
		_ = WriteChange(&out, c, strings.NewReader("new")) // a false size is for Receive to find
	}
	return out.Bytes()
}
