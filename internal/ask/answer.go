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
	"sbx/internal/rules/listfile"
	"sbx/internal/text/units"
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
	TTL     time.Duration // of a Listed answer; 0 for no expiry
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

// Describe says what giving a to q has done.
func (a Answer) Describe(q Question) string {
	done := "denied"
	if a.Approve {
		done = "approved"
	}
	switch {
	case a.Span == Once:
		return fmt.Sprintf("%s %s once, for %s of run %s", done, q.Target, units.Count(q.Requests, "request"), q.Run)
	case a.Span == ForRun:
		return fmt.Sprintf("%s %s for the rest of run %s", done, q.Target.Pattern(), q.Run)
	case a.TTL == 0:
		return fmt.Sprintf("%s %s for good (%s.toml), in answer to run %s", done, q.Target.Pattern(), q.List, q.Run)
	}
	return fmt.Sprintf("%s %s for %s (%s.toml), in answer to run %s", done, q.Target.Pattern(), units.Duration(a.TTL.Round(time.Second)), q.List, q.Run)
}

// Give answers questions that Find returned, and returns those that took the
// answer. One that has ended since gets an error, and changes no list. The
// warnings are those of [rules.Editor.Edit].
func Give(paths config.Paths, db *audit.DB, questions []Question, a Answer) (answered []Question, warnings []error, err error) {
	var errs []error
	edited := map[string]bool{}
	editor := rules.Editor{Paths: paths, Command: "sbx ask deny"}.Together()
	if a.Approve {
		editor.Command = "sbx ask approve"
	}
	for _, q := range questions {
		var err error
		switch list := filepath.Join(q.Dir, q.List); {
		case a.Span != Listed:
			err = storeAnswer(db, q, a)
		case edited[list]: // the new entry settles it
		default:
			var r rules.Result
			r, err = giveListed(editor, db, q, a)
			warnings, edited[list] = append(warnings, r.Warnings...), err == nil
		}
		if errs = append(errs, err); err == nil {
			answered = append(answered, q)
		}
	}
	return answered, warnings, errors.Join(errs...)
}

// storeAnswer stores the answer, if q still waits.
func storeAnswer(db *audit.DB, q Question, a Answer) error {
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

// giveListed stores the answer as the last step of the edit, so that a broken list leaves
// the question waiting, and a late answer leaves the list alone.
func giveListed(editor rules.Editor, db *audit.DB, q Question, a Answer) (r rules.Result, err error) {
	switch paths := editor.Paths; {
	case q.List == "":
		return r, hint.With(fmt.Errorf("run %s has only presets in force, and so %w", q.Run, ErrNoList), "answer with --run")
	case q.Dir != paths.Lists():
		return r, hint.With(fmt.Errorf("run %s has its lists in %s, not in %s", q.Run, q.Dir, paths.Lists()),
			"answer with --run, or with the run's HOME, SBX_HOME and XDG_CONFIG_HOME")
	}
	stored := false
	r, err = editor.Edit(q.List, fmt.Sprintf("run %s asked for %s", q.Run, q.Target), func(file *listfile.Editor) error {
		_, err := file.Extend(a.entries(db, q)...)
		if err == nil {
			err = storeAnswer(db, q, a)
		}
		stored = err == nil
		return err
	})
	if err != nil && stored {
		return r, fmt.Errorf("the answer holds only for the requests that were waiting: %w", err)
	}
	return r, err
}

// entries returns those that a Listed answer to q makes. An approval lifts no limits:
// not those of an expired entry, nor those on the other web port.
func (a Answer) entries(db *audit.DB, q Question) (entries []allowlists.Rule) {
	source := allowlists.Source{Dir: q.Dir, Lists: []string{q.List}}
	if run, err := db.Run(q.Run); err == nil {
		source.Lists = append(source.Lists, run.NamedLists...)
	}
	set, _ := allowlists.Load(source) // the edit reports a broken list
	entry := allowlists.Rule{Pattern: q.Target.Pattern(), Deny: !a.Approve, Expires: rules.Expiry(a.TTL)}
	if lapsed := set.Lapsed(q.Target, time.Now()); lapsed != nil && a.Approve {
		for _, r := range lapsed {
			entry.Pattern, entry.Requests = q.Target.Pattern(), r.Requests
			if r.Pattern.Port() != 0 {
				entry.Pattern = q.Target.Exactly()
			}
			entries = append(entries, entry)
		}
		return entries
	}
	inspected := func(port uint16) bool { return set.Decide(allowlists.Query{Target: q.Target.WithPort(port)}).Inspect }
	if inspected(80) || inspected(443) {
		entry.Pattern = q.Target.Exactly()
	}
	return []allowlists.Rule{entry}
}

// StopsAgent is rules.StopsAgent for the entries of a to questions.
func (a Answer) StopsAgent(questions []Question) string {
	var denies []allowlists.Rule
	for _, q := range questions {
		if !a.Approve && a.Span == Listed {
			denies = append(denies, allowlists.Rule{Pattern: q.Target.Pattern(), Deny: true})
		}
	}
	return rules.StopsAgent(denies...)
}
