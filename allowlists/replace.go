package allowlists

import (
	"fmt"
	"slices"
)

// A Replacement puts New in the place of Old.
type Replacement struct {
	// Old is one of [Editor.Rules]; of several that are equal, the last. If it is
	// nil, New is appended as it is, whatever entries the list has.
	Old *Rule
	// New may be empty. If there is an Old, these differ from it only in Pattern.
	New []Rule
}

// Replace makes all the replacements, or none.
func (e *Editor) Replace(replacements ...Replacement) error {
	indexes := map[Rule][]int{}
	for i, r := range e.list.rules {
		indexes[r] = append(indexes[r], i)
	}
	var added []Rule
	with := map[int][]Rule{}
	for _, r := range replacements {
		if r.Old == nil {
			added = append(added, r.New...)
			continue
		}
		equal := indexes[*r.Old]
		if len(equal) == 0 {
			return fmt.Errorf("%s has no rule %q to replace", e.list.origin.File, r.Old.Scope())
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
func (e *Editor) replaceAt(with map[int][]Rule) error {
	p := newPatch(e.text)
	expect := make([]Rule, 0, len(e.list.rules))
	drop := map[string][]bool{}
	for i, n := range p.ruleNodes() {
		old := e.list.rules[i]
		rules, replaced := with[i]
		drop[old.listKey()] = append(drop[old.listKey()], replaced && len(rules) == 0)
		if !replaced {
			expect = append(expect, old)
		} else if len(rules) > 0 {
			expect = append(expect, rules...)
			p.replace(n, rules)
		}
	}
	for key, which := range drop {
		p.remove(entries(p.top, key), which)
	}
	return e.apply(p, expect, e.includes())
}

func (e *Editor) appendRules(rules []Rule) error {
	p := newPatch(e.text)
	var expect []Rule
	for _, key := range []string{keyAllow, keyDeny} {
		other := func(r Rule) bool { return r.listKey() != key }
		added := slices.DeleteFunc(slices.Clone(rules), other)
		p.addRules(key, added)
		expect = slices.Concat(expect, slices.DeleteFunc(e.Rules(), other), added)
	}
	return e.apply(p, expect, e.includes())
}
