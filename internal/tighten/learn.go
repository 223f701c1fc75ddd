package tighten

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
	"sbx/internal/rules/listfile"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// Why a host is held back. The kinds of [advice.Caution] are causes too.
const (
	Denied      Cause = "denied"
	Limited     Cause = "limited" // an entry with methods or paths has expired
	Telemetry   Cause = "telemetry"
	Unconnected Cause = "unconnected" // it was only looked up, or every attempt failed
)

// Additions are the entries that a list lacks for some runs.
type Additions struct {
	List string        `json:"list"`
	Runs []audit.RunID `json:"runs"`
	Add  []Line        `json:"add"`
	Held []Held        `json:"held"`

	list  List
	named advice.List // for the commands
}

// Held is a host that was learned, but that a person should decide on.
type Held struct {
	Entry   string `json:"entry"`
	Cause   Cause  `json:"cause"`
	Why     string `json:"why"`
	Command string `json:"command,omitempty"` // allows it all the same; for Denied, Why says how
	Usage
}

// A candidate is one exact entry, with all the targets that call for it.
type candidate struct {
	learnedTarget
	pattern allowlists.Pattern
	target  allowlists.Target // one of them
	lapsed  *allowlists.Rule
}

// Learn proposes the fewest entries with which l covers learned. constraints
// are rules from elsewhere: deny rules, and limits that no entry may override.
func Learn(l List, learned *Learned, constraints []allowlists.Rule, now time.Time) *Additions {
	a := &Additions{List: l.Name, Runs: []audit.RunID{}, Add: []Line{}, Held: []Held{}, list: l, named: advice.NamedList(l.Name, learned.bound)}
	for _, run := range learned.Runs {
		a.Runs = append(a.Runs, run.ID)
	}
	set := allowlists.NewSet(append(l.rules(), constraints...))
	limits, known := advice.LimitsOf(set.Rules(), time.Time{}), advice.KnownIn(set)
	var wanted, suspect, unconnected []candidate
	for _, c := range learned.candidates(set, limits, now) {
		switch cause, why := c.whyHeld(set, known, now); cause {
		case "":
			wanted = append(wanted, c)
		case Unconnected:
			unconnected = append(unconnected, c)
		default:
			if a.hold(c, cause, why); cause != Denied {
				suspect = append(suspect, c)
			}
		}
	}
	lines, covered := generalise(wanted, suspect, limits, now)
	a.Add = append(a.Add, lines...)
	added := allowlists.NewSet(covered)
	for _, c := range unconnected {
		if !allows(added, c.target, now) {
			cause, why := c.whyHeld(set, known, now)
			a.hold(c, cause, why)
		}
	}
	return a
}

// candidates returns what set does not allow, sorted.
func (l *Learned) candidates(set *allowlists.Set, limits advice.Limits, now time.Time) []candidate {
	dialled := map[string]bool{}
	for t := range l.targets {
		dialled[t.Host()] = dialled[t.Host()] || t.Port() != 0
	}
	merged := map[allowlists.Pattern]candidate{}
	for t, sum := range l.targets {
		d := set.Decide(allowlists.Query{Target: t, Time: now})
		if d.Allowed() || t.Port() == 0 && dialled[t.Host()] {
			continue
		}
		p := t.Pattern()
		if d.Reason == allowlists.ReasonDenied && d.Rule.Pattern.Port() != 0 { // the other web port may be fine
			p = t.Exactly()
		}
		lapsed := set.Lapsed(t, now)
		if t.Port() != 0 && limits.OverriddenBy(p) != nil && (lapsed == nil || lapsed[0].Pattern.Port() != 0) { // on the other web port
			p = t.Exactly()
		}
		c := merged[p]
		c.Add(sum.Usage)
		c.pattern, c.connected = p, c.connected || sum.connected
		if t.Port() >= c.target.Port() {
			c.target = t
		}
		if lapsed != nil {
			c.lapsed = &lapsed[0]
		}
		merged[p] = c
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.target.Host(), b.target.Host()), cmp.Compare(a.target.Port(), b.target.Port()))
	})
}

