package turn

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"sbx/internal/audit"
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/site"
	"sbx/internal/flow/spec"
	"sbx/internal/job"
)

// maxOutput is how much of a command's output is handed on. The log has more.
const maxOutput = 16 << 10

// Command runs a shell line, and adds to the records in dir. A line that fails
// or runs out of time is no error: the entry says so.
func Command(ctx context.Context, s Site, db *audit.DB, stage spec.Stage, workspace spec.Workspace, step, line, dir string) (_ handoff.Entry, _ audit.RunID, err error) {
	entry := handoff.Entry{Step: step, Command: line, Exit: -1}
	records, err := openRecords(db, dir, nil)
	if err != nil {
		return entry, "", err
	}
	defer func() { err = records.close(err) }()

	var end tail
	outcome, err := records.run(ctx, s, commandTask(stage, workspace, line), job.AgentOptions{Stdout: &end, Stderr: &end})

	entry.Output, entry.TimedOut = end.String(), outcome.Exit.TimedOut
	switch {
	case outcome.Exit.Stopped || ctx.Err() != nil && (err != nil || outcome.Code != 0): // what has succeeded is not run again
		return entry, outcome.ID, stopped(ctx)
	case err != nil:
		return entry, outcome.ID, err
	case outcome.Exit.TimedOut: // it may have caught the signal and exited 0
		outcome.Code = job.ExitTimeout
	}
	entry.Exit = outcome.Code
	records.log.Note("exit", fmt.Sprintf("step %s exited with code %d", step, entry.Exit))
	return entry, outcome.ID, nil
}

func commandTask(stage spec.Stage, workspace spec.Workspace, line string) site.Task {
	stage.Workspace = workspace
	return task(stage, []string{"/bin/sh", "-c", line})
}

// A tail keeps the end of what is written, which is where a failure is told.
type tail struct {
	mu   sync.Mutex
	kept []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	if over := len(t.kept) - maxOutput; over > 0 {
		t.kept, t.cut = t.kept[over:], true
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.ToValidUTF8(string(t.kept), "\uFFFD")
	if t.cut {
		return "[earlier output is left out]\n" + text
	}
	return text
}
