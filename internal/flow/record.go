// Package flow takes a goal through the stages of a recipe, with a person at
// the gates. The files under a flow's ID are the whole truth about it, so any
// process can carry it forward. Nothing here prints.
package flow

import (
	"errors"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/audit"
	"sbx/internal/flow/site"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/job"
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

// ErrRunning means that another process drives the flow.
var ErrRunning = errors.New("already running")

// ErrUnknown is the error of an ID that names no flow.
var ErrUnknown = errors.New("there is no flow")

// ErrNoFlow is the error of asking for the last flow before the first.
var ErrNoFlow = hint.With(errors.New("there are no flows"), "start one with `sbx flow run refactor GOAL`")

// An Order asks for a flow.
type Order struct {
	Job          job.Job // the template of every sandbox
	Flow         string  // a name or a file
	Goal         string
	Target       string // the repository or data folder; by default the current one
	Branch       string
	Model        string   // for the stages that name none
	Flags        []string // kept for whoever builds the Job of a resume
	DataMayLeave bool
}

// A Record is what is known of a flow. Its Cause, summaries and gate hold text
// from agents, which is not yet escaped.
type Record struct {
	ID       ID            `json:"ID"`
	Flow     string        `json:"Flow"`
	Goal     string        `json:"Goal"`
	Target   string        `json:"Target"`
	Flags    []string      `json:"Flags"`
	State    State         `json:"State"`
	Stage    string        `json:"Stage"` // where it is, and why it stopped there
	Cause    string        `json:"Cause"` // where it is, and why it stopped there
	Stages   []StageRecord `json:"Stages"`
	Gate     *Gate         `json:"Gate"` // set while Waiting
	Delivery site.Delivery `json:"Delivery"`
	Created  time.Time     `json:"Created"`
	Updated  time.Time     `json:"Updated"`
	Dir      string        `json:"Dir"`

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
}

// A Gate is a question to a person.
type Gate struct {
	Stage    string `json:"Stage"`
	Digest   string `json:"Digest"`   // of Text, and of the snapshot that it describes
	Text     string `json:"Text"`     // exactly what is shown and approved
	Approved bool   `json:"Approved"` // the next resume goes on, if the digest still holds
}

// An Answer is what a person says at a gate.
type Answer int

// The answers.
const (
	Later Answer = iota
	Approved
	Refused
)

// A Watcher follows a flow. Its functions are optional, and are called one at a time.
type Watcher struct {
	Changed func(r Record, doing string)
	Ask     func(Record) (Answer, error) // nil when unattended: a gate notifies, and the flow waits
}
