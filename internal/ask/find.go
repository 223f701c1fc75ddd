package ask

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/rules/advice"
	"sbx/internal/text/printable"
)

const seeList = "`sbx ask list` shows what is waiting"

// The errors for a question that was never asked, and for one that is over.
var (
	ErrUnknown = errors.New("there is no question")
	ErrTooLate = errors.New("too late")
)

// A Selector picks questions: by ID, or else by host, and by port unless it is 0.
type Selector struct {
	id     int64
	target allowlists.Target
}

// ParseSelector reads an ID, HOST or HOST:PORT. No host name is a number.
func ParseSelector(text string) (Selector, error) {
	if id, err := strconv.ParseInt(text, 10, 64); err == nil && id > 0 {
		return Selector{id: id}, nil
	}
	target, err := allowlists.ParseTarget(text, 0)
	if err != nil {
		target, err = allowlists.ParseTarget(text, 1)
		target = target.WithPort(0)
	}
	return Selector{target: target}, hint.With(err, "name a question by its ID, HOST or HOST:PORT; "+seeList)
}

// Find returns the waiting questions that s picks, of any run. They all need the
// same rule, so that approving a host's web ports does not approve its others.
func Find(db *audit.DB, s Selector) ([]Question, error) {
	found, err := s.all(db)
	if err != nil {
		return nil, err
	}
	latest := found[len(found)-1]
	waiting := slices.DeleteFunc(found, func(q Question) bool { return q.State != audit.Waiting })
	if len(waiting) == 0 {
		return nil, tooLate(latest)
	}
	var ports []string
	for _, q := range waiting {
		ports = append(ports, q.Target.String())
	}
	if slices.ContainsFunc(waiting, func(q Question) bool { return q.Target.Pattern() != waiting[0].Target.Pattern() }) {
		slices.Sort(ports)
		return nil, hint.With(fmt.Errorf("there are questions about %s", strings.Join(slices.Compact(ports), " and ")),
			"name one with its port or its ID")
	}
	return waiting, nil
}

// all returns at least one question, or an error.
func (s Selector) all(db *audit.DB) ([]Question, error) {
	if s.id != 0 {
		q, err := db.Question(s.id)
		if errors.Is(err, audit.ErrNoQuestion) {
			err = hint.With(fmt.Errorf("%w %d", ErrUnknown, s.id), seeList)
		}
		return []Question{q}, err
	}
	found, err := db.QuestionsAbout(s.target.Host())
	found = slices.DeleteFunc(found, func(q Question) bool { return s.target.Port() != 0 && q.Target != s.target })
	if err == nil && len(found) == 0 {
		err = hint.With(fmt.Errorf("%w about %s", ErrUnknown, s.target), seeList)
	}
	return found, err
}

// tooLate is the error for an answer to a question that is over.
func tooLate(q Question) error {
	var ending string
	switch q.State {
	case audit.ApprovedOnce, audit.ApprovedForRun:
		ending = "was approved already"
	case audit.RefusedOnce, audit.RefusedForRun:
		ending = "was denied already"
	case audit.Settled:
		ending = "was settled by a rule, or by another answer"
	case audit.TimedOut:
		ending = "has timed out"
	default:
		ending = "was withdrawn, since its client or its run ended"
	}
	rule := advice.NamedList(q.List, false).With(q.Target.Pattern().String())
	return hint.With(fmt.Errorf("%w: question %d, about %s, %s; nothing was changed", ErrTooLate, q.ID, q.Target, ending),
		fmt.Sprintf("for later requests, use `sbx allow add %s` or `sbx deny add %[1]s`", printable.Command(rule)))
}
