package report

import (
	"crypto/sha256"
	"errors"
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
	"sbx/internal/text/units"
)

// A Reviewer carries out decisions on the entries of Report.Denied. Each is in
// force at once.
type Reviewer struct {
	Editor rules.Editor
	Log    *audit.DB
}

// An Outcome says what a decision did. The zero Outcome did nothing.
type Outcome struct {
	Text     string
	Warnings []error // as in rules.Result; there may be some beside an error too

	changes   []audit.ListChange
	dismissed string
}

// listRules are the rules that a decision puts in one list.
type listRules struct {
	list    string
	rules   []allowlists.Rule
	presets []string
}

// Digest identifies the rules that Allow would write. Unlike Command, it stays
// the same when another port becomes the busiest.
func (e *Entry) Digest(now time.Time) string {
	lines := []string{e.Host}
	for _, add := range e.additions(now) {
		for _, pattern := range add.patterns {
			lines = append(lines, fmt.Sprintf("%q %q %q %t %d", add.list.Name, pattern, advice.Flags(add.requests), add.private, add.until.Unix()))
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}

// Allow does what the entry's Command does, for ttl unless that is 0.
func (r Reviewer) Allow(e Entry, ttl time.Duration) (Outcome, error) {
	now := time.Now()
	var changes []listRules
	for _, add := range e.additions(now) {
		rule := allowlists.Rule{Requests: add.requests, Private: add.private, Expires: add.until}
		c := listRules{list: add.list.Name}
		for _, text := range add.patterns {
			var err error
			if rule.Pattern, err = allowlists.ParsePattern(text); err != nil {
				return Outcome{}, err
			}
			c.rules = append(c.rules, rule)
		}
		changes = append(changes, c)
	}
	if len(changes) == 0 {
		return Outcome{}, fmt.Errorf("no rule would let %s pass", e.Host)
	}
	return r.add(e, "allowed", changes, ttl)
}

// AllowPreset includes the entry's preset in the lists that Allow would write to.
func (r Reviewer) AllowPreset(e Entry) (Outcome, error) {
	if e.Preset == "" || !e.CanDeny() {
		return Outcome{}, fmt.Errorf("no preset would let %s pass", e.Host)
	}
	var changes []listRules
	for _, list := range e.lists() {
		changes = append(changes, listRules{list: list, presets: []string{strings.TrimPrefix(e.Preset, "@")}})
	}
	return r.add(e, "allowed", changes, 0)
}

// Each makes one action of a decision on several entries: all of it, or none.
func (r Reviewer) Each(entries []Entry, decide func(Reviewer, Entry) (Outcome, error)) (all Outcome, err error) {
	r.Editor = r.Editor.Together()
	for _, e := range entries {
		o, err := decide(r, e)
		if all.Warnings = append(all.Warnings, o.Warnings...); err != nil {
			warnings, undoErr := r.Undo(all)
			return Outcome{Warnings: append(all.Warnings, warnings...)}, errors.Join(err, undoErr)
		}
		all.Text, all.changes = strings.TrimPrefix(all.Text+"\n"+o.Text, "\n"), append(all.changes, o.changes...)
	}
	return all, nil
}

// LastChange returns the ID in the history of the last change that o made, or 0.
func (o Outcome) LastChange() (id int64) {
	for _, c := range o.changes {
		id = max(id, c.ID)
	}
	return id
}

// Deny adds a deny rule for the host, or only for the refused ports if the host
// may be in use on others. The caller asks first if e.StopsAgent.
func (r Reviewer) Deny(e Entry, ttl time.Duration) (Outcome, error) {
	changes := e.denials()
	if len(changes) == 0 {
		return Outcome{}, fmt.Errorf("the runs that asked for %s read no list of yours, and it stays denied as it is", e.Host)
	}
	return r.add(e, "denied", changes, ttl)
}

// StopsAgent is rules.StopsAgent for what Deny would add.
func (e *Entry) StopsAgent() string {
	var all []allowlists.Rule
	for _, c := range e.denials() {
		all = append(all, c.rules...)
	}
	return rules.StopsAgent(all...)
}

func (e *Entry) denials() (changes []listRules) {
	now := time.Now()
	inUse := slices.ContainsFunc(e.open, func(a *denialGroup) bool {
		_, bare := a.target.Addr()
		return bare || a.policy.decide(a.target.WithPort(0), now).Allowed()
	})
	for _, a := range e.open {
		text, list := e.Host, a.policy.list.Name
		if inUse && a.target.Port() != 0 {
			text = a.target.String()
		} else if inUse && a != e.open[0] {
			continue
		}
		pattern, err := allowlists.ParsePattern(text)
		if err != nil || list == "" {
			continue
		}
		i := slices.IndexFunc(changes, func(c listRules) bool { return c.list == list })
		if i < 0 {
			i, changes = len(changes), append(changes, listRules{list: list})
		}
		if rule := (allowlists.Rule{Pattern: pattern, Deny: true}); !slices.Contains(changes[i].rules, rule) {
			changes[i].rules = append(changes[i].rules, rule)
		}
	}
	return changes
}

// Dismiss keeps the host out of reports. It stays denied.
func (r Reviewer) Dismiss(e Entry) (Outcome, error) {
	return Outcome{Text: "hidden, and still denied", dismissed: e.Host}, r.Log.Dismiss(e.Host)
}

// Undo takes a decision back.
func (r Reviewer) Undo(o Outcome) (warnings []error, err error) {
	if o.dismissed != "" {
		return nil, r.Log.Undismiss(o.dismissed)
	}
	return r.Editor.Revert(o.changes...)
}

// add makes all the changes, or takes back those that it made.
func (r Reviewer) add(e Entry, verb string, changes []listRules, ttl time.Duration) (Outcome, error) {
	why := fmt.Sprintf("%s was denied %s", e.Host, units.Count(e.Count, "time"))
	if e.Count == 0 {
		why = "an agent asked for " + e.Host
	}
	r.Editor = r.Editor.Together()
	var o Outcome
	var done []string
	for _, c := range changes {
		added, err := r.Editor.Add(c.list, rules.Addition{Rules: c.rules, Presets: c.presets, TTL: ttl, Why: why})
		if err != nil {
			warnings, undoErr := r.Undo(o)
			return Outcome{Warnings: append(o.Warnings, warnings...)}, errors.Join(err, undoErr)
		}
		o.changes, o.Warnings = append(o.changes, added.Change), append(o.Warnings, added.Warnings...)
		for _, conflict := range added.InOtherProjects(r.Editor.Paths, time.Now()) {
			o.Warnings = append(o.Warnings, errors.New(conflict.Text))
		}
		if c.presets != nil {
			done = append(done, fmt.Sprintf("@%s in %s.toml", c.presets[0], c.list))
			continue
		}
		what := c.rules[0].Scope()
		if len(c.rules) > 1 {
			what += " and " + units.Count(len(c.rules)-1, "other port")
		}
		done = append(done, fmt.Sprintf("%s in %s.toml%s", what, c.list, rules.Lifetime(added.Rules[0].New, ttl)))
	}
	o.Text = verb + " " + strings.Join(done, ", ")
	return o, nil
}

// ShowAgain undoes [Reviewer.Dismiss] for hosts, or for all hosts if none is
// given, and returns them. If one is not dismissed, it changes nothing.
func ShowAgain(db *audit.DB, hosts []string) ([]string, error) {
	dismissed, err := db.Dismissed()
	if err != nil {
		return nil, err
	}
	for _, host := range hosts {
		if !dismissed[host] {
			return nil, hint.With(fmt.Errorf("%s is not hidden", host), "`sbx report --all` lists the hidden hosts of a period")
		}
	}
	if len(hosts) == 0 {
		hosts = slices.Sorted(maps.Keys(dismissed))
	}
	if len(hosts) == 0 {
		return nil, nil
	}
	return hosts, db.Undismiss(hosts...)
}
