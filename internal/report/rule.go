package report

import (
	"time"

	"sbx/allowlists"
)

// A Rule is a rule as the commands and the API show it.
type Rule struct {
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

// NewRule describes r, or returns nil if r is nil.
func NewRule(r *allowlists.Rule) *Rule {
	if r == nil {
		return nil
	}
	shown := &Rule{
		Action: "allow", Pattern: r.Pattern.String(), Origin: r.Origin.String(), List: r.Origin.List,
		Methods: r.Requests.Methods(), Paths: r.Requests.Paths(),
		Private: r.Private, Pinned: r.Pinned, Expires: r.Expires.UTC(), Reason: r.Reason,
	}
	if r.Deny {
		shown.Action = "deny"
	}
	if r.Origin.File != "" {
		shown.File, shown.Line = r.Origin.File, r.Origin.Line
	}
	return shown
}
