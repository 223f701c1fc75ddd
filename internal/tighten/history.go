package tighten

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
)

// Usage is the evidence for a line.
type Usage struct {
	Requests int       `json:"requests"`
	Last     time.Time `json:"last,omitzero"`
}

func (u *Usage) add(other Usage) {
	u.Requests += other.Requests
	if other.Last.After(u.Last) {
		u.Last = other.Last
	}
}

// A History sums up what passed while one list was in force. Its size depends
// on the number of targets, and not on the number of requests.
type History struct {
	list  string
	since time.Time
	began time.Time            // the start of the first run ever with the list
	runs  map[audit.RunID]bool // those in the window

	passes    map[allowlists.Target]*passes
	occasions map[runDay]occasion
	// When each entry, by its text, was first seen at work.
	witnessed map[string]time.Time
}

// An occasion numbers one day of one run, from 1.
type occasion int32

const manyOccasions occasion = -1

type runDay struct {
	run audit.RunID
	day int64
}

// passes sums up the requests for one target.
type passes struct {
	Usage
	occasion occasion
	limits   map[allowlists.Requests]bool // of the deciding rules; true if one decided a request, and not only tunnels
	guarded  map[netip.Addr]Usage         // those that got past the address guard
}

// NewHistory starts the history of a list from the time since. ever holds all
// runs, and active those that were active since then.
func NewHistory(list string, since time.Time, ever, active []audit.Summary) *History {
	h := &History{
		list: list, since: since, runs: map[audit.RunID]bool{},
		passes: map[allowlists.Target]*passes{}, occasions: map[runDay]occasion{}, witnessed: map[string]time.Time{},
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

// Add takes note of u, if it passed with the list in force.
func (h *History) Add(u audit.Use) {
	// The list may have come into force during the run, through a new include.
	inForce := h.runs[u.Run] || u.Origin.List == h.list
	if !inForce || u.Verdict == allowlists.Denied || u.Target == (allowlists.Target{}) {
		return
	}
	day := runDay{u.Run, u.Day.Unix()}
	when := h.occasions[day]
	if u.Shared {
		when = manyOccasions
	} else if when == 0 {
		when = occasion(len(h.occasions) + 1)
		h.occasions[day] = when
	}
	p := h.passes[u.Target]
	if p == nil {
		p = &passes{occasion: when, limits: map[allowlists.Requests]bool{}}
		h.passes[u.Target] = p
	} else if p.occasion != when {
		p.occasion = manyOccasions
	}
	p.add(Usage{u.Count, u.Last})
	p.limits[u.Requests] = p.limits[u.Requests] || u.Count > u.Opaque
	if u.Guarded.IsValid() {
		if p.guarded == nil {
			p.guarded = map[netip.Addr]Usage{}
		}
		sum := p.guarded[u.Guarded]
		sum.add(Usage{u.Count, u.Last})
		p.guarded[u.Guarded] = sum
	}
	if u.Origin.List == h.list {
		scope := strings.TrimSpace(u.Rule + " " + u.Requests.String())
		h.witnessed[scope] = earlier(h.witnessed[scope], u.First)
	} else if u.Origin.File == "" && u.Rule != "" { // a preset
		h.witnessed[u.Origin.List] = earlier(h.witnessed[u.Origin.List], u.First)
	}
}

// earlier takes a zero a for no time at all.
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
