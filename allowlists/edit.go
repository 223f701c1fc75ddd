package allowlists

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
)

// An Editor changes the text of one list, and leaves the rest of it, comments
// and layout included, as it was.
type Editor struct {
	text string
	list *list
}

// Text returns the list as it stands, decoded to UTF-8.
func (e *Editor) Text() string { return e.text }

// SetText replaces the whole list, unless text is not a valid one.
func (e *Editor) SetText(text string) error {
	l, err := parseList(text, e.list.origin)
	if err == nil {
		e.text, e.list = text, l
	}
	return err
}

// Rules returns the list's own rules, without those that it includes.
func (e *Editor) Rules() []Rule { return slices.Clone(e.list.rules) }

// A Change is what Put did for one rule.
type Change struct {
	Old *Rule // nil if the rule is new
	New Rule
}

type ruleKey struct {
	pattern  Pattern
	requests Requests
	deny     bool
}

func (r *Rule) key() ruleKey { return ruleKey{r.Pattern, r.Requests, r.Deny} }

// Put adds rules. An entry that has the same pattern, methods and paths is
// updated in its place: it takes the new expiry, and keeps its reason, Private
// and Pinned unless the new rule sets them.
func (e *Editor) Put(rules ...Rule) ([]Change, error) {
	wanted, old := map[ruleKey]Rule{}, map[ruleKey]*Rule{}
	var order []ruleKey
	for _, r := range rules {
		if _, repeated := wanted[r.key()]; !repeated {
			order = append(order, r.key())
		}
		r.Reason = strings.ToValidUTF8(r.Reason, "\uFFFD")
		wanted[r.key()] = r
	}
	p, expect := newPatch(e.text), e.Rules()
	for i, n := range p.ruleNodes() {
		had := &e.list.rules[i]
		if r, ok := wanted[had.key()]; ok {
			r.Reason, r.Private, r.Pinned = cmp.Or(r.Reason, had.Reason), r.Private || had.Private, r.Pinned || had.Pinned
			old[had.key()], expect[i] = longerLived(old[had.key()], had), r
			p.update(n, *had, r)
		}
	}
	added := map[string][]Rule{}
	for _, key := range order {
		if r := wanted[key]; old[key] == nil {
			added[r.listKey()], expect = append(added[r.listKey()], r), append(expect, r)
		}
	}
	p.addRules(keyAllow, added[keyAllow])
	p.addRules(keyDeny, added[keyDeny])
	slices.SortStableFunc(expect, func(a, b Rule) int { return cmp.Compare(a.listKey(), b.listKey()) })
	if err := e.apply(p, expect, e.includes()); err != nil {
		return nil, err
	}
	for _, r := range slices.Backward(e.list.rules) {
		if _, ok := wanted[r.key()]; ok {
			wanted[r.key()] = r
		}
	}
	changes := make([]Change, len(order))
	for i, key := range order {
		changes[i] = Change{old[key], wanted[key]}
	}
	return changes, nil
}

func (r *Rule) listKey() string {
	if r.Deny {
		return keyDeny
	}
	return keyAllow
}

// Remove deletes the rules for which match is true, and returns them.
func (e *Editor) Remove(match func(Rule) bool) ([]Rule, error) {
	var removed []Rule
	with := map[int][]Rule{}
	for i, r := range e.list.rules {
		if match(r) {
			removed, with[i] = append(removed, r), nil
		}
	}
	return removed, e.replaceAt(with)
}

// Includes returns what the list itself includes, with "@" before each preset.
func (e *Editor) Includes() []string {
	names := e.includes()
	for i, name := range names {
		if isPreset(name) && e.means(name, name) {
			names[i] = "@" + name
		}
	}
	return names
}

// Include adds a preset, named without "@", and reports whether it was missing.
func (e *Editor) Include(preset string) (bool, error) {
	if _, err := readPreset(preset); err != nil {
		return false, err
	}
	if slices.ContainsFunc(e.includes(), func(name string) bool { return e.means(name, preset) }) {
		return false, nil
	}
	p := newPatch(e.text)
	p.addElements(keyInclude, []string{quote("@" + preset)})
	return true, e.apply(p, e.list.rules, append(e.includes(), "@"+preset))
}

// Exclude undoes Include, and reports whether the preset was there.
func (e *Editor) Exclude(preset string) (bool, error) {
	var drop []bool
	var kept []string
	for _, name := range e.includes() {
		matches := e.means(name, preset)
		if drop = append(drop, matches); !matches {
			kept = append(kept, name)
		}
	}
	p := newPatch(e.text)
	p.remove(entries(p.top, keyInclude), drop)
	return len(kept) < len(drop), e.apply(p, e.list.rules, kept)
}

// means reports whether name, included by this list, stands for preset.
func (e *Editor) means(name, preset string) bool {
	if name != preset {
		return name == "@"+preset
	}
	_, err := os.Lstat(filepath.Join(filepath.Dir(e.list.origin.File), name+listExtension))
	return err != nil || name == e.list.origin.List
}

func (e *Editor) includes() (names []string) {
	for _, inc := range e.list.includes {
		names = append(names, inc.name)
	}
	return names
}

// apply accepts the patched text only if it parses to exactly rules and includes.
func (e *Editor) apply(p *patch, rules []Rule, includes []string) error {
	next := Editor{text: p.result()}
	if next.text == e.text && slices.EqualFunc(e.list.rules, rules, sameRule) {
		return nil
	}
	var err error
	if next.list, err = parseList(next.text, e.list.origin); err != nil {
		return fmt.Errorf("the edit would break the list, so it was not made: %w", err)
	}
	if !slices.EqualFunc(next.list.rules, rules, sameRule) || !slices.Equal(next.includes(), includes) {
		return hint.With(fmt.Errorf("cannot make this edit in the layout of %s", e.list.origin.File), "make it in a text editor")
	}
	*e = next
	return nil
}

func sameRule(a, b Rule) bool {
	return a.key() == b.key() && a.Private == b.Private && a.Pinned == b.Pinned && a.Expires.Equal(b.Expires) && a.Reason == b.Reason
}
