package runs

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sbx/internal/attach"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/control"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/output/tee"
	"sbx/internal/ptyrelay"
	"sbx/internal/secret"
	"sbx/launcher"
)

// A Command is one to run in a live sandbox. That never gets the streams themselves,
// which any of its processes could keep.
type Command struct {
	Args                  []string
	Stdin, Stdout, Stderr *os.File
	Term                  string // the terminal's type
	Signals               <-chan syscall.Signal
}

// Exec runs c in the sandbox of a run, and puts it in the log first. The exit code is
// as for a job.
func Exec(paths config.Paths, db *audit.DB, in audit.Summary, c Command) (exit launcher.Exit, err error) {
	exit.Code = job.ExitFailed
	conn, args, err := control.Exec(paths, control.Work{Kind: control.Run, ID: string(in.ID)}, c.Args)
	if errors.Is(err, control.ErrNotLive) {
		return exit, hint.With(err, whatIsLive(db))
	} else if err != nil {
		return exit, err
	}
	defer conn.Close()

	record := audit.Run{Project: in.Project, Profile: in.Profile, Mode: in.Mode, Lists: in.Lists, Role: audit.RoleExec, Parent: string(in.ID), Place: in.Place}
	for _, arg := range args {
		record.Command = append(record.Command, secret.RedactKeys(arg))
	}
	recorder, err := db.StartRun(record)
	if err != nil {
		return exit, err
	}
	s := &session{Command: c, recorder: recorder, done: make(chan struct{})}
	command, err := s.open(args)
	if err == nil {
		exit, err = launcher.Exec(conn, command)
	}
	s.close()

	ending := audit.Ending{Exit: exit.Code}
	if err != nil {
		ending = audit.Ending{Exit: job.ExitCode(err), Outcome: audit.OutcomeNotStarted, Cause: err.Error()}
	}
	if exit.Code = ending.Exit; errors.Is(err, launcher.ErrEnded) {
		ending.Outcome = audit.OutcomeStopped
	}
	return exit, cmp.Or(err, recorder.End(ending))
}

// A session carries a Command's streams and signals.
type session struct {
	Command
	recorder *audit.Recorder
	done     chan struct{}

	terminal    atomic.Pointer[ptyrelay.Relay]
	sandboxEnds []*os.File
	outputs     []*os.File // our ends
	copying     sync.WaitGroup
}

func (s *session) open(args []string) (c launcher.Command, err error) {
	signals := make(chan syscall.Signal, 4)
	c = launcher.Command{Args: args, Signals: signals}
	go s.watch(signals)

	interactive := ptyrelay.IsTerminal(s.Stdin) && ptyrelay.IsTerminal(s.Stdout)
	if interactive {
		c.Env, c.Terminal = []string{"TERM=" + cmp.Or(s.Term, "dumb")}, s.join
	} else if c.Stdin, err = s.input(); err == nil {
		c.Stdout, err = s.output(s.Stdout)
	}
	if c.Stderr = c.Stdout; err == nil && !tee.SameFile(s.Stdout, s.Stderr) {
		c.Stderr, err = s.output(s.Stderr)
	}
	return c, err
}

func (s *session) join(master *os.File) error {
	relay, err := ptyrelay.Join(s.Stdout, master, io.Discard)
	if err == nil {
		relay.Take()
		s.terminal.Store(relay)
	}
	return err
}

func (s *session) watch(forward chan<- syscall.Signal) {
	for alive := time.Tick(audit.TouchInterval); ; {
		select {
		case <-s.done:
			return
		case <-alive:
			_ = s.recorder.Touch() // End reports a log that fails
		case sig := <-s.Signals:
			if terminal := s.terminal.Load(); sig == syscall.SIGWINCH && terminal != nil {
				terminal.Resize()
			} else if len(forward) < cap(forward) {
				forward <- sig
			}
		}
	}
}

func (s *session) input() (*os.File, error) {
	r, w, err := os.Pipe()
	if err == nil {
		s.sandboxEnds = append(s.sandboxEnds, r)
		go func() {
			defer w.Close()
			_, _ = io.Copy(w, struct{ io.Reader }{s.Stdin}) // the command need not read it
		}()
	}
	return r, err
}

func (s *session) output(to *os.File) (*os.File, error) {
	r, w, err := os.Pipe()
	if err == nil {
		s.sandboxEnds, s.outputs = append(s.sandboxEnds, w), append(s.outputs, r)
		s.copying.Go(func() {
			defer r.Close()
			if _, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{r}); errors.Is(err, os.ErrDeadlineExceeded) {
				ptyrelay.CopyWaiting(to, r)
			}
		})
	}
	return w, err
}

func (s *session) close() {
	close(s.done)
	if terminal := s.terminal.Load(); terminal != nil {
		terminal.Close()
	}
	attach.CloseAll(s.sandboxEnds)
	for _, pipe := range s.outputs {
		_ = pipe.SetReadDeadline(time.Now())
	}
	s.copying.Wait()
}
