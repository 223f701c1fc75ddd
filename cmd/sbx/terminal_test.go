package main

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/creack/pty"

	"sbx/internal/dev/testnet"
)

// A terminal has an interactive bash in it, at which a test types.
type terminal struct {
	t       *testing.T
	pty     *os.File
	home    string
	output  chan []byte
	pending []byte
}

// inTerminal runs test in a closed network, with sbx on the shell's PATH.
func inTerminal(t *testing.T, test func(*terminal)) {
	t.Parallel()
	sbx, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	testnet.Run(t, func(n *testnet.Network) {
		// A test run in the background would pass on that it ignores SIGINT.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
		term := &terminal{t: t, home: t.TempDir(), output: make(chan []byte, 1000)}
		shell := exec.Command(testnet.Program(t, "bash"), "--norc", "-i")
		shell.Dir = filepath.Join(term.home, "project")
		shell.Env = append(n.Env(), "HOME="+term.home, "PATH="+term.home+"/bin:/usr/bin:/bin",
			"PS1=outer> ", "TERM=xterm", "HISTFILE=", "GORACE=atexit_sleep_ms=0")
		term.check(os.Mkdir(shell.Dir, 0o755))
		term.check(os.Mkdir(term.home+"/bin", 0o755))
		term.check(os.Symlink(sbx, term.home+"/bin/sbx"))
		term.pty, err = pty.StartWithSize(shell, &pty.Winsize{Rows: 24, Cols: 200})
		term.check(err)
		defer func() { _ = shell.Process.Kill(); _ = shell.Wait(); term.pty.Close() }()
		go term.read()
		term.expect("outer> ")
		test(term)
	})
}

func (term *terminal) check(err error) {
	term.t.Helper()
	if err != nil {
		term.t.Fatal(err)
	}
}

func (term *terminal) read() {
	for {
		buf := make([]byte, 4096)
		n, err := term.pty.Read(buf)
		if err != nil {
			return
		}
		term.output <- buf[:n]
	}
}

// expect waits for output that matches pattern, and consumes it.
func (term *terminal) expect(pattern string) {
	term.t.Helper()
	re, deadline := regexp.MustCompile(pattern), time.After(30*time.Second)
	for {
		if at := re.FindIndex(term.pending); at != nil {
			term.pending = term.pending[at[1]:]
			return
		}
		select {
		case data := <-term.output:
			term.pending = append(term.pending, data...)
		case <-deadline:
			term.t.Fatalf("no %q in %q", pattern, term.pending)
		}
	}
}

// send types keys, and waits for the answer.
func (term *terminal) send(keys, answer string) {
	term.t.Helper()
	_, err := term.pty.WriteString(keys)
	term.check(err)
	term.expect(answer)
}

const ctrlC, ctrlZ = "\x03", "\x1a"

// counter reports each signal, and the interrupts so far for each line typed.
// It waits for signals in a thread, because Python puts off a handler whose
// signal comes just before a read until that read is over.
const counter = `
import os, signal, sys, threading
count, interrupted = 0, threading.Event()
signals = [signal.SIGINT, signal.SIGWINCH, signal.SIGCONT]
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
def report():
    global count
    while True:
        sig = signal.sigwait(signals)
        if sig == signal.SIGINT:
            count += 1
            os.write(1, b"interrupt\n")
            interrupted.set()
        elif sig == signal.SIGWINCH:
            os.write(1, b"width %d\n" % os.get_terminal_size(2).columns)
        else:
            os.write(1, b"continued\n")
threading.Thread(target=report, daemon=True).start()
os.write(1, b"ready\n")
if "wait" in sys.argv:
    interrupted.wait()
while sys.stdin.readline().strip() != "quit":
    os.write(1, b"count %d\n" % count)
`

func TestSignalsFromTheTerminal(t *testing.T) {
	for name, line := range map[string]string{
		"from a shell":  "sbx run -- python3 counter.py",
		"from a script": `sh -c 'trap : INT; sbx run -- python3 counter.py wait; exit $?'`,
		"if ignored":    `sh -c 'trap "" INT; sbx run -- python3 counter.py wait; exit $?'`,
		"in a pipeline": `sbx run -- python3 counter.py wait | (trap "" INT; exec cat)`,
	} {
		t.Run(name, func(t *testing.T) {
			inTerminal(t, func(term *terminal) {
				testnet.Program(t, "python3")
				term.check(os.WriteFile(term.home+"/project/counter.py", []byte(counter), 0o644))
				term.send(line+"\n", "ready")
				term.check(pty.Setsize(term.pty, &pty.Winsize{Rows: 24, Cols: 123}))
				term.expect("width 123")
				term.send(ctrlC, "interrupt")
				term.send("\n", "count 1\r")
				term.send(ctrlZ, "(?s)Stopped.*outer> ")
				term.send("fg\n", "continued")
				term.send(ctrlC, "interrupt")
				term.send("\n", "count 2\r")
				term.send("quit\n", "outer> ")
				term.send("echo code $?\n", "code 0")
			})
		})
	}
}

