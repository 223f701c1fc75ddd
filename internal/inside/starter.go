package inside

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"sbx/internal/agent"
	"sbx/internal/attach"
	"sbx/launcher"
)

// StartCommand is the argument with which the kernel hands a Starter's file to sbx.
const StartCommand = "start-agent"

// A Starter stands in for an agent's program, so that a script's call gets the
// arguments that sbx adds, and returns only once the task is done.
type Starter struct {
	Agent, Program string
	Args           []string // to add
	Retry          bool
}

// File returns the executable file that runs s.
func (s Starter) File() []byte {
	text, _ := json.Marshal(s) // cannot fail
	return fmt.Appendf(nil, "#!%s %s\n%s\n", Program, StartCommand, text)
}

// Start runs the Starter in file, and returns how the agent ended.
func Start(file string, args []string) (syscall.WaitStatus, error) {
	var s Starter
	text, err := os.ReadFile(file)
	if _, text, _ = bytes.Cut(text, []byte("\n")); err == nil {
		err = json.Unmarshal(text, &s)
	}
	a, ok := agent.Recognise(s.Agent)
	if !ok {
		return 0, errors.Join(fmt.Errorf("%s does not stand for an agent", file), err)
	}
	if s.Program, err = findAfter(file, s.Program); err != nil {
		return 0, err
	}
	args = a.Arguments(s.Args, args)
	if !s.Retry || !a.CanResume(args, term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout)) {
		return 0, syscall.Exec(s.Program, append([]string{s.Agent}, args...), os.Environ())
	}
	return s.retry(a, args)
}

// findAfter looks a name up on PATH, other than as the starter's own file.
func findAfter(file, name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if path, err := exec.LookPath(dir + "/" + name); err == nil && path != file {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: %w", name, launcher.ErrNotFound)
}

// An Attempt is one run of the agent that has failed.
type Attempt struct {
	PID   int
	Began time.Time
}

// A Wait is the host's answer to an Attempt. The host closes the connection when it is over.
type Wait struct {
	Notice  string
	Session string // "" if there is to be no other attempt
	Turns   int    // of the session so far
}

func (s Starter) retry(a *agent.Agent, first []string) (syscall.WaitStatus, error) {
	var stdin io.Reader = os.Stdin
	for args := first; ; {
		// A script would take the error of a failed attempt for a part of the answer.
		var answer bytes.Buffer
		cmd := &exec.Cmd{Path: s.Program, Args: append([]string{s.Agent}, args...), Stdin: stdin, Stdout: os.Stdout, Stderr: os.Stderr}
		if a.PrintsOneAnswer(args) {
			cmd.Stdout, cmd.WaitDelay = &answer, time.Second
		}
		began := time.Now()
		signalled, err := runAttempt(cmd)
		if cmd.ProcessState == nil {
			return 0, err
		}
		status := cmd.ProcessState.Sys().(syscall.WaitStatus)
		var wait Wait
		if status.ExitStatus() > 0 && !signalled {
			wait = await(Attempt{cmd.Process.Pid, began}, &answer)
		}
		if wait.Session == "" {
			_, err := answer.WriteTo(os.Stdout)
			return status, err
		}
		args, stdin = a.Resume(first, wait.Session, wait.Turns), nil
	}
}

// runAttempt reports whether a signal came meanwhile. Those of a terminal reach the
// agent by themselves.
func runAttempt(cmd *exec.Cmd) (signalled bool, err error) {
	signals := make(chan os.Signal, 4)
	defer signal.Stop(signals)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	if err := cmd.Start(); err != nil {
		return false, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case sig := <-signals:
			if signalled = true; sig != syscall.SIGINT && sig != syscall.SIGQUIT && sig != syscall.SIGHUP {
				_ = cmd.Process.Signal(sig)
			}
		case err := <-ended:
			return signalled || len(signals) > 0, err
		}
	}
}

// await returns once the host says to try again, or that there will be no other attempt.
func await(failed Attempt, answer io.WriterTo) Wait {
	conn, err := attach.Connect(RetrySocket)
	if err != nil {
		return Wait{}
	}
	defer conn.Close()
	wait, _ := attach.Call[Wait](conn, failed) // then the failure stands
	if wait.Session != "" {
		_, _ = answer.WriteTo(os.Stderr)
	}
	if wait.Notice != "" {
		fmt.Fprintln(os.Stderr, "sbx:", wait.Notice)
	}
	_, _ = io.Copy(io.Discard, conn)
	return wait
}
