package tighten

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// A Cause is a short, stable word for why an entry goes, stays or is held back.
type Cause string

// Why an entry is dropped or replaced.
const (
	Expired   Cause = "expired"
	Shadowed  Cause = "shadowed"  // other entries do all that it does
	Unused    Cause = "unused"    // nothing that passed matches it
	Redundant Cause = "redundant" // other entries allow all that passed
	Narrowed  Cause = "narrowed"
)

// Why an entry stays, although its use does not justify it.
const (
	Pinned   Cause = "pinned"
	SignIn   Cause = "sign-in"
	Included Cause = "included" // it is another list, to be tightened by itself
	TooNew   Cause = "too-new"
	Changing Cause = "changing" // its names or ports keep changing

	unjudged Cause = "unjudged" // see Proposal.ShortHistory
)

// Options are what Tighten needs beside the list and its history.
type Options struct {
	Now           time.Time
	MinHistory    time.Duration   // 0 trusts what there is
	RecentEntries map[string]bool // the entries that are younger than MinHistory
}

// A Proposal is a narrower list, as changes to the present one.
type Proposal struct {
	List  string    `json:"list"`
	Since time.Time `json:"since"`
	Runs  int       `json:"runs"`
	// ShortHistory says why no entry was judged by its use, if none was.
	ShortHistory string   `json:"short_history,omitempty"`
	Changes      []Change `json:"changes"`
	Kept         []Note   `json:"kept"`
	Replay       Replay   `json:"replay"`

	list    List
	history *History
	made    time.Time
}

// A Note is a verdict on one entry.
type Note struct {
	Entry string `json:"entry"`          // a rule's scope, "@" and a preset, or a list
	Line  int    `json:"line,omitempty"` // 0 for an include
	Deny  bool   `json:"deny,omitempty"`
	Cause Cause  `json:"cause"`
	Why   string `json:"why"`
}

// A Change takes one entry out, and may put narrower ones in its place.
type Change struct {
	Note
	Into []Line `json:"into"`

	old *allowlists.Rule // nil for a preset
}

