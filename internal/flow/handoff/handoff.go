// Package handoff defines what the stages of a flow give to each other: the
// documents, their schemas, the checks on them, and the prompt that carries them.
// A scout gives a bundle of findings, a planner a [Plan], and a validator a [Verdict].
package handoff

// Plan is what a planner wants done.
type Plan struct {
	Objective   string   `json:"objective"`
	Steps       []Step   `json:"steps"`
	ReviewGates []string `json:"review_gates,omitempty"` // steps before which a person approves
}

// Step is one edit for the builder, or one command for sbx to run.
type Step struct {
	ID           string   `json:"id"`
	Sandbox      string   `json:"sandbox"`
	Action       Action   `json:"action"`
	Targets      []string `json:"targets,omitempty"`
	Instructions string   `json:"instructions,omitempty"`
	Command      string   `json:"command,omitempty"`
	OnFail       OnFail   `json:"on_fail,omitempty"` // empty means Stop
}

// Action is the kind of a step.
type Action string

// The actions.
const (
	Edit    Action = "edit"
	Command Action = "command"
)

// OnFail says what follows a step that failed.
type OnFail string

// What may follow a failure.
const (
	Stop     OnFail = "stop"
	Continue OnFail = "continue"
	Revise   OnFail = "revise" // back to the builder
)

// Verdict is a validator's judgement.
type Verdict struct {
	Pass      bool     `json:"pass"`
	Warnings  []string `json:"warnings"`
	Revisions []string `json:"revisions"`
	Summary   string   `json:"summary"`
}

// Log lists the commands that sbx ran. No agent writes it.
type Log []Entry

// Entry is one command and how it ended.
type Entry struct {
	Sandbox  string `json:"sandbox,omitempty"`
	Step     string `json:"step"`
	Command  string `json:"command"`
	Exit     int    `json:"exit"`
	Output   string `json:"output"` // only the end of it
	TimedOut bool   `json:"timed_out,omitempty"`
}
