package job

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/notify"
	"sbx/internal/text/units"
)

// quickRun is the time within which whoever started a run is taken to be watching.
const quickRun = time.Minute

func (r *run) notifier(run audit.Run) *notify.Notifier {
	return &notify.Notifier{
		Paths: r.Paths, Settings: r.Config, Getenv: r.Getenv, DB: r.log, Warn: r.Warn,
		Run: run.ID, Name: run.Name, Project: filepath.Base(run.Project),
	}
}

// notification holds nothing that the command chose, since it leaves the machine. It
// is empty if there is no news. changes may be nil.
func (r *run) notification(changes *audit.Changes) notify.Ending {
	result, took := r.result, time.Since(r.began)
	if changes == nil {
		changes = new(audit.Changes)
	}
	needsPerson := changes.Loss != "" || len(changes.Plans)+len(result.Changes) > 0
	switch {
	case !r.ownsGroup, result.Outcome == audit.OutcomeDone && took < quickRun && !needsPerson && result.Waited == 0:
		return notify.Ending{}
	case result.Outcome == audit.OutcomeNotStarted:
		return notify.Ending{Outcome: result.Outcome, Text: r.publicCause()}
	}
	text := fmt.Sprintf("Run %s exited %d after %s: %s allowed, %s denied.",
		result.ID, result.Code, units.Duration(took), units.Count(result.Allowed, "request"), units.Count(result.DeniedHosts(), "host"))
	if changes.Loss != "" {
		text += fmt.Sprintf(" It DELETED %s. `sbx undo %s` takes that back.", changes.Loss, result.ID)
	} else if changes.Summary != "" {
		text += " In the project: " + changes.Summary + "."
	}
	for _, plan := range changes.Plans[:min(len(changes.Plans), 3)] {
		what := "Changes to protected paths"
		if r.Workspace != nil {
			what = "Its changes"
		}
		text += fmt.Sprintf(" %s wait in plan %s.", what, plan)
	}
	if len(result.Changes) > 0 {
		text += " " + units.Count(len(result.Changes), "protected path") + " changed."
	}
	return notify.Ending{Outcome: result.Outcome, Text: text}
}

// publicCause cuts the cause off at the first path or quotation that is not the
// user's own, since an earlier run may have chosen it.
func (r *run) publicCause() string {
	p := r.Profile
	own := strings.Join(slices.Concat(r.Command, p.Read, p.Write, p.Hide, p.EnvFiles, p.Lists, p.Devices,
		[]string{p.ID, p.Agent, p.Proxy, r.describe().Project, r.Paths.File(), r.Paths.Log()}), "\n")
	cause, _, _ := strings.Cut(r.result.Cause, "\n")
	words := strings.Fields(cause)
	for i, word := range words {
		name, _, _ := strings.Cut(strings.Trim(word, `"',;()`), ":")
		if strings.ContainsAny(word, `/"'`) && !strings.HasSuffix(word, "'s") && !strings.Contains(own, strings.Trim(name, `"'`)) {
			return strings.Join(words[:i], " ") + "... (`sbx show` has the rest)"
		}
	}
	return cause
}
