package audit

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
)

const (
	childVariable = "SBX_TEST_AUDIT_CHILD"
	childRequests = 20
)

// child is another process. It says when it is ready, records a run on one line
// of input, says so, and ends the run when its input ends.
func child(path string) {
	in := bufio.NewReader(os.Stdin)
	fmt.Println("ready")
	must(in.ReadString('\n'))
	db := must(Open(path))
	r := must(db.StartRun(Run{}))
	for range childRequests {
		record(r, allowed("a.test"))
	}
	fmt.Println("recorded")
	must(io.Copy(io.Discard, in))
	check(r.End(Ending{Exit: 7}))
	check(db.Close())
}

type process struct {
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func spawn(t *testing.T, path string) process {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()))
	cmd.Env, cmd.Stderr = []string{childVariable + "=" + path, "GORACE=atexit_sleep_ms=0"}, os.Stderr
	p := process{cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	check(cmd.Start())
	must(p.out.ReadString('\n'))
	return p
}

func TestManyProcessesOpenANewLogAtOnce(t *testing.T) {
	for range 8 {
		openAtOnce(t, tempPath(t), 0)
	}
}

func TestManyProcessesUpgradeALogAtOnce(t *testing.T) {
	earlier := len(must(open(t, releasedLog(t)).Runs()))
	for range 4 {
		openAtOnce(t, releasedLog(t), earlier)
	}
}

// openAtOnce has many processes record a run each, in a log that has some earlier runs.
func openAtOnce(t *testing.T, path string, earlier int) {
	const processes = 16
	var all []process
	for range processes {
		all = append(all, spawn(t, path))
	}
	for _, p := range all {
		fmt.Fprintln(p.in)
		p.in.Close()
	}
	for _, p := range all {
		if err := p.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	db := open(t, path)
	runs := must(db.Runs())[earlier:]
	equal(t, "runs", len(runs), processes)
	for _, run := range runs {
		equal(t, "exit", run.Exit, 7)
		equal(t, "count", run.Allowed, childRequests)
		equal(t, "rows", len(read(db, Filter{Run: run.ID})), childRequests)
	}
}

func TestAKilledRunIsInterruptedAndKeepsItsRows(t *testing.T) {
	path := tempPath(t)
	p := spawn(t, path)
	fmt.Fprintln(p.in)
	must(p.out.ReadString('\n'))
	db := open(t, path)
	start(t, db)
	equal(t, "before the kill", must(db.Runs())[0].State, Running)

	check(p.Process.Kill())
	wantError(t, p.Wait(), "killed")
	runs := must(db.Runs())
	equal(t, "the killed run", runs[0].State, Interrupted)
	equal(t, "our own run", runs[1].State, Running)
	equal(t, "rows", len(read(db, Filter{})), childRequests)
}
