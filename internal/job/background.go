package job

import (
	"context"
	"sync"
	"time"

	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/notify"
	"sbx/internal/ptyrelay"
)

// startBackground starts what goes on beside a run and can never fail it: its record,
// notifications, ask mode's questions, and pruning the log. The returned function
// ends that, once the result is known.
func (r *run) startBackground() (stop func(notify.Ending)) {
	asks := r.Profile.Mode == config.Ask
	notifyEnd, stopQuestions, stopPruning := func(notify.Ending) {}, func() {}, func() {}
	if r.ownsGroup || asks {
		run := r.describe()
		run.ID = r.result.ID
		notifyEnd = r.notifier(run).Start()
	}
	if asks {
		stopQuestions = ask.Announce(r.log, r.result.ID, r.Notice, r.ringIfFullScreen)
	}
	// A group prunes the log and sends one notification for all its runs.
	if r.ownsGroup {
		stopPruning = r.log.StartPruning(audit.Retention(r.Config.Log), r.Warn)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var recording sync.WaitGroup
	recording.Go(func() { r.keepRecording(ctx) })
	r.stopRecording = func() {
		cancel()
		recording.Wait()
	}
	return func(ending notify.Ending) {
		stopQuestions()
		notifyEnd(ending)
		stopPruning()
	}
}

// keepRecording keeps the record of a run current, for readers and in case of a kill.
func (r *run) keepRecording(ctx context.Context) {
	var poll, save <-chan time.Time
	if r.transcripts != nil {
		poll = time.Tick(100 * time.Millisecond) // so that no entry of the agent's registry is missed
	}
	if name, _ := r.setup.Agent(); name != "" {
		save = time.Tick(time.Second)
	}
	for alive := time.Tick(audit.TouchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-poll:
			r.pollTranscripts()
		case <-save:
			r.saveActivity()
		case <-alive:
			_ = r.recorder.Touch() // the next request reports a log that fails
		}
	}
}

// ringIfFullScreen reports whether a notice would spoil a program's display, and
// then rings the bell if asked to.
func (r *run) ringIfFullScreen(ring bool) bool {
	full := ptyrelay.TakesKeys(r.Stderr)
	if terminal := r.terminal.Load(); terminal != nil {
		full = terminal.FullScreen() && ptyrelay.IsTerminal(r.Stderr)
	}
	if full && ring {
		_, _ = r.Stderr.WriteString("\a")
	}
	return full
}