// whyHeld says why c should not be added unasked, or returns "".
func (c candidate) whyHeld(set *allowlists.Set, known *advice.Known, now time.Time) (Cause, string) {
	if d := set.Decide(allowlists.Query{Target: c.target, Time: now}); d.Reason == allowlists.ReasonDenied {
		return Denied, advice.Overruling(d.Rule)
	}
	if c.lapsed != nil {
		return Limited, fmt.Sprintf("%q has expired, and an entry for the host would lift its limits", c.lapsed.Scope())
	}
	if cautions := known.Cautions(c.target); len(cautions) > 0 {
		reasons := make([]string, len(cautions))
		for i, caution := range cautions {
			reasons[i] = caution.Reason
		}
		return Cause(cautions[0].Kind), strings.Join(reasons, "; ")
	}
	switch {
	case advice.Telemetry(c.target.Host()):
		return Telemetry, "known telemetry, safe to leave denied"
	case c.target.Port() == 0:
		return Unconnected, "looked up, but never connected to"
	case !c.connected:
		return Unconnected, "it never resolved, or never answered"
	}
	return "", ""
}

func (a *Additions) hold(c candidate, cause Cause, why string) {
	held := Held{Entry: c.pattern.String(), Cause: cause, Why: why, Usage: c.Usage}
	if args := []string{"sbx", "allow", "add", held.Entry}; cause != Denied {
		if c.lapsed != nil {
			args = append(args, advice.Flags(c.lapsed.Requests)...)
		}
		held.Command = printable.Command(a.named.With(args...))
	}
	a.Held = append(a.Held, held)
}

// DescribeRuns counts the runs, and names the latest of them.
func (a *Additions) DescribeRuns() string {
	const shown = 8
	var ids []string
	if len(a.Runs) > shown {
		ids = append(ids, "…")
	}
	for _, id := range a.Runs[max(0, len(a.Runs)-shown):] {
		ids = append(ids, string(id))
	}
	return fmt.Sprintf("%s (%s)", units.Count(len(a.Runs), "run"), strings.Join(ids, ", "))
}

// Apply adds the entries to the list. One that somebody has written there
// meanwhile stays as they wrote it, with its expiry.
func (a *Additions) Apply(editor rules.Editor) (rules.Result, error) {
	return editor.Edit(a.List, "learned from "+a.DescribeRuns(), func(e *listfile.Editor) error { return a.applyTo(e, time.Now()) })
}

func (a *Additions) applyTo(e *listfile.Editor, now time.Time) error {
	current, err := a.list.reread(e)
	if err != nil {
		return err
	}
	x := newIndex(liveGrants(current.rules(), nil, now))
	var missing []allowlists.Rule
	added := map[allowlists.Pattern]bool{}
	for _, line := range a.Add {
		if preset, ok := strings.CutPrefix(line.Entry, "@"); ok {
			if _, err := e.Include(preset); err != nil {
				return err
			}
		} else if x.best(line.rule.Pattern, false, everyRequest) == nil {
			missing, added[line.rule.Pattern] = append(missing, line.rule), true
		}
	}
	// An expired entry is replaced, not renewed: it may have been private.
	if _, err := e.Remove(func(r allowlists.Rule) bool { return added[r.Pattern] && !r.Deny && !r.Pinned && r.Expired(now) }); err != nil {
		return err
	}
	if err := e.Replace(listfile.Replacement{New: missing}); err != nil {
		return err
	}
	return a.checkLimits(current, e, now)
}

// checkLimits fails if a rule that e has gained overrides limits that came meanwhile.
func (a *Additions) checkLimits(before List, e *listfile.Editor, now time.Time) error {
	limits := advice.LimitsOf(before.rules(), now)
	after, err := a.list.reread(e)
	if err != nil {
		return err
	}
	old := newIndex(liveGrants(before.rules(), nil, now))
	for _, g := range liveGrants(after.rules(), nil, now) {
		if overridden := limits.OverriddenBy(g.Pattern); overridden != nil && old.shadowing(&g.Rule, nil) == nil {
			return hint.With(fmt.Errorf("%s.toml changed meanwhile, so nothing was applied: %s would lift %q", a.List, g.Pattern, overridden.Scope()),
				"run `sbx learn` again")
		}
	}
	return nil
}
