// Package site holds a flow's workspaces, which last over its stages and across
// a resume, and runs each stage in a sandbox with no more than its role needs.
package site

import (
	"errors"
	"time"

	"sbx/internal/audit"
	"sbx/internal/flow/spec"
	"sbx/internal/job"
	"sbx/launcher"
)

const (
	// InputsPath is where a task finds its Inputs.
	InputsPath = launcher.OwnFolder + "/inputs"

	// DiffFile is the part of a snapshot that is for people and validators to read.
	DiffFile = "changes.diff"
)

// ErrOutdated means that a snapshot must be taken again before it can be delivered.
var ErrOutdated = errors.New("the snapshot is outdated")

// Options say what a flow works on.
type Options struct {
	Job    job.Job // the paths, settings, profile and variables of every task
	Dir    string  // the site's own folder in the flow's
	Over   spec.Workspace
	Target string // a repository, or the data room's folder
	Branch string // for the work on a repository

	// DataMayLeave lets the agents of a data room reach a remote API.
	DataMayLeave bool
}

// A Task is a command, and what it may use.
type Task struct {
	Name      string         // for the log
	Workspace spec.Workspace // None is an empty folder
	Writes    bool

	// Command counts as an agent, and gets its key, only if its first word names one.
	Command      []string
	Allow, Lists []string
	Inputs       string // a folder of the host, to show read-only at InputsPath
	Timeout      time.Duration

	Started func(audit.RunID) // optional
}

// A Delivery is what the user has got. It is empty if nothing had changed.
type Delivery struct {
	Branch    string   `json:"branch"`
	Patch     string   `json:"patch"`
	Plan      string   `json:"plan"`      // the ID at the desk, by which Files can be rolled back
	Files     []string `json:"files"`     // full paths
	Protected []string `json:"protected"` // changed paths that run code on the host once checked out
	Kept      string   `json:"kept"`      // where work lies that could not be delivered
	WhyKept   string   `json:"why_kept"`  // which work that is
}
