package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"sbx/allowlists"
	"sbx/internal/agent/headless"
	"sbx/internal/agent/worklog"
)

// AgentOptions are what RunAgent adds to a job. Only Log is required.
type AgentOptions struct {
	// Request gives the job its command and its input. If it names no agent, the
	// job's own Command runs, with no input.
	Request headless.Request

	// Log gets the agent's events and raw output or the command's lines, and each denial.
	Log *worklog.Log

	// Stdout and Stderr get a copy of a command's output. They are unused for an agent.
	Stdout, Stderr io.Writer

	// These follow the run, from several goroutines. A headline is one short
	// printable line, which is empty for an event that is not worth showing.
	OnEvent  func(e headless.Event, headline string)
	OnOutput func(headline string) // of output that is no event
	OnDenied func(hostPort string) // once for each target and reason
}

// A Status is how a job of RunAgent ended.
type Status string

// The statuses.
const (
	Done        Status = "done"
	Failed      Status = "failed"
	TimedOut    Status = "timed-out"
	Stopped     Status = "stopped"
	OutOfTurns  Status = "out-of-turns"
	OutOfBudget Status = "out-of-budget"
)

// An AgentResult is how a job of RunAgent went. It holds even with an error.
type AgentResult struct {
	Result
	Status     Status           // of the command, whether or not its work could be collected
	Agent      *headless.Result // nil for a command
	LastStderr string           // the last line that was not blank

	// OverTurns says that the agent went past MaxTurns, and sbx asked it to stop. If
	// it finished all the same, the Status is Done.
	OverTurns bool
}

// RunAgent runs a job with no person at it: a headless agent, or a command. It
// sets the job's streams and its Denied. When ctx ends the command is stopped
// gracefully, and the workspace is still collected.
func RunAgent(ctx context.Context, j Job, o AgentOptions) (AgentResult, error) {
	j, o = j.withDefaults(), o.withDefaults()
	j.Denied, j.activity = o.logDenials(), &activity{streamed: o.Request.Agent != ""}

	run := o.runAgent
	if o.Request.Agent == "" {
		run = o.runCommand
	}
	result, err := run(ctx, j)
	result.Status = result.status()

	for _, d := range result.Denied { // a proxy in another process has reported none yet
		j.Denied(d.Target, d.Reason)
	}
	for _, c := range result.Changes {
		j.Notice(fmt.Sprintf("protected path %s: %s", c.Kind, c.Path))
	}
	for _, limit := range result.Exit.Reached {
		j.Notice(fmt.Sprintf("the sandbox reached its %s limit", limit))
	}
	return result, err
}

func (o AgentOptions) withDefaults() AgentOptions {
	o.Stdout, o.Stderr = cmp.Or(o.Stdout, io.Discard), cmp.Or(o.Stderr, io.Discard)
	if o.OnEvent == nil {
		o.OnEvent = func(headless.Event, string) {}
	}
	if o.OnOutput == nil {
		o.OnOutput = func(string) {}
	}
	if o.OnDenied == nil {
		o.OnDenied = func(string) {}
	}
	return o
}

func (o AgentOptions) runCommand(ctx context.Context, j Job) (AgentResult, error) {
	stdout, stderr := o.logLines("output"), o.logLines("stderr")
	kept := &j.activity.output
	result, err := runPiped(ctx, ctx.Done(), j, "", io.MultiWriter(o.Stdout, stdout, kept), io.MultiWriter(o.Stderr, stderr, kept))
	stdout.Flush()
	return AgentResult{Result: result, LastStderr: stderr.Last()}, err
}

var errOutOfTurns = errors.New("out of turns")

func (o AgentOptions) runAgent(ctx context.Context, j Job) (AgentResult, error) {
	request := o.Request
	j.Command = request.Command()

	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stream := headless.NewStream(request.Agent, func(e headless.Event) {
		j.activity.addEvent(e)
		j.activity.setReport(agentReport{Progress: headless.Progress{Turns: e.Turns, Tokens: e.Tokens}})
		o.OnEvent(e, o.Log.Event(e))
		if !request.Agent.LimitsTurns() && request.MaxTurns > 0 && e.Turns > request.MaxTurns {
			stop(errOutOfTurns)
		}
	})
	j.drain = func(exitCode int) {
		reported := stream.Result(exitCode)
		overTurns := errors.Is(context.Cause(running), errOutOfTurns) && reported.End != headless.Finished
		j.activity.setReport(agentReport{reported.Progress(), overTurns})
	}
	stderr := o.logLines("stderr")
	result, err := runPiped(ctx, running.Done(), j, request.Stdin(), io.MultiWriter(o.Log.Raw(), stream), io.MultiWriter(stderr, &j.activity.output))

	reported := stream.Result(result.Code)
	overTurns := errors.Is(context.Cause(running), errOutOfTurns)
	if overTurns {
		result.Exit.Stopped = false // not by the caller
		if reported.End != headless.Finished {
			reported.End, reported.Text = headless.OutOfTurns, ""
		}
	}
	return AgentResult{Result: result, Agent: &reported, LastStderr: stderr.Last(), OverTurns: overTurns}, err
}

// status does not go by an agent's exit code alone, which can be 0 after a failure.
func (r AgentResult) status() Status {
	end := headless.Finished
	if r.Agent != nil {
		end = r.Agent.End
	}
	switch {
	case r.Exit.TimedOut:
		return TimedOut
	case r.Exit.Stopped:
		return Stopped
	case end == headless.OutOfTurns:
		return OutOfTurns
	case end == headless.OutOfBudget:
		return OutOfBudget
	case end == headless.Finished && r.Code == 0:
		return Done
	}
	return Failed
}

// logLines returns a writer that logs whole lines under label.
func (o AgentOptions) logLines(label string) *worklog.Lines {
	return &worklog.Lines{Each: func(lines, last string) {
		o.Log.Add(label, lines)
		if last != "" {
			o.OnOutput(worklog.Headline(last))
		}
	}}
}

// maxDenials bounds those that are logged, since a command can make up names.
const maxDenials = 1000

// logDenials returns a Job.Denied that reports each target and reason once.
func (o AgentOptions) logDenials() func(allowlists.Target, allowlists.Reason) {
	type denial struct {
		target allowlists.Target
		reason allowlists.Reason
	}
	var mu sync.Mutex
	seen := map[denial]bool{}
	return func(target allowlists.Target, reason allowlists.Reason) {
		mu.Lock()
		defer mu.Unlock()
		if d := (denial{target, reason}); !seen[d] && len(seen) < maxDenials {
			seen[d] = true
			o.Log.Add("denied", fmt.Sprintf("%s (%s)", target, reason))
			o.OnDenied(target.String())
		}
	}
}
