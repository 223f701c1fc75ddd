package job

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/control"
	"sbx/internal/inside"
	"sbx/internal/output/tee"
	"sbx/launcher"
)

// listen lets `sbx stop` and `sbx exec` reach the run. It can do without them.
func (r *run) listen() {
	r.execs = make(chan *net.UnixConn)
	if r.ownsGroup {
		control.Sweep(r.Paths)
	}
	var err error
	r.endControl, err = control.Listen(r.Paths, control.Work{Kind: control.Run, ID: string(r.result.ID)}, control.Handlers{
		Stop: r.stop, Redact: r.setup.Redact,
		Exec: func(conn *net.UnixConn) {
			select {
			case r.execs <- conn:
			case <-r.stopped.Done():
				conn.Close()
			case <-r.sandboxGone:
				conn.Close()
			}
		},
	})
	r.warnIf(err)
}

// streams returns all but the gateway. They work until ctx ends.
func (r *run) streams(ctx context.Context) backend.Streams {
	go func() {
		select {
		case <-r.Stop:
			r.stop()
		case <-ctx.Done():
		}
	}()
	s := backend.Streams{
		Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr, ForwardSignals: r.ForwardSignals,
		Stop: r.stopped.Done(), Started: r.commandStarted, Execs: r.execs, Standby: r.standby,
		Services: map[string]func(*net.UnixConn){
			inside.Socket: inside.Server{Profile: r.Profile, Rules: r.currentRules, DB: r.log, Recorder: r.recorder}.Serve,
		},
	}
	if r.Profile.Retry > 0 {
		r.retries = &retries{run: r, extend: make(chan time.Duration, 64)}
		s.Extend = r.retries.extend
		s.Services[inside.RetrySocket] = r.retries.serve
	}
	return s
}

func (r *run) commandStarted(status launcher.Status) {
	if r.started = true; r.Started != nil {
		r.Started(status)
	} else {
		r.setup.ReportNew(DescribeStatus(status))
	}
	r.Running(r.result.ID)
}

// keepOutput has the output of s copied. finish follows the sandbox's end.
func (r *run) keepOutput(s *backend.Streams) (finish func(*launcher.Exit) error) {
	if r.drain != nil || r.Profile.NoOutput {
		return func(exit *launcher.Exit) error {
			if r.drain != nil {
				r.drain(exit.Code)
			}
			return nil
		}
	}
	t, err := tee.Start(tee.Streams{Stdin: s.Stdin, Stdout: s.Stdout, Stderr: s.Stderr}, printed{r}, screen{printed{r}})
	if err != nil {
		r.Warn(fmt.Errorf("some of the output is not kept: %w", err))
	}
	if s.Stdin, s.Stdout, s.Stderr = t.Stdin, t.Stdout, t.Stderr; t.Terminal != nil {
		s.Terminal = t.Terminal
		r.terminal.Store(t.Terminal)
	}
	return func(exit *launcher.Exit) error { return r.deliverOutput(t, exit) }
}

// deliverOutput waits for the readers. One that has stalled must not keep a run from ending
// that was told to. The run then ends as the command would have, had it been held up itself.
func (r *run) deliverOutput(t *tee.Tee, exit *launcher.Exit) error {
	const lastChance = time.Second
	r.pollTranscripts()
	ctx, cancel := context.WithCancel(r.stopped)
	defer cancel()
	if exit.Interrupted {
		cancel()
	} else if limit := r.Profile.Timeout; limit > 0 {
		ctx, cancel = context.WithDeadline(ctx, r.began.Add(limit+r.retries.waited()))
		defer cancel()
	}
	giveUp, release := withGrace(ctx, lastChance)
	defer release()
	delivered, err := t.Close(giveUp.Done())
	if !delivered && exit.Code == 0 && !exit.TimedOut {
		r.Notice("the reader of the output had stalled, and has not got its end")
		if exit.TimedOut = errors.Is(ctx.Err(), context.DeadlineExceeded); !exit.TimedOut {
			exit.Stopped, exit.Code = true, 128+int(syscall.SIGINT)
		}
	}
	return err
}

// printed keeps what a command prints, after what its agent has done until then.
type printed struct{ *run }

func (p printed) Write(data []byte) (int, error) {
	const pause = 20 * time.Millisecond // so that a flood pays for few looks
	if now := time.Now().UnixNano(); now-p.lastPrinted.Swap(now) > int64(pause) {
		p.pollTranscripts()
	}
	return p.activity.output.Write(data)
}

func (p printed) Skip(n int) { p.activity.output.Skip(n) }

// A screen keeps what a command shows on a terminal, but not an agent's own display,
// which is redrawn many times a second and says no more than its transcript.
type screen struct{ printed }

func (s screen) Write(p []byte) (int, error) {
	if name, wrapped := s.setup.Agent(); name != "" && !wrapped {
		if terminal := s.terminal.Load(); terminal != nil && terminal.FullScreen() {
			return len(p), nil
		}
	}
	return s.printed.Write(p)
}
