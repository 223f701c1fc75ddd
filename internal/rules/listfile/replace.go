package listfile

import (
	"fmt"
	"slices"

	"sbx/allowlists"
	"sbx/internal/tomlfile"
)

// A Replacement puts New in the place of Old.
type Replacement struct {
	// Old is one of [Editor.Rules]; of several that are equal, the last. If it is
	// nil, New is appended as it is, whatever entries the list has.
	Old *allowlists.Rule
	// New may be empty. If there is an Old, these differ from it only in Pattern.
	New []allowlists.Rule
}

// Replace makes all the replacements, or none.
func (e *Editor) Replace(replacements ...Replacement) error {
	indexes := map[allowlists.Rule][]int{}
	for i, r := range e.list.Rules {
		indexes[r] = append(indexes[r], i)
	}
	var added []allowlists.Rule
	with := map[int][]allowlists.Rule{}
	for _, r := range replacements {
		if r.Old == nil {
			added = append(added, r.New...)
			continue
		}
		equal := indexes[*r.Old]
		if len(equal) == 0 {
			return fmt.Errorf("%s has no rule %q to replace", e.list.Origin.File, r.Old.Scope())
		}
		last := len(equal) - 1
		indexes[*r.Old], with[equal[last]] = equal[:last], r.New
	}
	next := *e
	if err := next.replaceAt(with); err != nil {
		return err
	}
	if err := next.appendRules(added); err != nil {
		return err
	}
	*e = next
	return nil
}

// replaceAt takes its keys as indexes of the list's rules.
func (e *Editor) replaceAt(with map[int][]allowlists.Rule) error {
	p := newPatch(e.list.Text)
	expect := make([]allowlists.Rule, 0, len(e.list.Rules))
	drop := map[string][]bool{}
	for i, n := range p.ruleNodes() {
		old := e.list.Rules[i]
		rules, replaced := with[i]
		drop[arrayOf(old)] = append(drop[arrayOf(old)], replaced && len(rules) == 0)
		if !replaced {
			expect = append(expect, old)
		} else if len(rules) > 0 {
			expect = append(expect, rules...)
			p.replace(n, rules)
		}
	}
	for key, which := range drop {
		p.remove(tomlfile.Entries(p.top, key), which)
	}
	return e.apply(p, expect, e.list.Includes)
}

func (e *Editor) appendRules(rules []allowlists.Rule) error {
	p := newPatch(e.list.Text)
	var expect []allowlists.Rule
	for _, key := range []string{keyAllow, keyDeny} {
		other := func(r allowlists.Rule) bool { return arrayOf(r) != key }
		added := slices.DeleteFunc(slices.Clone(rules), other)
		p.addRules(key, added)
		expect = slices.Concat(expect, slices.DeleteFunc(e.Rules(), other), added)
	}
	return e.apply(p, expect, e.list.Includes)
}
