// Package report turns the log into what a person should decide or know, as
// plain data, and carries out their decisions.
//
// Start at [Build], which makes a [Report]. A [Reviewer] allows, denies or hides
// its entries, and package render prints it.
//
// Hosts, paths and notices hold text that an agent chose. Whoever shows them
// must escape them.
package report

import (
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
)

// A Report covers the requests of some runs since some time. No slice in it is nil.
type Report struct {
	Since    time.Time   `json:"since,omitzero"`
	Project  string      `json:"project,omitempty"`
	Run      audit.RunID `json:"run,omitempty"`
	Runs     int         `json:"runs"`
	Requests Requests    `json:"requests"`

	// Attention is what needs a person, apart from hosts. Build leaves it empty, for
	// package runs to fill from Summaries and from the plans and flows.
	Attention []Item          `json:"attention"`
	Summaries []audit.Summary `json:"-"`
	Projects  []string        `json:"-"` // of the runs that were denied something, sorted

	// Each denied host is in one of these. Hosts of one domain are adjacent.
	Denied       []Entry `json:"denied"`        // still to be decided, the most pressing first
	AllowedSince []Entry `json:"allowed_since"` // a rule allows it now
	Settled      []Entry `json:"settled"`       // a deny rule covers it, or no rule would help
	Dismissed    []Entry `json:"dismissed"`     // undecided, and not to be shown

	Refused     []Refusal     `json:"refused"` // for what they asked, and not for their host
	Misdirected []Misdirected `json:"strays"`

	Learned   []Learned         `json:"learned"` // passed in learn mode, and no rule covers them yet
	Expiring  []Grant           `json:"expiring"`
	Uploads   []Upload          `json:"uploads"`
	Protected []ProtectedChange `json:"protected"`

	Spend []Spend `json:"spend"` // the latest day first

	Omitted Omitted  `json:"omitted"`
	Notices []string `json:"notices"` // about rules, plans or flows that could not be read
}

// An Item is something that needs a person.
type Item struct {
	Kind    Kind          `json:"kind"`
	ID      string        `json:"id"` // of the run, plan or flow
	Project string        `json:"project"`
	Time    time.Time     `json:"time"`
	Text    string        `json:"text"` // in sbx's words
	Outcome audit.Outcome `json:"outcome,omitempty"`
	Cause   string        `json:"cause,omitempty"` // may be in an agent's
	Command string        `json:"command"`
}

// A Kind is a sort of Item.
type Kind string

// The kinds.
const (
	Deletion Kind = "deletion"
	BadEnd   Kind = "run"
	Held     Kind = "held"
	Plan     Kind = "plan"
	Gate     Kind = "gate"
)

// Kinds returns the kinds, the most pressing first. What waits for a decision comes
// before the runs that ended badly, of which a night can have more than a page shows.
func Kinds() []Kind { return []Kind{Deletion, Held, Plan, Gate, BadEnd} }

// Requests counts requests by verdict.
type Requests struct {
	Allowed int `json:"allowed"`
	Learned int `json:"learned"`
	Denied  int `json:"denied"`
}

// Omitted counts what a Report has no entry for.
type Omitted struct {
	Hosts    int `json:"hosts"`    // to be decided, but past the Query's Limit
	Requests int `json:"requests"` // denied to hosts that were too many to log by name
}

// An Entry sums up the denied look-ups of one host and the connections to it.
type Entry struct {
	Host    string        `json:"host"`
	Port    uint16        `json:"port"`  // the busiest of those that decided its section; 0 for look-ups alone
	Ports   []uint16      `json:"ports"` // all that were refused, ascending
	Domain  string        `json:"domain"`
	Count   int           `json:"count"`
	First   time.Time     `json:"first"`
	Last    time.Time     `json:"last"`
	Runs    []audit.RunID `json:"runs"` // the latest first
	Notes   []string      `json:"notes"`
	Reasons []string      `json:"agent_reasons,omitempty"` // from `sbx request`, the latest first

	// The rest is set only in Report.Denied.
	New       bool             `json:"new"` // nothing had asked for it before the report's period
	Trend     []DayCount       `json:"trend,omitempty"`
	Command   string           `json:"command,omitempty"` // safe to paste, and for each of Projects; empty if no rule would help
	Preset    string           `json:"preset,omitempty"`
	Telemetry bool             `json:"telemetry,omitempty"`
	Cautions  []advice.Caution `json:"cautions,omitempty"`
	Siblings  int              `json:"omitted_siblings,omitempty"` // hosts of its domain that are past the Limit
	Projects  []Project        `json:"projects,omitempty"`         // that still lack it, the busiest first
	ForAll    string           `json:"command_for_all,omitempty"`  // allows it in the default list, if several of them read that

	host        *deniedHost
	open        []*denialGroup
	withdrawals []rules.Withdrawal
	everywhere  advice.List
}

