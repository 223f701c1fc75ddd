package main

import (
	"bufio"
	"bytes"
	"database/sql"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/internal/audit"
	"sbx/internal/dev/testnet"
)

// A killedUser is a user whose runs get killed.
type killedUser struct {
	*testing.T
	sbx, home string
}

func asKilledUser(t *testing.T, test func(killedUser, *testnet.Network)) {
	t.Parallel()
	sbx, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	testnet.Program(t, "curl")
	testnet.Run(t, func(n *testnet.Network) {
		v := killedUser{t, sbx, t.TempDir()}
		v.check(os.Mkdir(filepath.Join(v.home, "project"), 0o700))
		v.check(os.Mkdir(filepath.Join(v.home, "tmp"), 0o700))
		test(v, n)
	})
}

func (v killedUser) check(err error) {
	v.Helper()
	if err != nil {
		v.Fatal(err)
	}
}

func (v killedUser) logPath() string { return filepath.Join(v.home, ".local/state/sbx/sbx.db") }

// run returns a run of script, which may fetch from a.test.
func (v killedUser) run(name, script string) *exec.Cmd {
	cmd := exec.CommandContext(v.Context(), v.sbx, "run", "--name", name, "--allow", "a.test", "--", "sh", "-c", script)
	cmd.Dir = filepath.Join(v.home, "project")
	cmd.Env = []string{"HOME=" + v.home, "TMPDIR=" + filepath.Join(v.home, "tmp"), "PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}
	return cmd
}

// finish lets a run go to its end, and returns how long that took.
func (v killedUser) finish(name string) time.Duration {
	began := time.Now()
	if out, err := v.run(name, "curl -fsS http://a.test/hello/"+name).CombinedOutput(); err != nil {
		v.Fatalf("%v\n%s", err, out)
	}
	return time.Since(began)
}

// kill starts a run under load, and kills it so long after so many replies.
func (v killedUser) kill(name string, replies int, delay time.Duration) {
	cmd := v.run(name, "exec curl -sN --parallel --parallel-immediate --parallel-max 8 http://a.test/hello/"+name+"/[1-20000]")
	output, outputEnd, err := os.Pipe()
	v.check(err)
	defer output.Close()
	v.check(output.SetReadDeadline(time.Now().Add(time.Minute)))
	cmd.Stdout, cmd.Stderr = outputEnd, outputEnd
	v.check(cmd.Start())
	outputEnd.Close()

	// The pipe is too small for all the replies, so the run cannot end by itself.
	lines := bufio.NewScanner(output)
	for replies > 0 && lines.Scan() {
		if strings.Contains(lines.Text(), "hello from") {
			replies--
		}
	}
	time.Sleep(delay) // the random moment, not a wait for anything
	v.check(cmd.Process.Kill())
	if err := cmd.Wait(); cmd.ProcessState.Exited() || replies > 0 {
		v.Fatalf("run %s was not killed under load: %v, after %q", name, err, lines.Text())
	}
}

// survivors lists the processes that work in this home, or name it.
func (v killedUser) survivors() (found []string) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		dir, _ := os.Readlink(process + "/cwd")
		command, _ := os.ReadFile(process + "/cmdline")
		if strings.HasPrefix(dir, v.home) || bytes.Contains(command, []byte(v.home)) {
			found = append(found, fmt.Sprintf("%s %q", process, command))
		}
	}
	return found
}

// seeOwnCommand is the control for survivors, which must see into a sandbox.
func (v killedUser) seeOwnCommand() {
	cmd := v.run("control", "echo ready; read -r marker || true")
	input, err := cmd.StdinPipe()
	v.check(err)
	output, err := cmd.StdoutPipe()
	v.check(err)
	v.check(cmd.Start())
	_, err = bufio.NewReader(output).ReadString('\n')
	v.check(err)
	if found := v.survivors(); !slices.ContainsFunc(found, func(s string) bool { return strings.Contains(s, "marker") && !strings.Contains(s, "--allow") }) {
		v.Errorf("a live run's command is not among %v", found)
	}
	input.Close()
	v.check(cmd.Wait())
}

