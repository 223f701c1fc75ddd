package executor

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"sbx/internal/audit"
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
	"sbx/internal/job"
)

// maxOutput is how much of a command's output is handed on. The log has more.
const maxOutput = 16 << 10

// RunCommand runs a step's shell line, and adds to the records in dir. A line that
// fails or runs out of time is no error: the entry says so. activity gets each line as it starts.
func (e *Executor) RunCommand(ctx context.Context, stage spec.Stage, step handoff.Step, dir string, activity func(string)) (_ handoff.Entry, _ audit.RunID, err error) {
	entry := handoff.Entry{Step: step.ID, Command: step.Command, Exit: -1}
	records, err := openRecords(e.db, dir)
	if err != nil {
		return entry, "", err
	}
	defer func() { err = records.close(err) }()

	// A builder's step has the builder's access, but is not an agent.
	stage.Role, stage.Workspace = spec.Command, spec.Workspace(step.Sandbox)
	if err := e.setUp(ctx, stage, records, activity); err != nil {
		return entry, "", err
	}
	activity("$ " + step.Command)
	command := shellCommand(step.Command)
	records.noteCommand(command)
	j, err := e.job(ctx, stage, command, "")
	if err != nil {
		return entry, "", err
	}
	var output tail
	result, err := e.runJob(ctx, j, job.AgentOptions{Log: records.log, Stdout: &output, Stderr: &output})
	if result.ID != "" {
		records.saveRequests(result.ID)
	}

	entry.Output, entry.TimedOut = output.String(), result.Exit.TimedOut
	succeeded := err == nil && result.Code == 0
	switch {
	case result.Exit.Stopped, ctx.Err() != nil && !succeeded: // what has succeeded is not run again
		return entry, result.ID, stopped(ctx)
	case err != nil:
		return entry, result.ID, err
	case entry.TimedOut: // it may have caught the signal and exited 0
		entry.Exit = job.ExitTimeout
	default:
		entry.Exit = result.Code
	}
	records.log.Note("exit", fmt.Sprintf("step %s exited with code %d", step.ID, entry.Exit))
	return entry, result.ID, nil
}

func shellCommand(line string) []string { return []string{"/bin/sh", "-c", line} }

// A tail keeps the end of what is written, where a command reports its failure.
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
