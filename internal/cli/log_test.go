package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
)

// A logFixture is a scratch SBX_HOME, and a run to record in it.
type logFixture struct {
	*testing.T
	home string
	db   *audit.DB
	run  *audit.Recorder
}

func newLogFixture(t *testing.T) *logFixture {
	f := &logFixture{T: t, home: t.TempDir()}
	t.Setenv("SBX_HOME", f.home)
	return f
}

func (f *logFixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *logFixture) start(run audit.Run) {
	db, err := audit.Open(filepath.Join(f.home, "state", "sbx.db"))
	f.check(err)
	f.Cleanup(func() { db.Close() })
	f.db = db
	f.run, err = db.StartRun(run)
	f.check(err)
}

// begin logs a request that is decided by a rule for a.test alone.
func (f *logFixture) begin(host string, r audit.Request) func(audit.Completion) {
	rule, _, err := allowlists.ParseRule("a.test", false, allowlists.Origin{List: "default", File: "/c/default.toml", Line: 7})
	f.check(err)
	r.Target, err = allowlists.ParseTarget(host, 443)
	f.check(err)
	if r.Time.IsZero() {
		r.Time = time.Now()
	}
	r.Decision = allowlists.NewSet([]allowlists.Rule{rule}).Decide(allowlists.Query{Target: r.Target, Time: r.Time})
	finish, err := f.run.Begin(r)
	f.check(err)
	return finish
}

// sbx returns stdout and stderr, once the exit code is as expected.
func (f *logFixture) sbx(code int, args ...string) (string, string) {
	f.Helper()
	var stdout, stderr strings.Builder
	if got := Main(append([]string{"sbx"}, args...), &stdout, &stderr); got != code {
		f.Fatalf("sbx %q exited with %d, want %d: %s", args, got, code, &stderr)
	}
	return stdout.String(), stderr.String()
}

