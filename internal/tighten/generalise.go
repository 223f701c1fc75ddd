package tighten

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"

	"sbx/allowlists"
	"sbx/internal/rules/advice"
)

const (
	minSiblings    = 6 // names directly below a domain, for a wildcard
	maxUnusedRules = 2 // of a preset
)

// generalise returns entries that cover wanted and none of suspect, and the
// rules that they stand for. None overrides any of limits.
func generalise(wanted, suspect []candidate, limits advice.Limits, now time.Time) (lines []Line, rules []allowlists.Rule) {
	for _, name := range allowlists.Presets() {
		preset, err := allowlists.Load(allowlists.Source{Lists: []string{"@" + name}})
		if err != nil || len(preset.Lists()) > 1 { // a category; its members are tried one by one
			continue
		}
		// One with limits of its own might refuse what passed.
		if slices.ContainsFunc(preset.Rules(), func(r allowlists.Rule) bool { return !r.Requests.IsZero() || limits.OverriddenBy(r.Pattern) != nil }) {
			continue
		}
		if line, ok := fitPreset(preset, wanted, suspect, now); ok {
			lines, rules = append(lines, line), append(rules, preset.Rules()...)
			wanted = slices.DeleteFunc(wanted, func(c candidate) bool { return allows(preset, c.target, now) })
		}
	}
	wildcards := fitWildcards(wanted, suspect)
	maps.DeleteFunc(wildcards, func(p allowlists.Pattern, _ bool) bool { return limits.OverriddenBy(p) != nil })
	usage, names := map[allowlists.Pattern]Usage{}, map[allowlists.Pattern]int{}
	for _, c := range wanted {
		widest := c.pattern
		for p := range c.pattern.Covers() {
			if wildcards[p] {
				widest = p
			}
		}
		sum := usage[widest]
		sum.Add(c.Usage)
		usage[widest] = sum
		names[widest]++
	}
	for _, p := range slices.SortedFunc(maps.Keys(usage), byText) {
		r, why := allowlists.Rule{Pattern: p}, describe(usage[p], now)
		if p.Wildcard() {
			why = fmt.Sprintf("%d names; %s", names[p], why)
		}
		lines, rules = append(lines, newLine(r, why, usage[p])), append(rules, r)
	}
	return lines, rules
}

// fitPreset reports whether most of the preset was used, and it opens little else.
func fitPreset(preset *allowlists.Set, wanted, suspect []candidate, now time.Time) (Line, bool) {
	if slices.ContainsFunc(suspect, func(c candidate) bool { return allows(preset, c.target, now) }) {
		return Line{}, false
	}
	var usage Usage
	names := map[allowlists.Pattern]int{}
	for _, c := range wanted {
		if d := preset.Decide(allowlists.Query{Target: c.target, Time: now}); d.Allowed() {
			usage.Add(c.Usage)
			names[d.Rule.Pattern]++
		}
	}
	rules := preset.Rules()
	used, unused := len(names), len(rules)-len(names)
	// Each of its wildcards needs as many names as a new wildcard would.
	loose := slices.ContainsFunc(rules, func(r allowlists.Rule) bool { return r.Pattern.Wildcard() && names[r.Pattern] < minSiblings })
	why := fmt.Sprintf("%d of its %d entries; %s", used, len(rules), describe(usage, now))
	return Line{Entry: preset.Lists()[0], Why: why, Usage: usage}, used >= 2 && used > unused && unused <= maxUnusedRules && !loose
}

// fitWildcards returns the wildcards that have many siblings directly below them.
func fitWildcards(wanted, suspect []candidate) map[allowlists.Pattern]bool {
	type siblingKey struct {
		parent string
		port   uint16 // 0 for the web ports
	}
	siblings := map[siblingKey][]candidate{}
	for _, c := range wanted {
		_, parent, _ := strings.Cut(c.target.Host(), ".")
		f := siblingKey{parent, c.pattern.Port()}
		siblings[f] = append(siblings[f], c)
	}
	wildcards := map[allowlists.Pattern]bool{}
	for f, members := range siblings {
		if len(members) < minSiblings || allowlists.SharedHosting(f.parent) {
			continue
		}
		_, notRegistrable := publicsuffix.EffectiveTLDPlusOne(f.parent)
		r, warnings, err := allowlists.ParseRule("*."+f.parent, false, allowlists.Origin{})
		if cmp.Or(notRegistrable, err) == nil && len(warnings) == 0 {
			wildcards[r.Pattern.WithPortsOf(members[0].pattern)] = true
		}
	}
	for _, c := range suspect {
		for p := range c.pattern.Covers() {
			delete(wildcards, p)
		}
	}
	return wildcards
}
