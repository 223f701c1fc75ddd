package rules

import (
	"time"

	"sbx/allowlists"
)

// RuleJSON is a rule as the commands and the API show it.
type RuleJSON struct {
	Action  string    `json:"action"` // "allow" or "deny"
	Pattern string    `json:"pattern"`
	Methods []string  `json:"methods,omitempty"`
	Paths   []string  `json:"paths,omitempty"`
	Origin  string    `json:"origin"`
	List    string    `json:"list"`
	File    string    `json:"file,omitempty"`
	Line    int       `json:"line,omitempty"`
	Private bool      `json:"private,omitempty"`
	Pinned  bool      `json:"pinned,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	Reason  string    `json:"reason,omitempty"`
}

// JSON returns r in its published form, or nil if r is nil.
func JSON(r *allowlists.Rule) *RuleJSON {
	if r == nil {
		return nil
	}
	shown := &RuleJSON{
		Action: Action(*r), Pattern: r.Pattern.String(), Origin: r.Origin.String(), List: r.Origin.List,
		Methods: r.Requests.Methods(), Paths: r.Requests.Paths(),
		Private: r.Private, Pinned: r.Pinned, Expires: r.Expires.UTC(), Reason: r.Reason,
	}
	if r.Origin.File != "" {
		shown.File, shown.Line = r.Origin.File, r.Origin.Line
	}
	return shown
}

// Action returns "allow" or "deny".
func Action(r allowlists.Rule) string {
	if r.Deny {
		return "deny"
	}
	return "allow"
}

// Rule is the reverse of JSON.
func (j RuleJSON) Rule() (r allowlists.Rule, err error) {
	r = allowlists.Rule{
		Deny: j.Action == "deny", Private: j.Private, Pinned: j.Pinned, Expires: j.Expires, Reason: j.Reason,
		Origin: allowlists.Origin{List: j.List, File: j.File, Line: j.Line},
	}
	if r.Pattern, err = allowlists.ParsePattern(j.Pattern); err == nil && len(j.Methods)+len(j.Paths) > 0 {
		r.Requests, err = allowlists.ParseRequests(j.Methods, j.Paths)
	}
	return r, err
}
