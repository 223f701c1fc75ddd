// Package spec reads the files that describe flows, and gives each stage
// the access of its role. It runs nothing.
//
// Start at [Load]: it parses a file into a document, merges the flows that it
// extends, and checks the result into a [Flow].
package spec

import (
	"encoding/json"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/flow/policy"
)

// A Role says what a stage is for, and limits its access.
type Role string

// The roles.
const (
	Scout     Role = "scout"     // reads the workspace and hands on a bundle
	Planner   Role = "planner"   // turns the bundle into a plan
	Builder   Role = "builder"   // carries the plan out
	Validator Role = "validator" // judges the diff and the log
	Command   Role = "command"   // a shell line, with no agent
)

// A Workspace is what a stage has in its working directory.
type Workspace string

// The workspaces.
const (
	Repo     Workspace = "repo"      // the flow's own checkout
	Lab      Workspace = "lab"       // a scratch directory, with no network and no secrets
	DataRoom Workspace = "data_room" // a directory in which only outputs/ can be written
	None     Workspace = "none"      // an empty directory
)

// A Flow is a checked flow file with every default filled in. Its JSON form
// loses nothing, so a flow that has begun no longer depends on its files.
type Flow struct {
	Name        string       `json:"name"`
	Description string       `json:"description"`
	Over        Workspace    `json:"over"` // Repo or DataRoom
	Rules       policy.Rules `json:"rules"`
	Revisions   int          `json:"revisions"` // how often a validator may send the work back to the builder
	Retries     int          `json:"retries"`   // how often a refused hand-off may be tried again
	Stages      []Stage      `json:"stages"`
	Files       []string     `json:"files,omitempty"` // every file that it was read from, absolute, and its own first
}

// A Stage is one agent's or one command's part in a flow.
type Stage struct {
	Name    string         `json:"name"`
	Role    Role           `json:"role"`
	Prompt  string         `json:"prompt,omitempty"`
	Command string         `json:"command,omitempty"`
	Agent   headless.Agent `json:"agent,omitempty"` // "" for a command
	Model   string         `json:"model,omitempty"`

	Workspace Workspace `json:"workspace"`
	Writes    bool      `json:"writes"`
	Allow     []string  `json:"allow,omitempty"`
	Lists     []string  `json:"lists,omitempty"`
	Tools     []string  `json:"tools"` // nil is all of them, empty is none

	Schema json.RawMessage `json:"schema,omitempty"` // nil for a builder and a command
	Inputs []string        `json:"inputs,omitempty"` // the earlier stages whose hand-offs it gets

	Timeout  time.Duration `json:"timeout_ns"`
	Budget   headless.USD  `json:"budget_usd,omitempty"`
	MaxTurns int           `json:"max_turns,omitempty"`
	Gate     bool          `json:"gate"` // a person approves its result
}

// Sandboxes returns the workspaces in which a plan's steps may run.
func (f *Flow) Sandboxes() []string {
	return []string{string(f.Over), string(Lab)}
}
