//go:build linux

package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/internal/dev/testplace"
)

// smallProject is a number of files.
const smallProject = 20

// newRepository has one commit, of text files.
func (l *testbed) newRepository(files int) (string, error) {
	dir, err := os.MkdirTemp(l.home, "repository")
	return dir, cmp.Or(err, writeTree(dir, files, 2000), complete(l.command("sh", "-ec", `cd "$0"; git init -q; git add .; git commit -qm Start`, dir)))
}

// inNewRepository times a command, and not the making of its repository.
func (l *testbed) inNewRepository(name string, files int, command func() *exec.Cmd) candidate {
	return candidate{name, func() ([]float64, error) {
		dir, err := l.newRepository(files)
		if err != nil {
			return nil, err
		}
		return timeIn(name, dir, func() (*exec.Cmd, error) { return command(), nil }).sample()
	}}
}

// forksRow does the same work in forks and in worktrees, which are removed as a fork's checkout is.
func (l *testbed) forksRow() ([]line, error) {
	const (
		forks, files = "100", 1000
		added, used  = "git worktree add", "the same work in worktrees"
		work         = `echo $SBX_FORK >number; git add number; git commit -qm Number`
		// git gives up at once on meeting another's half-made worktree.
		each = `seq ` + forks + ` | xargs -P "$1" -n 1 sh -ec 'export SBX_FORK=$1; add="git worktree add -q -B try-$1 $PWD.$1"; $add || $add || $add; cd "$PWD.$1"; eval "$0"' "$0"`
	)
	h, err := l.newHome(hostRules)
	if err != nil {
		return nil, err
	}
	parallel := strconv.Itoa(runtime.NumCPU())
	m, err := l.compare(min(l.rounds, 3),
		l.inNewRepository(sbx, files, func() *exec.Cmd {
			return l.sbxCommand(h, "fork", ".", "-f", forks, "--parallel", parallel, "--", "sh", "-ec", work)
		}),
		l.inNewRepository(added, files, func() *exec.Cmd { return l.command("sh", "-c", each, "", parallel) }),
		l.inNewRepository(used, files, func() *exec.Cmd {
			return l.command("sh", "-c", each, work+`; cd -; git worktree remove "$OLDPWD" || git worktree remove "$OLDPWD"`, parallel)
		}))
	if err != nil {
		return nil, err
	}
	return m.beside(forks+" forks that each commit a file, ms", sbx, baseline{added, atMost(2)}, baseline{name: used}), nil
}

// jobsRow sets forks on the cluster beside Jobs that a script makes and waits for.
func jobsRow(l *placeTestbed) ([]line, error) {
	// The cluster shares this machine. With more at a time, only the processor time counts.
	few, err := l.jobsLines(runtime.NumCPU(), 1)
	if err != nil {
		return nil, err
	}
	many, err := l.jobsLines(5*runtime.NumCPU(), min(l.rounds, 3))
	return append(few, many...), err
}

func (l *placeTestbed) jobsLines(parallel, rounds int) ([]line, error) {
	const (
		jobs       = 50
		bare, work = "bare Jobs", "echo work >work.txt"
	)
	h, err := l.newHome(hostRules)
	if err != nil {
		return nil, err
	}
	idle := func() error { // so that none pays for the other's pods
		return complete(l.Command("sh", "-ec", "kubectl delete jobs --all; kubectl wait pods --all --for delete --timeout 3m"))
	}
	forks := l.inNewRepository(sbx, smallProject, func() *exec.Cmd {
		return l.sbxCommand(h, "fork", ".", "-f", strconv.Itoa(jobs), "--parallel", strconv.Itoa(parallel), "--on", l.On, "--", "sh", "-c", work)
	})
	m, err := l.compare(rounds, candidate{sbx, func() ([]float64, error) {
		sample, err := forks.sample()
		return sample, cmp.Or(err, idle())
	}}, candidate{bare, func() ([]float64, error) {
		var running errgroup.Group
		running.SetLimit(parallel)
		start := time.Now()
		for range jobs {
			running.Go(func() error {
				const script = `kubectl create job $0 --image $1 -- sh -c "$2"; kubectl wait job/$0 --for condition=Complete --timeout 5m; kubectl delete job $0 --wait=false`
				return complete(l.Command("sh", "-ec", script, "bare-"+strings.ToLower(rand.Text()), testplace.ToolsImage, work))
			})
		}
		err := running.Wait()
		return []float64{milliseconds(time.Since(start))}, cmp.Or(err, idle())
	}})
	if err != nil {
		return nil, err
	}
	return m.beside(fmt.Sprintf("%d forks on Kubernetes, %d at a time, ms", jobs, parallel), sbx, baseline{bare, atMost(1.5)}), nil
}

// guestsRow has one `sbx fork` serve many simulated guests, until all stream a reply at once.
func (l *testbed) guestsRow() ([]line, error) {
	h, err := l.newHome(hostRules)
	dir, repositoryErr := l.newRepository(smallProject)
	marks, count := filepath.Join(l.dir, "streaming"), strconv.Itoa(l.guests)
	place := fmt.Sprintf("[place.simulated]\ncommand = [%q, %q, %q]\n", filepath.Join(l.dir, "bench"), guestCommand, marks)
	if err := cmp.Or(err, repositoryErr, os.Mkdir(marks, 0o700), os.WriteFile(filepath.Join(string(h), "config", "config.toml"), []byte(place), 0o600)); err != nil {
		return nil, err
	}
	cmd := l.sbxCommand(h, "fork", dir, "-f", count, "--parallel", count, "--on", "simulated", "--", "true")
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer time.AfterFunc(10*time.Minute, func() { kill(cmd) }).Stop()
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	var peak float64
	var streaming, open int
	for tick := time.Tick(200 * time.Millisecond); len(ended) == 0; <-tick {
		s, _ := readStatus(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // it may just have ended
		found, _ := os.ReadDir(marks)
		n, _ := descriptors(cmd.Process.Pid)
		if peak, streaming, open = max(peak, s.megabytes("VmHWM")), max(streaming, len(found)), max(open, n); len(found) == l.guests || time.Since(start) > 5*time.Minute {
			_ = os.Rename(marks, marks+".done")
		}
	}
	if err := <-ended; err != nil {
		return nil, fmt.Errorf("%w\n%s", err, output.String()[max(0, output.Len()-2000):])
	}
	logged, err := h.logged(l.guests)
	return []line{
		figure("simulated guests of one `sbx fork` that stream a reply at once", float64(streaming), exactly(float64(l.guests))),
		figure("their requests in the log", float64(logged), exactly(float64(l.guests))),
		figure("the peak memory of sbx, MB", peak, below(1000)),
		figure("its descriptors for each guest", float64(open)/float64(l.guests), target{}),
		figure("from its start to its exit, s", time.Since(start).Seconds(), target{}),
	}, err
}
