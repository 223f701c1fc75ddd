package stage

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan"
)

func TestCopyIsFaithful(t *testing.T) {
	x := newFixture(t, Copy, `mkdir -p d/e; echo 1 >d/f; ln d/f hard; ln -s /nowhere link; touch -hd 2001-02-03 d/f d/e link
		echo 2 >sparse; truncate -s 4M sparse; echo 3 >>sparse; truncate -s 8M sparse; chmod 444 d/f; chmod 555 d`)
	const list = `find . -printf '%p %y %m %n %l %T@\n' | sort; md5sum sparse hard; stat -c %b sparse`
	if got, want := x.staged(list), x.host(list); got != want {
		t.Errorf("the copy:\n%s\nthe original:\n%s", got, want)
	}
}

func TestWhatIsNotCopiedIsNotDeleted(t *testing.T) {
	x := newFixture(t, Copy, "mkdir keys locked; echo SECRET | tee keys/id .env; echo 1 | tee locked/f unreadable; chmod 0 locked unreadable; mkfifo pipe")
	x.project.Hidden = []string{"keys", ".env"}
	x.staged("test -d keys -a -f .env -a ! -p pipe; if grep -r SECRET .; then false; fi")
	if got := summary(x.changes()); got != "" {
		t.Errorf("with no change, the plan is %s", got)
	}
	x.staged("rm -r keys pipe; mv .env moved")
	if got := summary(x.changes()); got != "not moved; not pipe" {
		t.Errorf("the plan is %s", got)
	}
}

func TestSpaceIsCheckedFirst(t *testing.T) {
	s := New(Copy, t.TempDir(), nil)
	tree := &fstree.Entry{Children: []*fstree.Entry{{Info: fstree.Info{Used: 1 << 60}}}}
	if err := s.checkSpace(tree); !strings.Contains(hint.Of(err), "--stage=overlay") {
		t.Errorf("got %v", err)
	}
}

// BenchmarkCopy stages 100,000 files of 2 KiB in $TMPDIR, beside cp -a.
func BenchmarkCopy(b *testing.B) {
	dir, data := b.TempDir(), bytes.Repeat([]byte("x"), 2048)
	for i := range 1000 {
		dir := fmt.Sprintf("%s/root/%d/%d", dir, i/30, i)
		must(b, os.MkdirAll(dir, 0o755))
		for j := range 100 {
			must(b, os.WriteFile(fmt.Sprint(dir, "/", j), data, 0o644))
		}
	}
	top, err := os.Open(dir)
	must(b, err)
	defer top.Close()
	timed := func(f func() error) float64 {
		must(b, unix.Syncfs(int(top.Fd())))
		start := time.Now()
		must(b, f())
		return time.Since(start).Seconds()
	}
	var cp, staging, reading, rounds float64
	for b.Loop() {
		rounds++
		s := New(Copy, fmt.Sprint(dir, "/stage", rounds), nil)
		cp += timed(exec.Command("cp", "-a", dir+"/root", fmt.Sprint(dir, "/cp", rounds)).Run)
		staging += timed(func() error { _, err := s.Prepare(b.Context(), plan.Project{Root: dir + "/root"}); return err })
		reading += timed(func() error { _, err := s.Changes(b.Context(), dir+"/blobs"); return err })
	}
	b.ReportMetric(cp/rounds, "cp-s")
	b.ReportMetric(staging/rounds, "stage-s")
	b.ReportMetric(reading/rounds, "changes-s")
	b.ReportMetric(staging/cp, "stage/cp")
}

// BenchmarkLargeFile shows the memory that staging, comparing and storing a file take.
func BenchmarkLargeFile(b *testing.B) {
	for _, mebibytes := range []int{1, 256} {
		b.Run(fmt.Sprint(mebibytes, "MiB"), func(b *testing.B) {
			root := b.TempDir()
			must(b, os.WriteFile(root+"/f", make([]byte, mebibytes<<20), 0o644))
			b.ReportAllocs()
			for b.Loop() {
				s := New(Copy, b.TempDir(), nil)
				dirs, err := s.Prepare(b.Context(), plan.Project{Root: root})
				must(b, err)
				f, err := os.OpenFile(dirs.Copy+"/f", os.O_WRONLY, 0)
				must(b, err)
				_, err = f.WriteString("edit")
				must(b, errors.Join(err, f.Close()))
				_, err = s.Changes(b.Context(), s.Dir()+"/blobs")
				must(b, errors.Join(err, s.Remove()))
			}
		})
	}
}
