package store

import (
	"fmt"
	"os"

	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/plan/show"
)

// RecordJSON is a plan as the commands and the API list it.
type RecordJSON struct {
	ID          ID          `json:"id"`
	State       State       `json:"state"`
	Root        string      `json:"root"`
	Description string      `json:"description"`
	Digest      string      `json:"digest"`
	Origin      OriginKind  `json:"origin"`
	Run         audit.RunID `json:"run"`
	Operations  int         `json:"operations"`
	Deletions   int         `json:"deletions"`
	Bytes       int64       `json:"bytes"`
	Created     string      `json:"created"`
	Updated     string      `json:"updated"`
	Reason      string      `json:"reason"`
	Pruned      bool        `json:"pruned"`
}

// JSON returns the record's public form.
func (r Record) JSON() RecordJSON {
	return RecordJSON{
		r.ID, r.State, r.Root, r.Description, r.Digest, r.Origin.Kind, r.Origin.Run,
		r.Totals.Operations, r.Totals.Deletions, r.Totals.Bytes,
		audit.Timestamp(r.Created), audit.Timestamp(r.Updated), r.Reason, r.Pruned,
	}
}

// A Verdict says whether a plan could be applied now.
type Verdict struct {
	RecordJSON
	Valid    bool          `json:"valid"`
	Problems plan.Problems `json:"problems"`
}

// Verdict returns the result of the dry run, or an ErrState for a plan that has none.
func (r Review) Verdict() (Verdict, error) {
	if !r.State.Open() {
		return Verdict{}, hint.With(stateError{fmt.Errorf("plan %s cannot be applied: its state is %s", r.ID, r.State)},
			fmt.Sprintf("`sbx plan log %s` shows what became of it", r.ID))
	}
	return Verdict{r.JSON(), len(r.Report.Problems) == 0, append(plan.Problems{}, r.Report.Problems...)}, nil
}

// Shown is all that there is to read about a plan.
type Shown struct {
	Plan     RecordJSON    `json:"plan"`
	Summary  show.Summary  `json:"summary"`
	Problems plan.Problems `json:"problems"`
	LeftOut  []string      `json:"left_out"`

	LeftOutDir string   `json:"left_out_dir"`
	Kept       []string `json:"kept"`
}

// Show compares the plan with the files that it would change. With full, it
// shortens no text.
func (r Review) Show(full bool) (Shown, error) {
	if r.Report.Effects == nil { // there was no dry run
		return r.ShowAlone(full), nil
	}
	root, err := os.OpenRoot(r.Root)
	if err != nil {
		return Shown{}, err
	}
	defer root.Close()
	return r.show(root, full), nil
}

// ShowAlone is Show for a reader who may not see those files: it opens none.
func (r Review) ShowAlone(full bool) Shown { return r.show(nil, full) }

func (r Review) show(root *os.Root, full bool) Shown {
	summary := show.Build(show.Source{Plan: r.Plan, Blobs: r.Blobs, Full: full, Root: root, Report: r.Report})
	return Shown{
		r.JSON(), summary, append(plan.Problems{}, r.Report.Problems...), append([]string{}, r.LeftOut...),
		r.LeftOutDir, append([]string{}, r.Kept...),
	}
}

// EventJSON is an event in the life of a plan, as `sbx plan log` prints it.
type EventJSON struct {
	Time       string              `json:"time"`
	Plan       string              `json:"plan"`
	Event      audit.PlanEventKind `json:"event"`
	Root       string              `json:"root"`
	Run        audit.RunID         `json:"run"`
	Digest     string              `json:"digest"`
	Detail     string              `json:"detail"`
	Operations []OperationJSON     `json:"operations,omitempty"`
}

// OperationJSON is an operation that was applied.
type OperationJSON struct {
	Number int    `json:"number"`
	Op     string `json:"op"`
	Path   string `json:"path"`
	To     string `json:"to,omitempty"`
}

// HistoryJSON returns the public form of what History returns.
func HistoryJSON(events []audit.PlanEvent, applied []audit.PlanOperation) []EventJSON {
	list := make([]EventJSON, len(events))
	for i, e := range events {
		list[i] = EventJSON{audit.Timestamp(e.Time), e.Plan, e.Kind, e.Root, e.Run, e.Digest, e.Detail, nil}
		if e.Kind == audit.PlanApplied {
			for _, o := range applied {
				list[i].Operations = append(list[i].Operations, OperationJSON(o))
			}
		}
	}
	return list
}
