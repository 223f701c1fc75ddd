package main

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sbx/internal/dev/testnet"
)

const (
	benchForks = 100
	benchFiles = 1000
)

// BenchmarkFork times 100 forks against 100 worktrees, each on a fresh copy of
// one repository. With "edit", every fork also has a commit to bring back.
func BenchmarkFork(b *testing.B) {
	sbx, err := binary()
	if err != nil {
		b.Fatal(err)
	}
	testnet.Program(b, "git")
	parallel := runtime.NumCPU()
	for _, load := range []struct {
		name    string
		command []string
	}{
		{"true", []string{"true"}},
		{"edit", []string{"sh", "-c", "echo $SBX_FORK >number"}},
	} {
		b.Run(load.name, func(b *testing.B) {
			var forks, worktrees time.Duration
			var peak int64
			for b.Loop() {
				worktrees += newBenchProject(b).addWorktrees(parallel)
				took, memory := newBenchProject(b).fork(sbx, parallel, load.command)
				forks, peak = forks+took, max(peak, memory)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(forks.Seconds()/float64(b.N), "forks-s")
			b.ReportMetric(worktrees.Seconds()/float64(b.N), "worktrees-s")
			b.ReportMetric(forks.Seconds()/worktrees.Seconds(), "ratio")
			b.ReportMetric(float64(peak)/1e6, "peak-MB")
		})
	}
}

// A benchProject is a repository, and the home of its user.
type benchProject struct {
	b         *testing.B
	home, dir string
}

// newBenchProject commits files of 2 kB, 20 to a directory.
func newBenchProject(b *testing.B) benchProject {
	p := benchProject{b, b.TempDir(), b.TempDir()}
	var history strings.Builder
	history.WriteString("commit refs/heads/main\ncommitter Ada <ada@a.test> 1700000000 +0000\ndata 6\nStart\n")
	for i := range benchFiles {
		text := strings.Repeat(fmt.Sprintf("a line of file %04d\n", i), 100)
		fmt.Fprintf(&history, "M 644 inline folder%d/file%d\ndata %d\n%s", i/20, i, len(text), text)
	}
	p.must(p.command("git", "init", "--initial-branch=main"))
	load := p.command("git", "fast-import")
	load.Stdin = strings.NewReader(history.String())
	p.must(load)
	p.must(p.command("git", "reset", "--hard"))
	syscall.Sync() // so that neither side pays for the other's writes
	return p
}

func (p benchProject) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.b.Context(), program, args...)
	cmd.Dir, cmd.Env = p.dir, []string{"HOME=" + p.home, "PATH=/usr/local/bin:/usr/bin:/bin"}
	return cmd
}

func (p benchProject) must(cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.b.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func (p benchProject) addWorktrees(parallel int) time.Duration {
	began := time.Now()
	var workers sync.WaitGroup
	for first := range parallel {
		workers.Go(func() {
			for i := first; i < benchForks; i += parallel {
				if err := p.addWorktree(fmt.Sprint("try-", i)); err != nil {
					p.b.Error(err)
				}
			}
		})
	}
	workers.Wait()
	return time.Since(began)
}

// addWorktree tries again, since git gives up at once on meeting another's half-made worktree.
func (p benchProject) addWorktree(name string) (err error) {
	var out []byte
	for range 3 {
		if out, err = p.command("git", "worktree", "add", "-q", "-B", name, p.home+"/"+name).CombinedOutput(); err == nil {
			return nil
		}
	}
	return fmt.Errorf("git worktree add: %w\n%s", err, out)
}

// fork returns the time, and the peak bytes of the largest process, which is a bound on sbx's own.
func (p benchProject) fork(sbx string, parallel int, command []string) (time.Duration, int64) {
	args := []string{"fork", ".", "-b", "try", "-f", fmt.Sprint(benchForks), "--parallel", fmt.Sprint(parallel), "--"}
	cmd := p.command(sbx, append(args, command...)...)
	began := time.Now()
	p.must(cmd)
	took := time.Since(began)
	if made := strings.Count(p.must(p.command("git", "branch", "--list", "try-*")), "\n"); made != benchForks {
		p.b.Fatalf("%d branches, want %d", made, benchForks)
	}
	return took, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * 1024
}
