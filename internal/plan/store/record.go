package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/plan"
)

// An ID is a plan's short name, such as "m4x7qk".
type ID string

// Last stands for the plan that was submitted last, in any project. A user means
// something narrower by it: see Store.Last.
const Last ID = "last"

// A State is how far a plan has come.
type State string

// The states.
const (
	Pending     State = "pending"
	Approved    State = "approved"
	Applying    State = "applying"
	Applied     State = "applied"
	RollingBack State = "rolling-back"
	RolledBack  State = "rolled-back"
	Rejected    State = "rejected"
	Failed      State = "failed"     // nothing was changed, and it may be tried again
	Unreadable  State = "unreadable" // its record is damaged, or from a newer sbx
)

// Open reports whether the plan may yet be applied.
func (s State) Open() bool { return s == Pending || s == Approved || s == Failed }

// Busy reports whether the tree may be between its old and its new state.
func (s State) Busy() bool { return s == Applying || s == RollingBack }

// An OriginKind is a way for a plan to come in.
type OriginKind string

// The kinds of origin.
const (
	Host  OriginKind = "host"
	Stage OriginKind = "stage"
	Inbox OriginKind = "inbox"
	API   OriginKind = "api"
	Undo  OriginKind = "undo" // takes back a run's changes
	Held  OriginKind = "held" // makes the changes to protected paths that a run was not left with
)

// An Origin is where a plan comes from. Unlike the plan, it is trusted.
type Origin struct {
	Kind OriginKind `json:"kind"`
	// Root is the only root of a plan from a sandbox. Other plans may work at or
	// below it, and in the roots of the settings.
	Root      string      `json:"root"`
	Run       audit.RunID `json:"run"`
	Hidden    []string    `json:"hidden"`    // relative to Root
	Protected []string    `json:"protected"` // likewise
	Key       string      `json:"key"`       // if set, a second Submit with it returns the first's record
}

func (o Origin) sandboxed() bool { return o.Kind == Stage || o.Kind == Inbox }

// fromSnapshot reports whether sbx made the plan, of two snapshots. Root is then the project.
func (o Origin) fromSnapshot() bool { return o.Kind == Undo || o.Kind == Held }

// A Record is what is known about a plan.
type Record struct {
	ID          ID          `json:"id"`
	Number      int         `json:"number"` // in the order of submission, whatever the clock said
	State       State       `json:"state"`
	Root        string      `json:"root"`
	Description string      `json:"description"`
	Digest      string      `json:"digest"` // the SHA-256 of its content
	Origin      Origin      `json:"origin"`
	Totals      plan.Totals `json:"totals"`
	Problems    int         `json:"problems"` // how many the dry run found at submission
	Created     time.Time   `json:"created"`  // for a stage, when it began
	Updated     time.Time   `json:"updated"`

	// LeftOut has a printable line for each change of a staged run that the plan lacks.
	LeftOut []string `json:"left_out"`
	// LeftOutDir, if it is set, is the directory that has their files.
	LeftOutDir string `json:"left_out_dir"`

	Approval string    `json:"approval"` // the digest that a person approved
	Granted  time.Time `json:"granted"`  // when [plan.auto] last let it through
	Attempts int       `json:"attempts"` // at applying it
	Reason   string    `json:"reason"`   // why it failed, was rejected or is unreadable
	Pruned   bool      `json:"pruned"`   // its backups and blobs are gone
}

func (r Record) approved() bool { return r.Approval != "" && r.Approval == r.Digest }

// ErrState is the error for a plan whose state does not allow what was asked.
var ErrState = errors.New("the plan's state does not allow that")

type stateError struct{ error }

func (stateError) Is(target error) bool { return target == ErrState }

// expect returns an ErrState unless the plan is in one of the states, which it
// needs in order to be what done says.
func (r Record) expect(done string, states ...State) error {
	if slices.Contains(states, r.State) {
		return nil
	}
	next := "`sbx plan list` shows the state of each plan"
	switch r.State {
	case Applied:
		next = fmt.Sprintf("`sbx plan rollback %s` takes it back", r.ID)
	case RolledBack, Rejected:
		next = "a plan is used once; submit or stage it again"
	case Applying, RollingBack:
		next = "wait for the sbx that is working on it"
	}
	if string(r.State) == done {
		return hint.With(stateError{fmt.Errorf("plan %s is already %s", r.ID, done)}, next)
	}
	return hint.With(stateError{fmt.Errorf("plan %s cannot be %s: its state is %s", r.ID, done, r.State)}, next)
}

func (r Record) expectOpen(done string) error { return r.expect(done, Pending, Approved, Failed) }
