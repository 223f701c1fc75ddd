package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/output"
	"sbx/internal/text/units"
	"sbx/internal/workspace"
	"sbx/launcher"
)

// describe returns the run as the log is to have it. Until its secrets are known, any
// argument may be one.
func (r *run) describe() audit.Run {
	p := r.Profile
	run := audit.Run{
		Profile: p.LoggedName(), Mode: string(cmp.Or(p.Mode, config.Enforce)), Lists: r.currentRules().Lists(),
		Role: r.Role, Parent: r.Parent, Place: r.Profile.Place.Name, Start: time.Now(),
	}
	if s := r.setup; s != nil {
		run.Name, run.Project, run.Command = s.Name, s.ProjectName(), s.Command
		run.Agent, _ = s.Agent()
		run.NamedLists = r.ruleSource().Lists
		return run
	}
	run.Name, run.Command = p.Name, r.Command[:min(len(r.Command), 1)]
	if run.Project = config.RealPath(r.Paths.Expand(cmp.Or(p.Dir, "."))); r.Origin != nil {
		run.Project = r.Origin.Dir
	}
	return run
}

// startRecord puts the run in the log, from when on others can see and reach it.
func (r *run) startRecord() (err error) {
	run := r.describe()
	r.noticeOtherRuns(run.Project)
	if r.recorder, r.logErr = r.log.StartRun(run); r.logErr != nil {
		return r.logErr
	}
	run.ID = r.recorder.ID()
	r.result.ID = run.ID
	if !r.Profile.NoOutput {
		r.activity.output.Open(output.Dir(r.Paths, run), r.Warn)
	}
	r.listen()
	r.Logged(run.ID)
	return nil
}

func (r *run) noticeOtherRuns(project string) {
	if r.Role != "" {
		return
	}
	live, _ := r.log.LiveRuns() // StartRun meets the same error
	for _, other := range live {
		if other.Project == project && other.Role == "" {
			r.Notice(fmt.Sprintf("run %s is already going in this project, since %s ago; to look: sbx show %[1]s", other.ID, units.Duration(other.Duration)))
			return
		}
	}
}

// endRecord records how the run went. By now the command's exit code matters more
// than a failure to log it.
func (r *run) endRecord(err error) {
	r.stopRecording()
	r.pollTranscripts()
	r.saveActivity()
	changes := r.changes()
	if changes != nil {
		r.warnIf(r.log.RecordChanges(r.result.ID, *changes))
	}
	r.result.Outcome, r.result.Cause = r.outcome(err)
	r.result.Waited = r.retries.waited()
	if r.started && r.Role == "" && (r.result.Code != 0 || time.Since(r.began) > 100*time.Millisecond) {
		r.result.UnnamedAgent = r.setup.UnnamedAgent(r.began)
	}
	r.warnIf(r.recorder.End(audit.Ending{Exit: r.result.Code, Outcome: r.result.Outcome, Cause: r.setup.Redact(r.result.Cause)}))
	if r.result.Outcome != audit.OutcomeDone && r.result.Allowed > 0 {
		r.result.Unreached, _ = r.log.UnreachedBy(r.result.ID) // End has warned of a log that fails
	}
	r.stopBackground(r.notification(changes))
	r.result.Saved += r.activity.output.Close()
}

// changes returns nil if they are unknown.
func (r *run) changes() *audit.Changes {
	if planner, ok := r.Workspace.(workspace.Planner); ok {
		return &audit.Changes{Plans: planner.Plans()}
	} else if r.result.InPlace.Project != "" {
		return new(r.result.InPlace.Changes())
	}
	return nil
}

// outcome does not go by the exit code alone, since a script may hide its agent's.
func (r *run) outcome(err error) (_ audit.Outcome, cause string) {
	exit, agent := r.result.Exit, r.agentFailure()
	switch {
	case !r.started && err != nil:
		return audit.OutcomeNotStarted, explain(err)
	case slices.Contains(exit.Reached, launcher.LimitMemory):
		return audit.OutcomeOutOfMemory, "it used more than --memory " + units.Bytes(r.Profile.Memory)
	case exit.TimedOut:
		return audit.OutcomeTimedOut, "it ran for longer than --timeout " + units.Duration(r.Profile.Timeout)
	case agent.overTurns:
		return audit.OutcomeFailed, "it used up its turns"
	case exit.Stopped, exit.Interrupted, exit.Signal == syscall.SIGINT:
		return audit.OutcomeStopped, explain(err)
	case err != nil:
		return audit.OutcomeFailed, explain(err)
	case agent.Limited:
		return audit.OutcomeUsageLimit, r.retries.explain(agent.Progress)
	case agent.Failure != "":
		return audit.OutcomeFailed, agent.Failure
	case r.result.Code == 0:
		return audit.OutcomeDone, ""
	case r.result.Code != exit.Code:
		return audit.OutcomeFailed, "a request was denied, and --fail-on-deny is set"
	case exit.Signal != 0:
		return audit.OutcomeFailed, "a signal ended it: " + exit.Signal.String()
	}
	return audit.OutcomeFailed, ""
}

// explain returns an error with its hint on a second line.
func explain(err error) string {
	if err == nil {
		return ""
	}
	return strings.TrimSpace(strings.ReplaceAll(err.Error(), "\n", "; ") + "\n" + hint.Of(err))
}

// RecordRefusal records a job that err kept from being passed to Run, and sends a
// notification. Only the job's Paths are required.
func RecordRefusal(ctx context.Context, j Job, err error) {
	if j.Config == nil {
		j.Config, _ = config.Load(j.Paths.File()) // which may be the error
	}
	r := newRun(j)
	r.result.Code = ExitFailed
	r.recordRefusal(ctx, err)
	r.warnIf(r.close())
}

// recordRefusal leaves Result.ID empty, since nothing began. It reports no failure of
// the log, which would only hide err.
func (r *run) recordRefusal(ctx context.Context, err error) {
	r.result.Outcome, r.result.Cause = audit.OutcomeNotStarted, explain(err)
	if r.setup != nil {
		r.result.Cause = r.setup.Redact(r.result.Cause)
	}
	select {
	case <-r.Stop: // it was not to start any more
		return
	default:
	}
	run := r.describe()
	if r.logErr == nil {
		r.log, r.logErr = r.Group.openLog()
	}
	if r.logErr == nil {
		if recorder, err := r.log.StartRun(run); err == nil {
			run.ID = recorder.ID()
			_ = recorder.End(audit.Ending{Exit: r.result.Code, Outcome: r.result.Outcome, Cause: r.result.Cause})
		}
	}
	if r.ownsGroup && r.Config != nil {
		r.notifier(run).Finish(context.WithoutCancel(ctx), r.notification(nil))
	}
}
