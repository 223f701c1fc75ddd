//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	restic    = "restic"
	gitStatus = "git status"
	cpArchive = "cp -a"
)

// writeTree makes files of hexadecimal text, twelve to a directory, whose sizes are
// spread around meanSize as in a source tree: most are smaller, and a few far larger.
func writeTree(dir string, files, meanSize int) error {
	random := rand.New(rand.NewPCG(1, uint64(files)))
	for i := range files {
		path := filepath.Join(dir, fmt.Sprintf("part%d/package%d/file%d.txt", i/600, i/12, i))
		spread := random.ExpFloat64()
		var text []byte
		for size := int(spread * spread / 2 * float64(meanSize)); len(text) <= size; {
			text = fmt.Appendf(text, "%016x\n", random.Uint64())
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// timeIn returns a candidate for the milliseconds and the peak megabytes of a command
// in dir. Making the command is not timed.
func timeIn(name, dir string, command func() (*exec.Cmd, error)) candidate {
	return candidate{name, func() ([]float64, error) {
		cmd, err := command()
		if err != nil {
			return nil, err
		}
		cmd.Dir = dir
		syscall.Sync() // so that none pays for another's writes
		start := time.Now()
		if err := complete(cmd); err != nil {
			return nil, err
		}
		usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
		return []float64{milliseconds(time.Since(start)), float64(usage.Maxrss) * 1024 / 1e6}, nil
	}}
}

// runIn times `sbx run -- true` in dir. With fresh, each run has an empty state.
func (l *testbed) runIn(name, dir string, fresh bool, flags ...string) candidate {
	var h home
	return timeIn(name, dir, func() (_ *exec.Cmd, err error) {
		args := slices.Concat([]string{"run"}, flags, []string{"--", "true"})
		if h != "" && !fresh {
			return l.sbxCommand(h, args...), nil
		}
		if h, err = l.newHome(hostRules); err != nil {
			return nil, err
		}
		warmUp := l.sbxCommand(h, args...) // which makes the log
		if warmUp.Dir = dir; fresh {
			warmUp = l.sbxCommand(h, "run", "--snapshot=false", "--", "true")
		}
		return l.sbxCommand(h, args...), complete(warmUp)
	})
}

func (l *testbed) snapshotRow() ([]line, error) {
	dir := filepath.Join(l.home, "snapshot")
	if err := writeTree(dir, l.files, 11_500); err != nil {
		return nil, err
	}
	if err := complete(l.command("sh", "-ec", `cd "$0"; git init -q; git add .
		git -c user.name=A -c user.email=a@a.test -c gc.auto=0 commit -qm All; git -c pack.window=0 gc -q; git status`, dir)); err != nil {
		return nil, err
	}
	status := func(flags ...string) candidate {
		return timeIn(gitStatus, dir, func() (*exec.Cmd, error) { return l.command("git", append(flags, "status")...), nil })
	}
	run := l.runIn(sbx, dir, false)
	unchanged, err := l.compare(3*l.rounds, run, status("--no-optional-locks")) // taking a lock changes .git
	if err != nil {
		return nil, err
	}
	changed, err := l.compare(3*l.rounds, status(), candidate{sbx, func() ([]float64, error) {
		if err := os.WriteFile(filepath.Join(dir, "edited"), []byte(time.Now().String()), 0o644); err != nil {
			return nil, err
		}
		return run.sample()
	}})
	if err != nil {
		return nil, err
	}
	// Nothing is deleted between turns: ext4 is slow to use an inode again at once.
	toNewDir := func(name string, command func(to string) (*exec.Cmd, error)) candidate {
		return timeIn(name, dir, func() (*exec.Cmd, error) {
			to, err := os.MkdirTemp(l.dir, "copy")
			if err != nil {
				return nil, err
			}
			return command(to)
		})
	}
	first, err := l.compare(min(l.rounds, 5), l.runIn(sbx, dir, true),
		toNewDir(cpArchive, func(to string) (*exec.Cmd, error) { return l.command("cp", "-a", ".", to), nil }),
		toNewDir(restic, func(to string) (*exec.Cmd, error) {
			command := func(args ...string) *exec.Cmd {
				cmd := l.command("restic", append(args, "--quiet", "--no-cache", "--repo", to)...)
				cmd.Env = append(cmd.Env, "RESTIC_PASSWORD=bench")
				return cmd
			}
			return command("backup", "."), complete(command("init"))
		}))
	if err != nil {
		return nil, err
	}
	files := number(float64(l.files))
	return slices.Concat(
		unchanged.beside("`sbx run -- true` on "+files+" unchanged files, ms", sbx, baseline{gitStatus, atMost(3)}),
		changed.beside("the same after an edit to one, ms", sbx, baseline{name: gitStatus}),
		first.beside("the same with their first snapshot, ms", sbx, baseline{cpArchive, atMost(2)}, baseline{restic, below(1)}),
	), nil
}

func (l *testbed) filesRow() (lines []line, err error) {
	const tenth = "a tenth"
	small, large := filepath.Join(l.home, "small"), filepath.Join(l.home, "large")
	if err := errors.Join(writeTree(small, l.files, 1000), writeTree(large, 10*l.files, 1000)); err != nil {
		return nil, err
	}
	for _, work := range []struct {
		title string
		fresh bool
		flags []string
	}{{"a run on %s unchanged files", false, nil}, {"the first snapshot of %s files", true, nil}, {"`--stage` on %s files", true, []string{"--stage"}}} {
		m, err := l.compare(min(l.rounds, 3), l.runIn(sbx, large, work.fresh, work.flags...), l.runIn(tenth, small, work.fresh, work.flags...))
		if err != nil {
			return nil, err
		}
		lines = append(lines, m.beside(fmt.Sprintf(work.title, number(float64(10*l.files)))+", ms", sbx, baseline{tenth, atMost(12)})...)
		lines = append(lines, figure("its peak memory, MB", m.median(sbx, 1), below(200)))
	}
	return lines, nil
}
