package main

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
	"sbx/internal/fstree"
)

// An undoUser has a project, and no network to test.
type undoUser struct {
	*testing.T
	sbx, home, project string
}

func newUndoUser(t *testing.T) undoUser {
	sbx, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	testnet.Program(t, "git")
	home := t.TempDir()
	t.Cleanup(func() { _ = fstree.Remove(home) }) // whatever its modes
	u := undoUser{t, sbx, home, home + "/project"}
	if err := os.Mkdir(u.project, 0o755); err != nil {
		t.Fatal(err)
	}
	return u
}

func (u undoUser) try(program string, args ...string) (string, error) {
	cmd := exec.CommandContext(u.Context(), program, args...)
	cmd.Dir, cmd.Env = u.project, []string{"HOME=" + u.home, "PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0", "GOMAXPROCS=1"}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (u undoUser) must(program string, args ...string) string {
	u.Helper()
	out, err := u.try(program, args...)
	if err != nil {
		u.Fatalf("%s %.20q: %v\n%s", program, args, err, out)
	}
	return out
}

func (u undoUser) run(script string) []string {
	return []string{"run", "--mode", "off", "--", "sh", "-c", "exec 2>/dev/null\n" + script + "\ntrue"}
}

// tree describes each entry of the project that can be read, with or without its time.
func (u undoUser) tree(times bool) (lines []string) {
	_ = filepath.WalkDir(u.project, func(path string, _ fs.DirEntry, _ error) error {
		info, err := os.Lstat(path)
		if err != nil {
			return nil //nolint:nilerr // it is in a closed directory
		}
		line := fmt.Sprintf("%q %v", path[len(u.project):], info.Mode())
		if times {
			line += fmt.Sprint(" ", info.ModTime().UnixNano())
		}
		if target, err := os.Readlink(path); err == nil {
			line += " -> " + target
		} else if info.Mode().IsRegular() {
			content, _ := os.ReadFile(path)
			line += fmt.Sprintf(" %.8x", sha256.Sum256(content))
		}
		lines = append(lines, line)
		return nil
	})
	return lines
}

func (u undoUser) expectTree(want []string, times bool, when string) {
	u.Helper()
	got := u.tree(times)
	without := func(lines, others []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
	}
	if !slices.Equal(got, want) {
		u.Fatalf("%s, the tree lacks\n%s\nand has\n%s", when, without(want, got), without(got, want))
	}
}

// randomScript returns commands on few enough paths that they often meet. Many fail.
func randomScript(r *rand.Rand, commands []string) string {
	names := []string{"a", "b", "c d", "$(printf 'e\\377')", ".envrc", ".vscode", ".claude"}
	path := func() string {
		parts := make([]string, 1+r.IntN(5)/2)
		for i := range parts {
			parts[i] = names[min(r.IntN(len(names)), r.IntN(len(names)+2))]
		}
		return `"` + strings.Join(parts, "/") + `"`
	}
	var script strings.Builder
	for range 10 + r.IntN(30) {
		fill := strings.NewReplacer("P", path(), "Q", path(), "N", fmt.Sprint(r.IntN(1000)))
		if r.IntN(3) > 0 {
			script.WriteString(fill.Replace(`mkdir -p "$(dirname P)" "$(dirname Q)"; `))
		}
		script.WriteString(fill.Replace(commands[r.IntN(len(commands))]) + "\n")
	}
	return script.String()
}

var (
	buildingCommands = []string{
		"mkdir -p P", "mkdir -p P", "echo N >P", "echo N >P", "echo N >>P", "seq N00 >P", "true >P", "ln -s Q P", "ln -s /etc/N P", "ln P Q",
		"chmod u+x P", "chmod 2750 P", "chmod 555 P", "touch -h -d @N P", "git add -A; git commit -qm N",
	}
	wreckingCommands = []string{
		"rm -rf P", "rm -rf P", "mv P Q", "mv P Q", "cp -a P Q", "mv P /tmp/N", "chmod 0 P", "chmod -R u+rwx P", "chmod -R g+w .", "mkfifo P.fifo", "chmod 700 .",
		"cp -p P /tmp/x && tr 0-9 1-90 </tmp/x >P && touch -r /tmp/x P", // the same size and time
		"git stash -u", "git gc -q", "git clean -fdx", "git reset -q --hard @~", "git checkout -qb bN", "git init -q P", "rm -rf .git/objects",
	}
)

func TestAnyScriptFollowedByUndoGivesBackTheTree(t *testing.T) {
	t.Parallel()
	seeds := uint64(120)
	if testing.Short() {
		seeds = 15
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			u, r := newUndoUser(t), rand.New(rand.NewPCG(seed, 15))
			setup := "git init -q; git config user.name A; git config user.email a@a.test\n" + randomScript(r, buildingCommands)
			script := randomScript(r, slices.Concat(buildingCommands, wreckingCommands))
			t.Logf("outside:\n%s\ninside:\n%s", setup, script)
			// A write through a link must not leave the project.
			u.must("sh", "-c", strings.ReplaceAll(setup, "/etc/", "/dev/null/")+"true")
			before := u.tree(true)
			t.Log(u.must(u.sbx, u.run(script)...))
			t.Log(u.must(u.sbx, "undo", "--yes"))
			u.expectTree(before, true, "after undo")
		})
	}
}

