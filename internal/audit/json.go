package audit

import (
	"time"

	"sbx/allowlists"
)

// RunJSON is a run as the commands and the API give it.
type RunJSON struct {
	ID         RunID                 `json:"id"`
	Name       string                `json:"name"`
	Start      string                `json:"start"`
	Command    []string              `json:"command"`
	Project    string                `json:"project"`
	Profile    string                `json:"profile"`
	Mode       string                `json:"mode"`
	Lists      []string              `json:"lists"`
	State      State                 `json:"state"`
	DurationMS int64                 `json:"duration_ms"`
	Exit       *int                  `json:"exit"`
	Allowed    int                   `json:"allowed"`
	Denied     int                   `json:"denied"`
	Touched    []protectedChangeJSON `json:"touched"`

	Outcome    Outcome    `json:"outcome"`
	Cause      string     `json:"cause"`
	WaitsUntil *string    `json:"waits_until"`
	Role       Role       `json:"role"`
	Parent     string     `json:"parent"`
	Place      string     `json:"place"`
	Agent      string     `json:"agent"`
	Turns      int        `json:"turns"`
	Tokens     tokensJSON `json:"tokens"`
	Cost       *float64   `json:"cost_usd"`
	Changes    *Changes   `json:"changes"`
}

type tokensJSON struct {
	Input  int64 `json:"input"`
	Output int64 `json:"output"`
	Cache  int64 `json:"cache"`
}

type protectedChangeJSON struct {
	Path    string `json:"path"`
	Change  string `json:"change"`
	MovedTo string `json:"moved_to"`
}

// JSON returns the run in its published form.
func (s Summary) JSON() RunJSON {
	j := RunJSON{
		ID: s.ID, Name: s.Name, Start: Timestamp(s.Start), Command: s.Command, Project: s.Project,
		Profile: s.Profile, Mode: s.Mode, Lists: s.Lists, State: s.State, DurationMS: s.Duration.Milliseconds(),
		Allowed: s.Allowed, Denied: s.Denied, Touched: []protectedChangeJSON{},
		Outcome: s.Outcome, Cause: s.Cause, Role: s.Role, Parent: s.Parent, Place: s.Place, Agent: s.Agent, Changes: s.Changes,
		Turns: s.Usage.Turns, Tokens: tokensJSON{s.Usage.InputTokens, s.Usage.OutputTokens, s.Usage.CacheTokens}, Cost: s.Usage.Cost,
	}
	if !s.Waits.Until.IsZero() {
		j.WaitsUntil = new(Timestamp(s.Waits.Until))
	}
	if s.State == Finished {
		j.Exit = &s.Exit
	}
	for _, change := range s.ProtectedChanges {
		j.Touched = append(j.Touched, protectedChangeJSON(change))
	}
	return j
}

// EntryJSON is a contract: fields may be added, and none is ever left out.
type EntryJSON struct {
	Time        string             `json:"time"`
	Run         RunID              `json:"run"`
	Kind        Kind               `json:"kind"`
	Host        string             `json:"host"`
	Port        uint16             `json:"port"`
	Verdict     allowlists.Verdict `json:"verdict"`
	Reason      allowlists.Reason  `json:"reason"`
	Rule        string             `json:"rule"`
	Origin      string             `json:"origin"`
	Address     string             `json:"address"`
	Method      string             `json:"method"`
	Path        string             `json:"path"`
	Status      int                `json:"status"`
	BytesUp     int64              `json:"bytes_up"`
	BytesDown   int64              `json:"bytes_down"`
	DurationMS  int64              `json:"duration_ms"`
	Error       string             `json:"error"`
	Count       int                `json:"count"`
	Open        bool               `json:"open"`
	Misdirected string             `json:"stray"`
	RuleMethods []string           `json:"rule_methods"`
	RulePaths   []string           `json:"rule_paths"`
}

// JSON returns the entry in its published form.
func (e Entry) JSON() EntryJSON {
	return EntryJSON{
		Time: Timestamp(e.Time), Run: e.Run, Kind: e.Kind, Host: e.Host, Port: e.Port,
		Verdict: e.Verdict, Reason: e.Reason, Rule: e.Rule, Origin: e.Origin.String(),
		Address: e.Address, Method: e.Method, Path: e.Path, Status: e.Status,
		BytesUp: e.BytesUp, BytesDown: e.BytesDown, DurationMS: e.Duration.Milliseconds(),
		Error: e.Error, Count: e.Count, Open: e.Open, Misdirected: e.Misdirected,
		RuleMethods: append([]string{}, e.Requests.Methods()...), RulePaths: append([]string{}, e.Requests.Paths()...),
	}
}

// Timestamp is RFC 3339 in UTC and of fixed width, so that it sorts as text.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
