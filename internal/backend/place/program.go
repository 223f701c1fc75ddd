package place

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"sbx/internal/attach"
	"sbx/internal/backend/wire"
	"sbx/internal/hint"
	"sbx/internal/text/environ"
)

// A program is one of the user's, with its first arguments.
type program struct {
	Host
	name, path string
	args       []string
	// asks says that it may ask for a password, and so needs the terminal. It must then ignore
	// Ctrl-C, which is for the command. Any other is in a session of its own.
	asks bool
}

// find refuses a program that a sandbox could have put there.
func (h Host) find(name string) (program, error) {
	dirs := filepath.SplitList(environ.Get(h.Environ, "PATH"))
	if strings.Contains(name, "/") {
		dirs = []string{"/"}
		if !filepath.IsAbs(name) {
			dirs[0] = h.Paths.Config
		}
	}
	var tainted error
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err != nil || !filepath.IsAbs(path) {
			continue
		} else if tainted = h.checkUntainted(path); tainted == nil {
			return program{Host: h, name: filepath.Base(name), path: path}, nil
		}
	}
	return program{}, cmp.Or(tainted, fmt.Errorf("%s is not installed", name))
}

func (h Host) checkUntainted(path string) error {
	if h.history().Steered(path) {
		return hint.With(fmt.Errorf("%s is in a folder that a sandbox could write", path), "keep it outside your projects")
	}
	return nil
}

func (p program) with(args ...string) program {
	p.args = slices.Concat(p.args, args)
	return p
}

func (p program) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.path, slices.Concat(p.args, args)...)
	if cmd.SysProcAttr = (&syscall.SysProcAttr{Setsid: true}); p.asks {
		cmd = exec.CommandContext(ctx, "/bin/sh", slices.Concat([]string{"-c", `trap '' HUP INT QUIT TERM TSTP; exec "$@"`, "sh"}, cmd.Args)...)
	}
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", p.history().CleanPath(p.Environ), 200*time.Millisecond // a connection that ssh shares may keep stderr
	cmd.Err = cmp.Or(cmd.Err, p.checkUntainted(p.path))                                           // as by a --write of this very run
	return cmd
}

// run returns the program's output. Its error has what it has said on stderr.
func (p program) run(ctx context.Context, args ...string) ([]byte, error) {
	cmd, said := p.command(ctx, args), new(tail)
	cmd.Stderr = said
	output, err := cmd.Output()
	return output, said.explain(p.name, err)
}

// A conn is the stdin and stdout of something on the far side.
type conn struct {
	io.ReadWriteCloser
	said *tail
	// cause, after Close, returns why it had ended, if that was a failure.
	cause func() error
	kill  func() // keeps Close from waiting
}

// exitGrace is how long a program has to end once its stdin has. A guest stops its command in that time.
const exitGrace = 15 * time.Second

// start returns a conn whose Close waits for the program.
func (p program) start(args ...string) (conn, error) {
	ctx, kill := context.WithCancel(context.Background())
	cmd, said := p.command(ctx, args), new(tail)
	// Not one socket for both: ssh makes its stdout non-blocking, which would break a wrapper that reads stdin.
	return pipeTo(p.name, said, kill, func(stdin, stdout *os.File) (func() error, error) {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, said
		err := cmd.Start()
		_, _ = stdin.Close(), stdout.Close()
		return cmd.Wait, err
	})
}

// pipeTo makes a conn of two pipes, whose other ends start takes over.
func pipeTo(name string, said *tail, kill func(), start func(stdin, stdout *os.File) (wait func() error, err error)) (conn, error) {
	stdin, toStdin, inErr := os.Pipe()
	fromStdout, stdout, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		attach.CloseAll([]*os.File{stdin, toStdin, fromStdout, stdout})
		return conn{}, err
	}
	pipes := wire.Pipes{ReadCloser: fromStdout, WriteCloser: toStdin}
	wait, err := start(stdin, stdout)
	if err != nil {
		kill()
		return conn{}, errors.Join(err, pipes.Close())
	}
	finish := sync.OnceValue(func() error {
		defer kill()
		defer time.AfterFunc(exitGrace, kill).Stop()
		_ = pipes.Close()
		return said.explain(name, wait())
	})
	return conn{ReadWriteCloser: closeWith(pipes, func() { _ = finish() }), said: said, cause: finish, kill: kill}, nil
}

// closeWith returns rw with another way to close it.
func closeWith(rw io.ReadWriter, do func()) io.ReadWriteCloser { return closer{rw, do} }

type closer struct {
	io.ReadWriter
	do func()
}

func (c closer) Close() error {
	c.do()
	return nil
}

// A tail keeps the end of what a program says, which may come from the far side.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const most = 1 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p[max(len(p)-most, 0):]...)
	t.text = t.text[max(len(t.text)-most, 0):]
	return len(p), nil
}

// ReadFrom spares each of many idle programs the large buffer of io.Copy.
func (t *tail) ReadFrom(r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{t}, struct{ io.Reader }{r}, make([]byte, 1<<10))
}

// last returns so many lines as one.
func (t *tail) last(n int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.FieldsFunc(string(t.text), func(r rune) bool { return r == '\n' || r == '\r' })
	return wire.Clean(strings.Join(lines[max(len(lines)-n, 0):], "\n"))
}

// errExited is the error of a program that has failed, and is no process of ours.
var errExited = errors.New("it has failed")

func (t *tail) explain(name string, err error) error {
	if _, exited := errors.AsType[*exec.ExitError](err); err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	} else if said := t.last(2); (exited || errors.Is(err, errExited)) && said != "" {
		return fmt.Errorf("%s: %s", name, strings.TrimPrefix(said, name+": "))
	}
	return fmt.Errorf("%s: %w", name, err)
}
