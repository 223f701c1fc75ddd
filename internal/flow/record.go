package flow

import (
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/flow/executor"
	"sbx/internal/flow/spec"
)

// An ID names a flow.
type ID string

// Last stands for the flow that was started last, in any project. See also InProject.
const Last ID = "last"

// A State is how far a flow or a stage has come.
type State string

// The states.
const (
	Pending     State = "pending" // of a stage only
	Running     State = "running"
	Waiting     State = "waiting"     // at a gate
	Interrupted State = "interrupted" // by a kill, a signal, a usage limit, an outage or an expired login
	Failed      State = "failed"
	Rejected    State = "rejected"
	Done        State = "done"
)

// A Record is what is known of a flow. Its Cause, summaries and gate hold text
// from agents, which is not yet escaped.
//
// The tags in this file are the stored format. [Record.JSON] is the published one.
type Record struct {
	ID       ID                `json:"ID"`
	Flow     string            `json:"Flow"` // the name of its spec
	Goal     string            `json:"Goal"`
	Target   string            `json:"Target"` // the repository or data directory
	Flags    config.Flags      `json:"Flags"`
	State    State             `json:"State"`
	Stage    string            `json:"Stage"` // where it is
	Cause    string            `json:"Cause"` // why it stopped there
	Stages   []StageRecord     `json:"Stages"`
	Gate     *Gate             `json:"Gate"` // set while Waiting
	Delivery executor.Delivery `json:"Delivery"`
	Created  time.Time         `json:"Created"`
	Updated  time.Time         `json:"Updated"`
	Dir      string            `json:"Dir"`

	overRepo bool
}

// A StageRecord sums up all tries of a stage.
type StageRecord struct {
	Name     string        `json:"Name"`
	Role     spec.Role     `json:"Role"`
	State    State         `json:"State"`
	Try      int           `json:"Try"` // from 1; a retry, a revision or a resume begins another
	Dir      string        `json:"Dir"` // the files of the latest try
	Runs     []audit.RunID `json:"Runs"`
	Cost     *headless.USD `json:"Cost"` // nil if unknown
	Duration time.Duration `json:"Duration"`
	Summary  string        `json:"Summary"`

	BudgetFrom headless.USD `json:"BudgetFrom,omitempty"` // the Cost at which its budget last ran out
}

// A Gate is a question to a person.
type Gate struct {
	Stage    string `json:"Stage"`
	Digest   string `json:"Digest"`   // of Text, and of the snapshot that it describes
	Text     string `json:"Text"`     // exactly what is shown and approved
	Approved bool   `json:"Approved"` // the next resume goes on, if the digest still holds
}

// AwaitsAnswer reports whether the flow waits at a gate that nobody has approved.
func (r Record) AwaitsAnswer() bool { return r.State == Waiting && !r.IsApproved() }

// IsApproved reports whether the flow waits at an approved gate, for a resume.
func (r Record) IsApproved() bool { return r.State == Waiting && r.Gate != nil && r.Gate.Approved }

// IsStuck reports whether the flow has failed or was interrupted. A resume tries again.
func (r Record) IsStuck() bool { return r.State == Failed || r.State == Interrupted }

// TotalCost adds up the costs that are known, and is nil if none is.
func (r Record) TotalCost() (total *headless.USD) {
	for _, s := range r.Stages {
		total = headless.AddCost(total, s.Cost)
	}
	return total
}
