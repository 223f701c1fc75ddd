package job

import (
	"fmt"
	"time"

	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/notify"
	"sbx/internal/sandbox"
	"sbx/internal/text/units"
)

// startBackground starts what goes on beside a run and can never fail it:
// notifications, ask mode's questions, and pruning the log. The returned function
// ends that, once the result is known.
func (r *run) startBackground(setup *sandbox.Setup) (stop func()) {
	began, asks := time.Now(), r.Profile.Mode == config.Ask
	notifyEnd, stopQuestions, stopPruning := func(string) {}, func() {}, func() {}
	if r.ownsGroup || asks {
		notifier := notify.Notifier{Paths: r.Paths, Settings: r.Config, Getenv: r.Getenv, DB: r.log, Run: r.result.ID, Name: setup.Name, Warn: r.Warn}
		notifyEnd = notifier.Start()
	}
	if asks {
		stopQuestions = ask.Announce(r.log, r.result.ID, r.Notice)
	}
	// A group prunes the log and sends one notification for all its runs.
	if r.ownsGroup {
		stopPruning = r.log.StartPruning(audit.Retention(r.Config.Log), r.Warn)
	}
	return func() {
		stopQuestions()
		summary := ""
		if r.ownsGroup {
			summary = r.result.summary(time.Since(began))
		}
		notifyEnd(summary)
		stopPruning()
	}
}

// summary holds only counts, since a notification leaves the machine.
func (r Result) summary(took time.Duration) string {
	text := fmt.Sprintf("Run %s exited %d after %s: %s allowed, %s denied.",
		r.ID, r.Code, units.Duration(took), units.Count(r.Allowed, "request"), units.Count(len(r.Denied), "host"))
	if s := r.InPlace.Summary; s.DeletedMuch() {
		text += fmt.Sprintf(" It DELETED %s. `sbx undo %s` takes that back.", s.Loss(), r.ID)
	} else if !s.IsEmpty() {
		text += " In the project: " + s.Counts() + "."
	}
	for _, plan := range r.InPlace.Plans {
		text += fmt.Sprintf(" Changes to protected paths wait in plan %s.", plan.ID)
	}
	if len(r.Changes) > 0 {
		text += " " + units.Count(len(r.Changes), "protected path") + " changed."
	}
	return text
}