// Totals sum up similar requests.
type Totals struct {
	Count int           `json:"count"`
	First time.Time     `json:"first"`
	Last  time.Time     `json:"last"`
	Runs  []audit.RunID `json:"runs"` // the latest first
}

func (t *Totals) add(count int, first, last time.Time) {
	if t.First.IsZero() || first.Before(t.First) {
		t.First = first.UTC()
	}
	if last.After(t.Last) {
		t.Last = last.UTC()
	}
	t.Count += count
}

// A Refusal sums up requests that were denied for their method, path or
// credential, or because they could not be read, and that would be again.
// Allowing the whole host is no fix, since that would override its limits.
type Refusal struct {
	Host   string            `json:"host"`
	Port   uint16            `json:"port"`
	Reason allowlists.Reason `json:"reason"`
	Totals
	Method  string `json:"method,omitempty"` // of a sample
	Path    string `json:"path,omitempty"`
	Command string `json:"command,omitempty"` // allows the sample, and no more
	Note    string `json:"note"`
}

// Misdirected counts the requests with a secret's placeholder to a host that it is not for.
type Misdirected struct {
	Secret string `json:"secret"`
	Host   string `json:"host"` // empty for hosts that were too many to log by name
	Port   uint16 `json:"port"`
	Totals
}

// A DayCount is the denials of a host on one day in UTC, in all projects.
type DayCount struct {
	Day   string `json:"day"`
	Count int    `json:"count"`
}

// A Learned host passed without a rule.
type Learned struct {
	Host  string `json:"host"`
	Count int    `json:"count"`
}

// A Grant is an allow rule whose time is nearly over.
type Grant struct {
	Rule    string    `json:"rule"`
	Origin  string    `json:"origin"`
	Expires time.Time `json:"expires"`
	Command string    `json:"command,omitempty"` // renews it, if it is in a list that sbx edits
}

// An Upload is a day on which a host was sent far more than usual.
type Upload struct {
	Host  string        `json:"host"`
	Day   string        `json:"day"`
	Bytes int64         `json:"bytes"`
	Usual int64         `json:"usual"` // the most on any of the days before
	Runs  []audit.RunID `json:"runs"`  // the biggest sender first
}

// A ProtectedChange is a change that a run made to a protected path.
type ProtectedChange struct {
	Run     audit.RunID `json:"run"`
	Project string      `json:"project"`
	Path    string      `json:"path"`
	Change  string      `json:"change"`
	MovedTo string      `json:"moved_to,omitempty"`
}

// A Spend is what the agents cost on one day in UTC.
type Spend struct {
	Day     string   `json:"day"`
	USD     *float64 `json:"cost_usd"` // of the runs whose cost is known; nil if none is
	Runs    int      `json:"runs"`
	Unknown int      `json:"unknown"` // how many of Runs have no known cost
}

// Empty returns the report on a log that does not exist yet.
func Empty(q Query) *Report {
	return &Report{
		Since: q.Since, Project: q.Project, Run: q.Run, Attention: []Item{},
		Denied: []Entry{}, AllowedSince: []Entry{}, Settled: []Entry{}, Dismissed: []Entry{},
		Refused: []Refusal{}, Misdirected: []Misdirected{}, Spend: []Spend{},
		Learned: []Learned{}, Expiring: []Grant{}, Uploads: []Upload{}, Protected: []ProtectedChange{}, Notices: []string{},
	}
}

// Undecided counts the hosts that need a decision, listed or not.
func (r *Report) Undecided() int { return len(r.Denied) + r.Omitted.Hosts }

// Noteworthy reports whether there is something to decide or to see. Telemetry
// counts only while it is new.
func (r *Report) Noteworthy() bool {
	return r.Omitted != Omitted{} ||
		len(r.Attention)+len(r.Refused)+len(r.Misdirected)+len(r.Learned)+len(r.Expiring)+len(r.Uploads)+len(r.Protected)+len(r.Notices) > 0 ||
		slices.ContainsFunc(r.Denied, func(e Entry) bool { return e.New || !e.Telemetry || e.Reasons != nil })
}
