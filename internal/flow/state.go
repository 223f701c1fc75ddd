package flow

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
	"sbx/internal/statefile"
)

const (
	formatVersion = 1
	stateFile     = "flow.json"
)

// state is all that a resume needs. It is one file, so that it changes atomically.
// The tags in this file are the stored format, and must not change.
type state struct {
	Version int `json:"Version"`
	Record

	Spec         spec.Flow `json:"Recipe"` // a copy, so that editing the file changes no flow under way
	Branch       string    `json:"Branch"`
	DataMayLeave bool      `json:"DataMayLeave"`
	Variables    []string  `json:"Variables,omitempty"` // those of neededVariables that were set at the start

	Current          int        `json:"At"`       // the index of the stage; after the last comes the delivery
	Progress         []progress `json:"Progress"` // of each stage
	Returns          int        `json:"Returns"`  // how often a validator has sent the work back
	SnapshotFresh    bool       `json:"Frozen"`   // no stage has changed the work since the snapshot
	ApprovedSnapshot string     `json:"Accepted"` // the digest of the last one that a person approved
	LastNotification string     `json:"Told"`     // so that it is not sent twice
}

// progress is what a stage has finished since the work last came to it.
type progress struct {
	Finished       bool            `json:"Finished"` // only its gate is left
	Output         json.RawMessage `json:"Output,omitempty"`
	Log            handoff.Log     `json:"Log,omitempty"`
	OutOfRevisions bool            `json:"Spent"` // it failed for that reason, so a resume grants one more

	// Only a builder has these.
	Step         int      `json:"Step"`                // the index of the plan's next step
	StepApproved bool     `json:"Cleared"`             // that step's review gate is passed
	Fixes        int      `json:"Mends"`               // how often the builder has tried to fix that step
	Revisions    []string `json:"Revisions,omitempty"` // to be made before that step
	Revising     bool     `json:"Revising"`            // the plan's edits were made in an earlier round
}

func (s *state) workDir() string     { return filepath.Join(s.Dir, "site") } // for the executor; the name is a stored format
func (s *state) snapshotDir() string { return filepath.Join(s.Dir, "snapshot") }

// These return the current stage's spec, record and progress.
func (s *state) stage() spec.Stage         { return s.Spec.Stages[s.Current] }
func (s *state) stageRecord() *StageRecord { return &s.Stages[s.Current] }
func (s *state) progress() *progress       { return &s.Progress[s.Current] }

// position says where the flow is, for a message.
func (s *state) position() string {
	if s.Current == len(s.Stages) {
		return "its delivery"
	}
	return "stage " + s.stage().Name
}

// setState sets the state of the flow and of its current stage.
func (s *state) setState(to State, cause string) {
	s.State, s.Cause = to, cause
	if s.Current < len(s.Stages) {
		s.stageRecord().State = to
	}
}

// newTry begins another try of the current stage, with a directory of its own.
func (s *state) newTry() {
	r := s.stageRecord()
	r.Try++
	r.Dir = filepath.Join(s.Dir, "stages", r.Name, strconv.Itoa(r.Try))
}

// record returns a copy that stays as it is while the flow goes on.
func (s *state) record() Record {
	r := s.Record
	r.Stages, r.overRepo = slices.Clone(r.Stages), s.Spec.Over == spec.Repo
	if r.State != Waiting {
		r.Gate = nil
	}
	return r
}

func (s *state) save() error {
	s.Updated = time.Now()
	return writeIndented(filepath.Join(s.Dir, stateFile), s)
}

// writeIndented writes JSON for people and validators to read.
func writeIndented[T any](path string, value T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // a hand-off must read back as it was shown
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return statefile.Write(path, text.Bytes(), 0o600)
}
