package flow

import (
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/audit"
)

// JSON is a flow as the commands and the API give it. It leaves out the stored
// flags, which may hold a key.
type JSON struct {
	ID        ID          `json:"id"`
	Flow      string      `json:"flow"`
	Goal      string      `json:"goal"`
	Target    string      `json:"target"`
	State     State       `json:"state"`
	Stage     string      `json:"stage"`
	Cause     string      `json:"cause"`
	Stages    []stageJSON `json:"stages"`
	Gate      *gateJSON   `json:"gate"`
	Branch    string      `json:"branch"`
	Patch     string      `json:"patch"`
	Plan      string      `json:"plan"`
	Files     []string    `json:"files"`
	Protected []string    `json:"protected"`
	Kept      string      `json:"kept"`
	WhyKept   string      `json:"why_kept"`
	Dir       string      `json:"dir"`
	Created   time.Time   `json:"created"`
	Updated   time.Time   `json:"updated"`
}

type stageJSON struct {
	Name     string        `json:"name"`
	Role     string        `json:"role"`
	State    State         `json:"state"`
	Try      int           `json:"try"`
	Cost     *headless.USD `json:"cost_usd"`
	Duration int64         `json:"duration_ms"`
	Runs     []audit.RunID `json:"runs"`
	Dir      string        `json:"dir"`
	Summary  string        `json:"summary"`
}

type gateJSON struct {
	Stage    string `json:"stage"`
	Digest   string `json:"digest"`
	Text     string `json:"text"`
	Approved bool   `json:"approved"`
}

// JSON returns the flow in its published form.
func (r Record) JSON() JSON {
	d := r.Delivery
	out := JSON{
		ID: r.ID, Flow: r.Flow, Goal: r.Goal, Target: r.Target, State: r.State, Stage: r.Stage, Cause: r.Cause,
		Stages: make([]stageJSON, len(r.Stages)),
		Branch: d.Branch, Patch: d.Patch, Plan: d.Plan, Files: append([]string{}, d.Files...), Protected: append([]string{}, d.Protected...),
		Kept: d.Kept, WhyKept: d.WhyKept, Dir: r.Dir, Created: r.Created, Updated: r.Updated,
	}
	for i, s := range r.Stages {
		out.Stages[i] = stageJSON{
			Name: s.Name, Role: string(s.Role), State: s.State, Try: s.Try, Cost: s.Cost, Duration: s.Duration.Milliseconds(),
			Runs: append([]audit.RunID{}, s.Runs...), Dir: s.Dir, Summary: s.Summary,
		}
	}
	if g := r.Gate; g != nil {
		out.Gate = &gateJSON{Stage: g.Stage, Digest: g.Digest, Text: g.Text, Approved: g.Approved}
	}
	return out
}
