package tighten

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/rules/listfile"
	"sbx/internal/text/units"
)

// rulesAfter returns all the rules of the proposed list.
func (p *Proposal) rulesAfter() []allowlists.Rule {
	var after []allowlists.Rule
	goneRules, gonePresets := map[*allowlists.Rule]bool{}, map[string]bool{}
	for _, c := range p.Changes {
		if c.old != nil {
			goneRules[c.old] = true
		} else {
			gonePresets[c.Entry] = true
		}
		for _, line := range c.Into {
			after = append(after, line.rule)
		}
	}
	for i := range p.list.Own {
		if !goneRules[&p.list.Own[i]] {
			after = append(after, p.list.Own[i])
		}
	}
	for _, inc := range p.list.Includes {
		if !gonePresets[inc.Name] {
			after = append(after, inc.Rules...)
		}
	}
	return after
}

// Apply writes the changes to the list. What others have added meanwhile stays.
// If they changed what the proposal relies on, it fails and writes nothing.
func (p *Proposal) Apply(editor rules.Editor) (rules.Result, error) {
	why := fmt.Sprintf("%s, by %s in %s", p.Summary(), units.Count(p.Runs, "run"), units.Duration(p.made.Sub(p.Since)))
	return editor.Edit(p.List, why, func(e *listfile.Editor) error { return p.applyTo(e, time.Now()) })
}

// applyTo makes the changes in e, and checks the result.
func (p *Proposal) applyTo(e *listfile.Editor, now time.Time) error {
	before, err := p.list.reread(e)
	if err != nil {
		return err
	}
	if err := p.edit(e, before); err != nil {
		return err
	}
	after, err := p.list.reread(e)
	if err != nil {
		return err
	}
	was, is := before.rules(), after.rules()
	if _, err := check(was, is, p.history, p.history.needs(was, now), now); err != nil {
		return p.stale(err.Error())
	}
	x := newIndex(liveGrants(is, nil, now))
	for _, c := range p.Changes {
		if c.Cause == Shadowed && !x.shadowsAll(p.rulesOf(c), now) {
			return p.stale(c.Entry + " is no longer shadowed")
		}
	}
	return nil
}

func (p *Proposal) rulesOf(c Change) []allowlists.Rule {
	if c.old != nil {
		return []allowlists.Rule{*c.old}
	}
	i := slices.IndexFunc(p.list.Includes, func(inc Include) bool { return inc.Name == c.Entry })
	return p.list.Includes[i].Rules
}

func (p *Proposal) edit(e *listfile.Editor, current List) error {
	entries := make(map[allowlists.Rule][]*allowlists.Rule, len(current.Own))
	for _, r := range current.Own {
		entries[content(r)] = append(entries[content(r)], &r)
	}
	var replacements []listfile.Replacement
	var presets []string
	for _, c := range p.Changes {
		var r listfile.Replacement
		if c.old == nil {
			presets = append(presets, c.Entry)
		} else if same := entries[content(*c.old)]; len(same) == 0 {
			return p.stale(c.Entry + " was changed or removed")
		} else {
			last := len(same) - 1 // of two alike, the first stays
			entries[content(*c.old)], r.Old = same[:last], same[last]
		}
		for _, line := range c.Into {
			rule := line.rule
			if r.Old != nil {
				rule = *r.Old
				rule.Pattern = line.rule.Pattern
			}
			r.New = append(r.New, rule)
		}
		replacements = append(replacements, r)
	}
	if err := e.Replace(replacements...); err != nil {
		return err
	}
	for _, preset := range presets {
		if found, err := e.Exclude(strings.TrimPrefix(preset, "@")); err != nil {
			return err
		} else if !found {
			return p.stale(preset + " is no longer included")
		}
	}
	return nil
}

// content makes rules comparable, whatever their line and time zone.
func content(r allowlists.Rule) allowlists.Rule {
	r.Origin, r.Expires = allowlists.Origin{}, r.Expires.UTC()
	return r
}

func (p *Proposal) stale(why string) error {
	return hint.With(fmt.Errorf("%s.toml changed meanwhile, so nothing was applied: %s", p.List, why), "run `sbx tighten` again")
}

// Summary counts the changes by their cause, as in "2 unused, 1 narrowed".
func (p *Proposal) Summary() string {
	counts := map[Cause]int{}
	for _, c := range p.Changes {
		counts[c.Cause]++
	}
	var parts []string
	for _, cause := range []Cause{Unused, Redundant, Shadowed, Expired, Narrowed} {
		if counts[cause] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[cause], cause))
		}
	}
	return strings.Join(parts, ", ")
}