// An injection is strace's way to make the nth system call of a kind go wrong.
type injection struct{ call, effect string }

// TestFaultsLoseNothing kills sbx, or has the disk be full, at one system call after another.
func TestFaultsLoseNothing(t *testing.T) {
	testnet.Slow(t)
	testnet.Program(t, "strace")
	t.Parallel()
	const (
		setup = `mkdir -p d/e .vscode; echo 1 >a; echo 2 >d/b; seq 50000 >d/e/big; echo 3 >.envrc; echo 4 >.vscode/x; ln -s a link`
		wreck = `rm -r d link; echo planted | tee .envrc >.vscode/x; echo new | tee a >made`
	)
	steps := map[string]func(u undoUser, faulty func(args ...string)){
		"run": func(u undoUser, faulty func(...string)) { faulty(u.run(wreck)...) },
		"undo": func(u undoUser, faulty func(...string)) {
			u.must(u.sbx, u.run(wreck)...)
			faulty("undo", "--yes")
		},
		"clean": func(u undoUser, faulty func(...string)) {
			u.must(u.sbx, u.run("echo old >old")...)
			u.must("sh", "-c", `rm old; sed -i 's/"20[0-9][0-9]-/"2001-/g' ~/.local/state/sbx/snapshots/*/ended/*/record.json`)
			u.must(u.sbx, u.run(wreck)...)
			faulty("clean")
		},
	}
	faults := []injection{
		{"renameat,renameat2", "signal=KILL:when=%d"}, {"unlinkat", "signal=KILL:when=%d"}, {"mkdirat", "signal=KILL:when=%d"},
		{"renameat,renameat2", "error=ENOSPC:when=%d+"}, {"mkdirat,linkat", "error=ENOSPC:when=%d+"},
	}
	for name, step := range steps {
		for _, f := range faults {
			t.Run(name+" "+f.call+" "+f.effect[:12], func(t *testing.T) {
				t.Parallel()
				for n, hit := 1, true; hit && n < 200; n += 1 + n/12 {
					u := newUndoUser(t)
					u.must("sh", "-c", setup)
					before, trace := u.tree(false), u.home+"/trace"
					step(u, func(args ...string) {
						inject := "inject=" + f.call + ":" + fmt.Sprintf(f.effect, n)
						_, _ = u.try("strace", append([]string{"-f", "-b", "execve", "-o", trace, "-e", "trace=" + f.call, "-e", inject, u.sbx}, args...)...)
					})
					text, err := os.ReadFile(trace)
					if err != nil || !strings.Contains(string(text), "+++") {
						t.Fatalf("strace did not run sbx: %v\n%s", err, text)
					}
					hit = strings.Contains(string(text), "(INJECTED)") || strings.Contains(string(text), "killed by SIGKILL")
					out, _ := u.try(u.sbx, "undo", "--yes") // which fails if the command never ran
					u.must("sh", "-c", "rm -f .envrc.set-aside*")
					u.expectTree(before, false, fmt.Sprintf("after fault %d and an undo that said\n%s", n, out))
				}
			})
		}
	}
}
