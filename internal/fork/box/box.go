// Package box runs a command on a checkout of its own in a sandbox, and hands
// back its work as git objects. What the command wrote is untrusted: the host
// never runs git in the checkout.
package box

import (
	"context"
	"io"
	"time"

	"sbx/internal/audit"
	"sbx/internal/job"
	"sbx/internal/repo"
)

// A Backend is where sandboxes run. It is safe for concurrent use.
type Backend interface {
	// Run stops the command when ctx ends, and still brings back its work. The
	// Outcome holds even if there is an error.
	Run(ctx context.Context, t Task) (Outcome, error)
}

// A Task is a command, and the commit that it starts from.
type Task struct {
	Name   string // for the log
	Repo   *repo.Repo
	Start  repo.Start
	Branch string // the checkout's

	Command []string
	Stdin   string // closed after that
	Env     map[string]string
	Timeout time.Duration // zero leaves it to the profile

	Dir     string // the task's own folder in sbx's state
	Discard bool   // bring nothing back

	// The rest is optional, and used as things happen, from several goroutines.
	Stdout, Stderr io.Writer
	Started        func(audit.RunID)
	Denied         func(hostPort, reason string) // once for each pair
	Notice         func(string)
}

// An Outcome is how a task went.
type Outcome struct {
	Run               audit.RunID // empty if it never began
	Code              int         // as `sbx run` would exit
	TimedOut, Stopped bool
	Denied            []job.Denial

	// Tip is the work, and descends from the start unless the sandbox lies. It
	// is the start if nothing changed, and empty if nothing was brought back.
	Tip  repo.Commit
	Pack string // an unchecked file of objects; "" if nothing changed. See also repo.LFSFolder

	// Kept is where work lies that could not be brought back. There may be a
	// Pack with the rest. The task's folder must then stay.
	Kept string

	// OnlyIgnored says that all of that work is files that git ignores.
	OnlyIgnored bool
}
