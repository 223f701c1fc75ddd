package tighten

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules"
)

// Usage is the evidence for a line.
type Usage = rules.Use

// A History sums up what passed while one list was in force. Its size depends
// on the number of targets, and not on the number of requests.
type History struct {
	list  string
	since time.Time
	began time.Time            // the start of the first run ever with the list
	runs  map[audit.RunID]bool // those in the window

	targets map[allowlists.Target]*targetUse
	tally   rules.Tally
	periods map[runDay]period
	// When each entry, by its text, first decided a request.
	firstUsed map[string]time.Time
}

// A period is the number of one day of one run, from 1.
type period int32

const manyPeriods period = -1

type runDay struct {
	run audit.RunID
	day int64
}

// A targetUse sums up the requests for one target.
type targetUse struct {
	Usage
	period  period
	limits  map[allowlists.Requests]bool // of the deciding rules; true if one decided a request, and not only tunnels
	guarded map[netip.Addr]bool          // those that got past the address guard
}

// NewHistory starts the history of a list from the time since. ever holds all
// runs, and active those that were active since then.
func NewHistory(list string, since time.Time, ever, active []audit.Summary) *History {
	h := &History{
		list: list, since: since, runs: map[audit.RunID]bool{}, tally: rules.Tally{},
		targets: map[allowlists.Target]*targetUse{}, periods: map[runDay]period{}, firstUsed: map[string]time.Time{},
	}
	// A run without a network says nothing about what work needs.
	counts := func(run audit.Summary) bool {
		return slices.Contains(run.Lists, list) && run.Mode != string(config.Off)
	}
	for _, run := range ever {
		if counts(run) {
			h.began = earlier(h.began, run.Start)
		}
	}
	for _, run := range active {
		if counts(run) {
			h.runs[run.ID], h.began = true, earlier(h.began, run.Start)
		}
	}
	return h
}

// Add counts u, if it passed with the list in force.
func (h *History) Add(u audit.Use) {
	// The list may have come into force during the run, through a new include.
	inForce := h.runs[u.Run] || u.Origin.List == h.list
	if !inForce || !h.tally.Add(u) {
		return
	}
	day := runDay{u.Run, u.Day.Unix()}
	when := h.periods[day]
	if u.Shared {
		when = manyPeriods
	} else if when == 0 {
		when = period(len(h.periods) + 1)
		h.periods[day] = when
	}
	p := h.targets[u.Target]
	if p == nil {
		p = &targetUse{period: when, limits: map[allowlists.Requests]bool{}}
		h.targets[u.Target] = p
	} else if p.period != when {
		p.period = manyPeriods
	}
	p.Add(Usage{Requests: u.Count - u.Wrappers, Last: u.Last})
	p.limits[u.Requests] = p.limits[u.Requests] || u.Count > u.Opaque
	if u.Guarded.IsValid() {
		if p.guarded == nil {
			p.guarded = map[netip.Addr]bool{}
		}
		p.guarded[u.Guarded] = true
	}
	if u.Origin.List == h.list {
		scope := strings.TrimSpace(u.Rule + " " + u.Requests.String())
		h.firstUsed[scope] = earlier(h.firstUsed[scope], u.First)
	} else if u.Origin.File == "" && u.Rule != "" { // a preset
		h.firstUsed[u.Origin.List] = earlier(h.firstUsed[u.Origin.List], u.First)
	}
}

// earlier returns the earlier time, or b if a is zero.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

// ReadHistory reads the history of a list from the log.
func ReadHistory(db *audit.DB, list string, since time.Time) (*History, error) {
	ever, err := db.Runs()
	if err != nil {
		return nil, err
	}
	scope := audit.Scope{Since: since, MergeRuns: true}
	active, err := db.RunsIn(scope)
	if err != nil {
		return nil, err
	}
	h := NewHistory(list, since, ever, active)
	return h, db.Uses(scope, h.Add)
}