func (f *logFixture) contains(text string, wanted ...string) {
	f.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			f.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func TestLogJSONHasEveryField(t *testing.T) {
	f := newLogFixture(t)
	f.start(audit.Run{})
	f.begin("b.test", audit.Request{Kind: "connect", Time: time.Date(2027, 1, 7, 12, 0, 0, 0, time.UTC)})(audit.Completion{})
	f.check(f.run.End(audit.Ending{Exit: 0}))
	want := `{"time":"2027-01-07T12:00:00.000Z","run":"` + string(f.run.ID()) + `","kind":"connect","host":"b.test","port":443,` +
		`"verdict":"denied","reason":"unlisted","rule":"","origin":"","address":"","method":"","path":"","status":0,` +
		`"bytes_up":0,"bytes_down":0,"duration_ms":0,"error":"","count":1,"open":false,"stray":"","rule_methods":[],"rule_paths":[]}` + "\n"
	if got, _ := f.sbx(0, "log", "--json"); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestLogFlags(t *testing.T) {
	f := newLogFixture(t)
	f.start(audit.Run{})
	f.begin("a.test:80", audit.Request{Method: "GET", Path: "/x", Time: time.Now().Add(-48 * time.Hour)})(
		audit.Completion{Status: 200, BytesDown: 2048, Duration: time.Second})
	f.begin("www.b.test:22", audit.Request{})(audit.Completion{})
	f.check(f.run.End(audit.Ending{Exit: 0}))

	const old, recent = "rule a.test (default.toml:7)  GET /x  200  0 B up, 2 KiB down, 1s", "denied   www.b.test:22"
	for flags, want := range map[string][]string{
		"--run last":               {old, recent},
		"--denied":                 {recent},
		"--since 1d":               {recent},
		"--host *.b.test":          {recent},
		"--host https://A.test./":  {old},
		"--host a.test --since 1m": {},
		"--host www.b.test:443 --run " + string(f.run.ID()): {},
	} {
		stdout, stderr := f.sbx(0, strings.Fields("log "+flags)...)
		f.contains(stdout, want...)
		if strings.Count(stdout, "\n") != len(want) || (stderr == "") == (len(want) == 0) {
			t.Errorf("log %s printed:\n%s%s", flags, stdout, stderr)
		}
	}
	for flags, want := range map[string]string{"--since soon": "2h, 7d", "--host a..b": "--host", "--run=": "empty", "a.test": "--host"} {
		_, stderr := f.sbx(exitUsage, strings.Fields("log "+flags)...)
		f.contains(stderr, want)
	}
	_, stderr := f.sbx(exitFailed, "log", "--run", "nope")
	f.contains(stderr, `no run "nope"`, "sbx runs")
}

func TestReadingNoLogMakesNone(t *testing.T) {
	f := newLogFixture(t)
	for _, args := range [][]string{{"log"}, {"log", "--json"}, {"runs"}, {"runs", "--json"}} {
		stdout, stderr := f.sbx(0, args...)
		f.contains(stderr, "no log", "sbx run")
		if made, _ := os.ReadDir(f.home); stdout != "" || len(made) > 0 {
			t.Errorf("%q printed %q and made %v", args, stdout, made)
		}
	}
}

func TestLogAndRunsEscapeAgentText(t *testing.T) {
	const text = "x\x1b[2J\u009b\u202e\r\nforged"
	f := newLogFixture(t)
	f.start(audit.Run{Name: text, Project: text, Command: []string{text}})
	f.begin("a.test", audit.Request{Method: text, Path: text})(audit.Completion{Err: errors.New(text)})
	f.check(errors.Join(f.run.End(audit.Ending{Exit: 0}), f.db.RecordProtectedChanges(audit.Last, []audit.ProtectedChange{{Path: text}})))
	for args, lines := range map[string]int{"log": 1, "log --json": 1, "runs": 2, "runs --json": 1} {
		stdout, _ := f.sbx(0, strings.Fields(args)...)
		f.contains(stdout, "forged")
		if strings.ContainsAny(stdout, "\x1b\u009b\u202e\r") || strings.Count(stdout, "\n") != lines {
			t.Errorf("%s printed %q", args, stdout)
		}
	}
}

func TestLogFollowFromBeforeTheFirstRun(t *testing.T) {
	const childVariable = "SBX_TEST_FOLLOW"
	if os.Getenv(childVariable) != "" {
		os.Exit(Main([]string{"sbx", "log", "--follow", "--json"}, os.Stdout, os.Stdout))
	}
	f := newLogFixture(t)
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childVariable+"=1")
	out, err := cmd.StdoutPipe()
	f.check(errors.Join(err, cmd.Start()))
	deadline := time.AfterFunc(20*time.Second, func() { _ = cmd.Process.Kill() })
	defer func() {
		deadline.Stop()
		_, _ = cmd.Process.Kill(), cmd.Wait()
	}()
	lines := bufio.NewScanner(out)
	next := func() (e audit.EntryJSON) {
		lines.Scan()
		f.check(json.Unmarshal(lines.Bytes(), &e))
		return e
	}
	lines.Scan()
	f.contains(lines.Text(), "no log")

	f.start(audit.Run{})
	f.begin("a.test", audit.Request{})
	if e := next(); e.Host != "a.test" || !e.Open {
		t.Errorf("the open tunnel was shown as %+v", e)
	}

	// Ctrl-Z still stops it, and after `fg` it has missed nothing.
	f.check(cmd.Process.Signal(syscall.SIGTSTP))
	var status syscall.WaitStatus
	_, err = syscall.Wait4(cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	if err != nil || status.Exited() || status.Signaled() {
		t.Fatalf("it did not stop: %v, %v", status, err)
	}
	f.begin("b.test", audit.Request{})(audit.Completion{})
	f.check(cmd.Process.Signal(syscall.SIGCONT))
	if e := next(); e.Host != "b.test" {
		t.Errorf("got %+v", e)
	}
}

func TestLogShowsALookUpWithoutAPort(t *testing.T) {
	f := newLogFixture(t)
	f.start(audit.Run{})
	name, err := allowlists.ParseName("b.test")
	f.check(err)
	finish, err := f.run.Begin(audit.Request{
		Time: time.Now(), Kind: audit.KindDNS, Target: name, Decision: allowlists.NewSet(nil).Decide(allowlists.Query{Target: name}),
	})
	f.check(err)
	finish(audit.Completion{})
	f.check(f.run.End(audit.Ending{Exit: 0}))
	text, _ := f.sbx(0, "log", "--host", "b.test")
	f.contains(text, "denied   b.test  ", "look-up  unlisted\n")
	text, _ = f.sbx(0, "log", "--json")
	f.contains(text, `"kind":"dns","host":"b.test","port":0,`)
}
