package job

import (
	"fmt"
	"net/http"
	"reflect"
	"sync"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/agent/transcript"
	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/output"
)

// An activity is what a run's command has printed, and what its agent has done. That
// comes from the agent's transcripts, or from its stream if RunAgent reads one.
type activity struct {
	output   output.Writer
	streamed bool

	mu      sync.Mutex
	report  agentReport
	message string
	unsaved bool
}

type agentReport struct {
	headless.Progress
	overTurns bool
}

func (a *activity) addEvent(e headless.Event) {
	const maxResult = 2 << 10
	switch e.Kind {
	case headless.Other:
		return
	case headless.ToolResult:
		e.Text = worklog.Clip(e.Text, maxResult)
	case headless.Message:
		a.mu.Lock()
		a.message, a.unsaved = e.Text, true
		a.mu.Unlock()
	default:
	}
	if e.Text != "" {
		a.output.Event(string(e.Kind), e.Text)
	}
}

func (a *activity) setReport(report agentReport) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unsaved = a.unsaved || !reflect.DeepEqual(report, a.report)
	a.report = report
}

// followTranscripts returns the directory for the agent's registry, or "".
func (r *run) followTranscripts() string {
	name, wrapped := r.setup.Agent()
	o := transcript.Options{Agent: headless.Agent(name), Home: r.setup.PrivateHome(), Script: wrapped, Mark: r.setup.TranscriptMark}
	if name == "" || o.Home == "" || r.activity.streamed && r.Profile.Retry == 0 {
		return ""
	} else if !r.activity.streamed {
		o.OnEvent = r.activity.addEvent
	}
	var err error
	if r.transcripts, err = transcript.Open(o); err != nil {
		r.Warn(fmt.Errorf("cannot follow what %s does: %w", name, err))
		return ""
	}
	return r.transcripts.Registry()
}

func (r *run) pollTranscripts() {
	if r.transcripts == nil {
		return
	}
	if progress := r.transcripts.Poll(); !r.activity.streamed {
		r.activity.setReport(agentReport{Progress: progress})
	}
}

// saveActivity writes what has changed.
func (r *run) saveActivity() {
	a := r.activity
	a.mu.Lock()
	p, message, unsaved := a.report.Progress, a.message, a.unsaved
	a.message, a.unsaved = "", false
	a.mu.Unlock()
	if message != "" {
		a.output.SetMessage(message)
	}
	if unsaved {
		_ = r.recorder.RecordUsage(audit.Usage{ // End reports a log that fails
			Turns: p.Turns, InputTokens: p.Tokens.Input, OutputTokens: p.Tokens.Output,
			CacheTokens: p.Tokens.CacheRead + p.Tokens.CacheWrite, Cost: (*float64)(p.Cost),
		})
	}
}

// agentFailure returns how the agent has ended, once the sandbox is gone.
func (r *run) agentFailure() agentReport {
	report := r.activity.report
	name, wrapped := r.setup.Agent()
	// Gemini CLI's transcript has no errors, and a script may hide its exit code.
	if r.result.Exit.Code != 0 || report.Failure != "" || wrapped && headless.Agent(name) == headless.Gemini {
		report.Progress = r.withLastReply(report.Progress, r.retries.lastBegan(r.began))
	}
	return report
}

// withLastReply adds what the proxy has seen of the API's answer since a time. Not
// every agent says why it failed, or when a limit ends.
func (r *run) withLastReply(p headless.Progress, since time.Time) headless.Progress {
	api, _ := locateAPI(r.setup) // checkAPI has seen to any error
	if api == nil {
		return p
	}
	reply, _ := r.log.LastReply(r.result.ID, api.Target.Host(), since) // then there is nothing to add
	if p.Failure == "" && (reply.Status == http.StatusTooManyRequests || reply.Status >= http.StatusInternalServerError) {
		p.Failure = fmt.Sprintf("%s answered with the status %d", api.Target.Host(), reply.Status)
		p.Limited = reply.Status == http.StatusTooManyRequests
		p.Overloaded = !p.Limited
	}
	if reply.Reset.After(p.Reset) {
		p.Reset = reply.Reset
	}
	return p
}