// A Line is a new entry with its evidence.
type Line struct {
	Entry   string    `json:"entry"`
	Deny    bool      `json:"deny,omitempty"`
	Private bool      `json:"private,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	Why     string    `json:"why"`
	Usage

	rule allowlists.Rule // zero for a preset
}

func newLine(r allowlists.Rule, why string, usage Usage) Line {
	return Line{r.Scope(), r.Deny, r.Private, r.Expires, why, usage, r}
}

// Tighten proposes the narrowest list that still does for h what l does today.
// It fails rather than return a proposal that allows more, or breaks a request.
func Tighten(l List, h *History, o Options) (*Proposal, error) {
	p := &Proposal{
		List: l.Name, Since: h.since, Runs: len(h.runs), ShortHistory: h.tooShort(o),
		Changes: []Change{}, Kept: []Note{}, list: l, history: h, made: o.Now,
	}
	before := l.rules()
	d := newDraft(l, h.needs(before, o.Now), func(entry string) Cause {
		switch {
		case p.ShortHistory != "":
			return unjudged
		case o.MinHistory > 0 && o.RecentEntries[entry]:
			return TooNew
		}
		return ""
	}, o.Now)
	x := d.converge()
	for _, e := range d.entries {
		if e.changed {
			p.Changes = append(p.Changes, e.change(x, h.since, o.Now))
		}
		if why, cause := e.whyKept(o); why != "" {
			p.Kept = append(p.Kept, e.note(cause, why))
		}
	}
	p.addEvidence()
	slices.SortStableFunc(p.Changes, func(a, b Change) int { return cmp.Compare(a.Line, b.Line) })
	var err error
	if p.Replay, err = check(before, p.rulesAfter(), h, d.needs, o.Now); err != nil {
		return nil, fmt.Errorf("the proposal for %s.toml fails its own check, which is a fault in sbx: %w", l.Name, err)
	}
	return p, nil
}

// addEvidence gives each new allow rule the use that it will show once it is in the list.
func (p *Proposal) addEvidence() {
	var lines []*Line
	var added []allowlists.Rule
	for _, c := range p.Changes {
		for i, line := range c.Into {
			if !line.Deny {
				lines, added = append(lines, &c.Into[i]), append(added, line.rule)
			}
		}
	}
	for i, use := range p.history.tally.Of(added) {
		if lines[i].Usage, lines[i].Why = use, describe(use, p.made); use.Requests == 0 {
			lines[i].Why = "requests that passed by a wider rule may need it"
			if isSignIn(added[i].Pattern) {
				lines[i].Why = "an agent signs in there"
			}
		}
	}
}

func (h *History) tooShort(o Options) string {
	switch age := o.Now.Sub(h.began); {
	case len(h.runs) == 0:
		return "no run had this list in force in the window"
	case o.MinHistory > 0 && age < o.MinHistory:
		return fmt.Sprintf("runs with this list began %s ago, and --min-history is %s", units.Duration(age), units.Duration(o.MinHistory))
	}
	return ""
}

func (e *entry) note(cause Cause, why string) Note {
	n := Note{Entry: e.text, Cause: cause, Why: why}
	if e.rule != nil {
		n.Line, n.Deny = e.rule.Origin.Line, e.rule.Deny
	}
	return n
}

func (e *entry) change(x index, since, now time.Time) Change {
	c := Change{Note: e.note(e.whyChanged(x, since, now)), Into: []Line{}, old: e.rule}
	for _, g := range e.grants {
		c.Into = append(c.Into, newLine(g.Rule, "", Usage{}))
	}
	if e.include != nil {
		for _, r := range e.include.Rules {
			if r.Deny && !r.Expired(now) {
				c.Into = append(c.Into, newLine(r, "a deny rule of "+e.text, Usage{}))
			}
		}
	}
	return c
}

func (e *entry) whyChanged(x index, since, now time.Time) (Cause, string) {
	if e.rule != nil && e.rule.Expired(now) {
		return Expired, fmt.Sprintf("expired %s ago", units.Duration(now.Sub(e.rule.Expires)))
	}
	if len(e.grants) > 0 {
		return Narrowed, "broader than its use"
	}
	if e.rule != nil {
		if g := x.shadowing(e.rule, nil); g != nil {
			return Shadowed, "shadowed by " + g.String()
		}
	} else if x.shadowsAll(e.include.Rules, now) {
		return Shadowed, "other entries cover all its hosts"
	}
	if e.replacedBy != nil {
		return Redundant, "other entries allow all that it was used for, such as " + e.replacedBy.entry.text
	}
	return Unused, "not used in " + units.Duration(now.Sub(since))
}

func (x index) shadowsAll(rules []allowlists.Rule, now time.Time) bool {
	return !slices.ContainsFunc(liveGrants(rules, nil, now), func(g *grant) bool { return x.shadowing(&g.Rule, nil) == nil })
}

// whyKept returns "" for an entry that its use justifies.
func (e *entry) whyKept(o Options) (string, Cause) {
	switch e.hold {
	case "":
		return e.whyBroad, Changing
	case Pinned:
		return "pinned", Pinned
	case Included:
		return fmt.Sprintf("another list; see `sbx tighten --list %s`", printable.Word(e.text)), Included
	case TooNew:
		if _, excess := e.narrowed(); excess {
			return "too new to judge: it came in the last " + units.Duration(o.MinHistory), TooNew
		}
	case SignIn:
		if !slices.ContainsFunc(e.grants[0].needs, func(n *need) bool { return n.used }) {
			return "an agent signs in there", SignIn
		}
	}
	return "", ""
}

func (g *grant) String() string { return fmt.Sprintf("%s (%s)", g.Scope(), g.Origin) }

func describe(u Usage, now time.Time) string {
	return fmt.Sprintf("%s, last %s ago", units.Count(u.Requests, "request"), units.Duration(max(time.Second, now.Sub(u.Last))))
}