func TestCtrlCLeavesALoop(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		term.send("for i in 1 2; do sbx run -- sh -c 'echo round $0; exec sleep 600' $i; done\n", "round 1")
		term.send(ctrlC, "outer> ")
		term.send("echo code $? $i\n", "code 130 1")
	})
}

func TestInteractiveShellInside(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		// The script can read afterwards only if it gets the terminal back.
		term.send(`sh -c 'sbx run --env "PS1=inner$((1+1))" -- bash --norc; echo "code $?"; read line; echo "got $line"'`+"\n", "inner2")
		term.send("tty\n", "/dev/console")
		term.send("sh -c 'echo started $((2+2)); exec sleep 600'\n", "started 4")
		term.send(ctrlZ, "(?s)Stopped.*inner2")
		term.send("kill -9 %1; disown -a; exit 5\n", "code 5")
		term.send("word\n", "got word")
	})
}

func TestCommandCannotTypeIntoTheShell(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		testnet.Program(t, "python3")
		// The launcher's tests have the control, since kernels may refuse this too.
		term.send(`sbx run -- python3 -c 'import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b"#")'`+"\n", "(?s)not permitted.*outer> ")
		term.send("echo $((2+2))th\n", "4th")
	})
}

func TestInteractiveClaude(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		term.check(os.Symlink(testnet.Installed(t, "claude"), term.home+"/bin/claude"))
		trusted := `{"projects": {"` + term.home + `/project": {"hasTrustDialogAccepted": true}}}`
		term.check(os.WriteFile(term.home+"/project/trusted.json", []byte(trusted), 0o644))
		term.send("sbx run -- cp trusted.json ~/.claude.json; CLAUDE_CODE_OAUTH_TOKEN=made-up sbx run -- claude\n", "❯")
		term.send("!expr 6000 + 42", "42")
		term.send("\r", "6042")
		term.send(ctrlZ, "(?s)Stopped.*outer> ")
		term.send("fg\n", "6042")
		term.send("/exit", "exit")
		term.send("\r", "outer> ")
	})
}

func TestOutputOfATerminalIsKept(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		term.send(`sbx run -- sh -c 'test -t 0 && test -t 1 && printf "\033[1m%s\033[0m\n" $((40+2))'`+"\n", `(?s)\x1b\[1m42\x1b\[0m\r\n.*outer> `)
		term.send("sbx output | sed 's/.*/<&>/'\n", "<42>")
	})
}

func TestExecGivesAShellItsOwnTerminal(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		term.send(`sbx run --detach --env "PS1=inner$((1+1))" -- sleep 600; SHELL=/bin/sh sbx exec; echo "code $?"`+"\n", "inner2")
		term.check(pty.Setsize(term.pty, &pty.Winsize{Rows: 24, Cols: 123}))
		term.send("until stty size | grep 123; do sleep 0.05; done\n", "24 123")
		term.send("sh -c 'echo started $((2+2)); exec sleep 600'\n", "started 4")
		term.send(ctrlC, "inner2")
		term.send("exit 5\n", "code 5")
		term.send("sbx stop\n", "has stopped")
	})
}

func TestAskModeSparesAFullScreenProgram(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		testnet.Program(t, "curl")
		const program = `printf '\033[?1049h'; curl -s http://b.test/ >/dev/null & read line; printf 'left\033[?1049l'; wait`
		term.check(os.WriteFile(term.home+"/project/full", []byte(program), 0o644))
		term.send("sbx run --mode ask -- sh full\n", `\?1049h`)
		term.expect(`\A\a`)
		term.send("\n", `(?s)\A\s*left.*waits 30s for an answer`)
		term.send(ctrlC, "outer> ")
	})
}

func TestATimeOutDoesNotWaitForAStalledTerminal(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		testnet.Program(t, "python3")
		const stalled = `import os, subprocess; subprocess.run("sbx run --timeout 1s -- yes".split(), stdout=os.openpty()[1], start_new_session=True)`
		term.send("python3 -c '"+stalled+"' </dev/null 2>/dev/null; sbx show\n", `Run \w+ timed out`)
	})
}