// files lists what cleaning leaves in the home, but for the log's side files, which come and go.
func (v killedUser) files() (found []string) {
	clean := v.run("", "")
	clean.Args = []string{v.sbx, "clean", "--older-than", "0"}
	v.check(clean.Run())
	v.check(filepath.WalkDir(v.home, func(path string, _ fs.DirEntry, err error) error {
		if path != v.logPath()+"-wal" && path != v.logPath()+"-shm" {
			found = append(found, path)
		}
		return err
	}))
	return found
}

// audit checks the log against what the origins saw, and returns its runs by name.
func (v killedUser) audit(n *testnet.Network) map[string]audit.Summary {
	raw, err := sql.Open("sqlite3", v.logPath())
	v.check(err)
	defer raw.Close()
	var integrity string
	if v.check(raw.QueryRow(`PRAGMA integrity_check`).Scan(&integrity)); integrity != "ok" {
		v.Fatalf("the integrity check says: %s", integrity)
	}

	log, err := audit.OpenExisting(v.logPath())
	v.check(err)
	defer log.Close()
	logged, rows := map[string]bool{}, map[audit.RunID]int{}
	v.check(log.Read(audit.Filter{}, func(page []audit.Entry) error {
		for _, e := range page {
			logged[e.Path] = true
			rows[e.Run]++
		}
		return nil
	}))
	for _, visit := range n.Visits() {
		if u, err := url.Parse(visit.URL); err != nil || !logged[u.Path] {
			v.Fatalf("an origin saw %s, which has no row", visit.URL)
		}
	}
	runs, err := log.Runs()
	v.check(err)
	byName := map[string]audit.Summary{}
	for _, run := range runs {
		if byName[run.Name] = run; run.Allowed != rows[run.ID] {
			v.Errorf("run %s counts %d requests, and has %d rows", run.Name, run.Allowed, rows[run.ID])
		}
	}
	return byName
}

func TestKilledAtRandomMoments(t *testing.T) {
	asKilledUser(t, func(v killedUser, n *testnet.Network) {
		kills := 100
		if testing.Short() || testnet.Race() {
			kills = 12
		}
		v.finish("first")
		startUp := min(v.finish("second"), 100*time.Millisecond)
		files := v.files()
		v.seeOwnCommand()

		random := rand.New(rand.NewPCG(1, 2))
		replies := make([]int, kills)
		for i := range kills {
			delay := time.Duration(random.Int64N(int64(startUp)))
			if i%4 != 0 { // the rest are killed on their way up
				replies[i], delay = 1+random.IntN(40), time.Duration(random.Int64N(int64(3*time.Millisecond)))
			}
			v.kill(fmt.Sprint("victim", i), replies[i], delay)
		}
		for deadline := time.Now().Add(30 * time.Second); len(v.survivors()) > 0; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("these outlived their runs: %v", v.survivors())
			}
		}

		runs := v.audit(n)
		for i, replies := range replies {
			run, recorded := runs[fmt.Sprint("victim", i)]
			if recorded && run.State != audit.Interrupted || run.Allowed < replies {
				t.Errorf("victim%d got %d replies, and shows as %q with %d requests", i, replies, run.State, run.Allowed)
			}
		}
		if mounts, err := os.ReadFile("/proc/self/mountinfo"); err != nil || bytes.Contains(mounts, []byte(v.home)) {
			t.Errorf("a mount is left (%v):\n%s", err, mounts)
		}
		// A killed run leaves a note of the protected paths, which the next one settles.
		v.finish("last")
		left := slices.DeleteFunc(v.files(), func(file string) bool { return slices.Contains(files, file) })
		if len(left) > 0 {
			t.Errorf("these files are left: %q", left)
		}
	})
}
