package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// A shell is an `sbx run -- sh` that lasts over many lines of a script, which
// can then act on both sides of one sandbox in turn.
type shell struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Reader
	errFile string
}

// enter starts the shell, with flags for sbx run. Its stderr is $WORK/sbx.err.
func (s *script) enter(ts *testscript.TestScript, flags []string) {
	if s.shell != nil {
		ts.Fatalf("already inside; leave first")
	}
	errFile, err := os.Create(filepath.Join(ts.Getenv("WORK"), "sbx.err"))
	ts.Check(err)
	defer errFile.Close()
	output, outputEnd, err := os.Pipe()
	ts.Check(err)
	defer outputEnd.Close()
	ts.Check(output.SetReadDeadline(time.Now().Add(scriptTimeout)))

	ts.Check(ts.Exec("sh", "-c", `env -0 >"$WORK/.env"`)) // testscript does not list its variables
	cmd := exec.Command(s.sbx, append(append([]string{"run"}, flags...), "--", "sh")...)
	cmd.Env = strings.FieldsFunc(ts.ReadFile(ts.Getenv("WORK")+"/.env"), func(r rune) bool { return r == 0 })
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), outputEnd, errFile
	input, err := cmd.StdinPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	ts.Setenv("SBX_PID", strconv.Itoa(cmd.Process.Pid))
	ts.Defer(func() {
		_ = cmd.Process.Kill() // both fail, harmlessly, after leave
		_ = cmd.Wait()
		output.Close()
	})
	outputEnd.Close() // so that a failed start reads as the end of the output
	s.shell = &shell{cmd, input, bufio.NewReader(output), errFile.Name()}
	s.inside(ts, false, []string{"true"})
}

// inside gives its arguments to the shell as one line, and waits for that to
// finish. All that it prints is stdout.
func (s *script) inside(ts *testscript.TestScript, negated bool, args []string) {
	if s.shell == nil || len(args) == 0 {
		ts.Fatalf("usage, after enter: [!] inside COMMAND...")
	}
	fmt.Fprintf(s.shell.input, "{ %s\n} </dev/null 2>&1; printf '\\0%%d\\n' $?\n", strings.Join(args, " "))
	text, _ := s.shell.output.ReadString(0)
	fmt.Fprint(ts.Stdout(), strings.TrimSuffix(text, "\x00"))
	switch code, err := s.shell.output.ReadString('\n'); {
	case err != nil:
		ts.Fatalf("the shell gave no answer: %v\n%s", err, ts.ReadFile(s.shell.errFile))
	case negated && code == "0\n":
		ts.Fatalf("unexpected success")
	case !negated && code != "0\n":
		ts.Fatalf("exit code %s", code)
	}
}

// leave ends the shell, and makes all that sbx printed the script's stderr.
func (s *script) leave(ts *testscript.TestScript, args []string) {
	if s.shell == nil {
		ts.Fatalf("not inside; enter first")
	}
	fmt.Fprintln(s.shell.input, "exit 0")
	_, err := io.Copy(ts.Stdout(), s.shell.output)
	fmt.Fprint(ts.Stderr(), ts.ReadFile(s.shell.errFile))
	ts.Check(err)
	if err := s.shell.cmd.Wait(); strconv.Itoa(s.shell.cmd.ProcessState.ExitCode()) != append(args, "0")[0] {
		ts.Fatalf("sbx has ended with another exit code: %v", err)
	}
	s.shell = nil
}
