package ask

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/rules"
)

// A Span says how long an answer holds.
type Span int

// The spans.
const (
	Once   Span = iota // for the requests now waiting
	ForRun             // until the run ends
	Listed             // as an entry in the run's editable list
)

// An Answer is a person's decision.
type Answer struct {
	Approve bool
	Span    Span
	Expires time.Time // of a Listed answer; zero for never
}

func (a Answer) state() audit.QuestionState {
	switch {
	case a.Approve && a.Span == ForRun:
		return audit.ApprovedForRun
	case a.Approve:
		return audit.ApprovedOnce
	case a.Span == ForRun:
		return audit.RefusedForRun
	}
	return audit.RefusedOnce
}

// Give answers questions that Find returned, and calls given for each that took
// the answer. One that has ended since gets an error, and changes no list.
func Give(paths config.Paths, db *audit.DB, questions []Question, a Answer, warn func(error), given func(Question)) error {
	var errs []error
	edited := map[string]bool{}
	for _, q := range questions {
		var err error
		switch list := filepath.Join(q.Dir, q.List); {
		case a.Span != Listed:
			err = claim(db, q, a)
		case edited[list]: // the new entry settles it
		default:
			err = giveListed(paths, db, q, a, warn)
			edited[list] = err == nil
		}
		if errs = append(errs, err); err == nil {
			given(q)
		}
	}
	return errors.Join(errs...)
}

// claim stores the answer, if q still waits.
func claim(db *audit.DB, q Question, a Answer) error {
	q, err := db.Question(q.ID)
	if err == nil && q.State == audit.Waiting {
		var won bool
		if won, err = db.CloseQuestion(q.ID, a.state()); won || err != nil {
			return err
		}
		q, err = db.Question(q.ID)
	}
	if err != nil {
		return err
	}
	return tooLate(q)
}

// ErrNoList is the error for a Listed answer to a run that has only presets.
var ErrNoList = errors.New("no list to edit")

// giveListed claims q as the last step of the edit, so that a broken list leaves
// the question waiting, and a late answer leaves the list alone.
func giveListed(paths config.Paths, db *audit.DB, q Question, a Answer, warn func(error)) error {
	switch {
	case q.List == "":
		return hint.With(fmt.Errorf("run %s has only presets in force, and so %w", q.Run, ErrNoList), "answer with --run")
	case q.Dir != paths.Lists():
		return hint.With(fmt.Errorf("run %s has its lists in %s, not in %s", q.Run, q.Dir, paths.Lists()),
			"answer with --run, or with the run's HOME, SBX_HOME and XDG_CONFIG_HOME")
	}
	cause := rules.Cause{Command: "sbx ask deny", Why: fmt.Sprintf("run %s asked for %s", q.Run, q.Target)}
	if a.Approve {
		cause.Command = "sbx ask approve"
	}
	claimed := false
	err := rules.Edit(paths, q.List, cause, warn, func(e *allowlists.Editor) error {
		_, err := e.Put(allowlists.Rule{Pattern: patternFor(q), Deny: !a.Approve, Expires: a.Expires})
		if err == nil {
			err = claim(db, q, a)
		}
		claimed = err == nil
		return err
	})
	if err != nil && claimed {
		return fmt.Errorf("the answer holds only for the requests that were waiting: %w", err)
	}
	return err
}

// patternFor returns the usual entry for q's target, or just its port if the
// usual one would lift the request rules on the other web port.
func patternFor(q Question) allowlists.Pattern {
	rules, _ := allowlists.Load(allowlists.Source{Dir: q.Dir, Lists: []string{q.List}}) // the edit reports a broken list
	if now := time.Now(); rules.Decide(allowlists.Query{Target: q.Target.WithPort(80), Time: now}).Inspect || rules.Decide(allowlists.Query{Target: q.Target.WithPort(443), Time: now}).Inspect {
		return q.Target.Exactly()
	}
	return q.Target.Pattern()
}
