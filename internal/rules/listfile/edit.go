// Package listfile changes the text of an allowlist, and leaves the rest of it,
// comments and layout included, as it was.
//
// Start at [Edit] and [Editor.Put]. Each change is a patch to the text, and is
// accepted only if the result parses to exactly the rules that were meant.
package listfile

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/tomlfile"
)

// An Editor changes the text of one list in memory.
type Editor struct{ list *allowlists.List }

// Edit calls change with the list called name in dir locked, and saves the result
// unless change fails. See [allowlists.EditList].
func Edit(dir, name string, change func(*Editor) error) error {
	return allowlists.EditList(dir, name, func(l *allowlists.List) (string, error) {
		e := Editor{l}
		err := change(&e)
		return e.Text(), err
	})
}

// Open returns the Editor that [Edit] would start with. Its changes are not saved.
func Open(dir, name string) (*Editor, error) {
	l, err := allowlists.ReadList(dir, name)
	if err != nil {
		return nil, err
	}
	return &Editor{l}, nil
}

// Parse is [Open] for raw in place of the list's file, such as an old version of it.
func Parse(dir, name string, raw []byte) (*Editor, error) {
	l, err := allowlists.ParseList(string(textfile.ToUTF8(raw)), allowlists.Origin{List: name, File: filepath.Join(dir, name+".toml")})
	if err != nil {
		return nil, err
	}
	return &Editor{l}, nil
}

// Text returns the list as it stands, decoded to UTF-8.
func (e *Editor) Text() string { return e.list.Text }

// SetText replaces the whole list, unless text is not a valid one.
func (e *Editor) SetText(text string) error {
	l, err := allowlists.ParseList(text, e.list.Origin)
	if err == nil {
		e.list = l
	}
	return err
}

// Rules returns the list's own rules, without those that it includes.
func (e *Editor) Rules() []allowlists.Rule { return slices.Clone(e.list.Rules) }

// A Change is what Put did for one rule.
type Change struct {
	Old *allowlists.Rule // nil if the rule is new
	New allowlists.Rule
}

type ruleKey struct {
	pattern  allowlists.Pattern
	requests allowlists.Requests
	deny     bool
}

func keyOf(r allowlists.Rule) ruleKey { return ruleKey{r.Pattern, r.Requests, r.Deny} }

// Put adds rules. An entry that has the same pattern, methods and paths is
// updated in its place: it takes the new expiry, and keeps its reason, Private
// and Pinned unless the new rule sets them. Of a private entry and a plain one,
// only the like of the rule is.
func (e *Editor) Put(rules ...allowlists.Rule) ([]Change, error) {
	wanted, old := map[ruleKey]allowlists.Rule{}, map[ruleKey]*allowlists.Rule{}
	var order []ruleKey
	for _, r := range rules {
		if _, repeated := wanted[keyOf(r)]; !repeated {
			order = append(order, keyOf(r))
		}
		r.Reason = strings.ToValidUTF8(r.Reason, "\uFFFD")
		wanted[keyOf(r)] = r
	}
	hasLike := map[ruleKey]bool{}
	for _, had := range e.list.Rules {
		if r, ok := wanted[keyOf(had)]; ok && r.Private == had.Private {
			hasLike[keyOf(had)] = true
		}
	}
	updates := func(had allowlists.Rule) (r allowlists.Rule, ok bool) {
		r, ok = wanted[keyOf(had)]
		return r, ok && (r.Private == had.Private || !hasLike[keyOf(had)])
	}
	p, expect := newPatch(e.list.Text), e.Rules()
	for i, n := range p.ruleNodes() {
		had := e.list.Rules[i]
		if r, ok := updates(had); ok {
			r.Reason, r.Private, r.Pinned = cmp.Or(r.Reason, had.Reason), r.Private || had.Private, r.Pinned || had.Pinned
			if other := old[keyOf(had)]; other == nil || !other.Outlives(&had) {
				old[keyOf(had)] = &e.list.Rules[i]
			}
			expect[i] = r
			p.update(n, had, r)
		}
	}
	added := map[string][]allowlists.Rule{}
	for _, key := range order {
		if r := wanted[key]; old[key] == nil {
			added[arrayOf(r)], expect = append(added[arrayOf(r)], r), append(expect, r)
		}
	}
	p.addRules(keyAllow, added[keyAllow])
	p.addRules(keyDeny, added[keyDeny])
	slices.SortStableFunc(expect, func(a, b allowlists.Rule) int { return cmp.Compare(arrayOf(a), arrayOf(b)) })
	if err := e.apply(p, expect, e.list.Includes); err != nil {
		return nil, err
	}
	for _, r := range slices.Backward(e.list.Rules) {
		if _, ok := updates(r); ok {
			wanted[keyOf(r)] = r
		}
	}
	changes := make([]Change, len(order))
	for i, key := range order {
		changes[i] = Change{old[key], wanted[key]}
	}
	return changes, nil
}

// Extend is Put for rules that expire, and makes no entry end sooner. A private rule
// beside a plain entry that lasts longer becomes an entry of its own.
func (e *Editor) Extend(rules ...allowlists.Rule) ([]Change, error) {
	entries := map[ruleKey][]allowlists.Rule{}
	for _, had := range e.list.Rules {
		entries[keyOf(had)] = append(entries[keyOf(had)], had)
	}
	rules = slices.Clone(rules)
	var apart []allowlists.Rule
	for i, r := range rules {
		same := entries[keyOf(r)]
		if like := slices.DeleteFunc(slices.Clone(same), func(had allowlists.Rule) bool { return had.Private != r.Private }); len(like) > 0 {
			same = like
		}
		for _, had := range same {
			if had.Outlives(&rules[i]) && r.Private && !had.Private {
				apart = append(apart, r)
				break
			} else if had.Outlives(&rules[i]) {
				rules[i].Expires = had.Expires
			}
		}
	}
	if err := e.appendRules(apart); err != nil {
		return nil, err
	}
	changes, err := e.Put(rules...)
	for i, c := range changes {
		if slices.ContainsFunc(apart, func(r allowlists.Rule) bool { return keyOf(r) == keyOf(c.New) }) {
			changes[i].Old = nil
		}
	}
	return changes, err
}

// arrayOf returns the key of the array that r belongs in.
func arrayOf(r allowlists.Rule) string {
	if r.Deny {
		return keyDeny
	}
	return keyAllow
}

// Remove deletes the rules for which match is true, and returns them.
func (e *Editor) Remove(match func(allowlists.Rule) bool) ([]allowlists.Rule, error) {
	var removed []allowlists.Rule
	with := map[int][]allowlists.Rule{}
	for i, r := range e.list.Rules {
		if match(r) {
			removed, with[i] = append(removed, r), nil
		}
	}
	return removed, e.replaceAt(with)
}

// Includes returns what the list itself includes, with "@" before each preset.
func (e *Editor) Includes() []string {
	names := slices.Clone(e.list.Includes)
	for i, name := range names {
		if slices.Contains(allowlists.Presets(), name) && e.means(name, name) {
			names[i] = "@" + name
		}
	}
	return names
}

// Include adds a preset, named without "@", and reports whether it was missing.
func (e *Editor) Include(preset string) (bool, error) {
	if _, err := allowlists.Load(allowlists.Source{Lists: []string{"@" + preset}}); err != nil {
		return false, err
	}
	if slices.ContainsFunc(e.list.Includes, func(name string) bool { return e.means(name, preset) }) {
		return false, nil
	}
	p := newPatch(e.list.Text)
	p.addElements(keyInclude, []string{quote("@" + preset)})
	return true, e.apply(p, e.list.Rules, append(slices.Clone(e.list.Includes), "@"+preset))
}

// Exclude undoes Include, and reports whether the preset was there.
func (e *Editor) Exclude(preset string) (bool, error) {
	var drop []bool
	var kept []string
	for _, name := range e.list.Includes {
		matches := e.means(name, preset)
		if drop = append(drop, matches); !matches {
			kept = append(kept, name)
		}
	}
	p := newPatch(e.list.Text)
	p.remove(tomlfile.Entries(p.top, keyInclude), drop)
	return len(kept) < len(drop), e.apply(p, e.list.Rules, kept)
}

// means reports whether name, included by this list, stands for preset.
func (e *Editor) means(name, preset string) bool {
	if name != preset {
		return name == "@"+preset
	}
	_, err := os.Lstat(filepath.Join(filepath.Dir(e.list.Origin.File), name+".toml"))
	return err != nil || name == e.list.Origin.List
}

// apply accepts the patched text only if it parses to exactly rules and includes.
func (e *Editor) apply(p *patch, rules []allowlists.Rule, includes []string) error {
	text := p.result()
	if text == e.list.Text && slices.EqualFunc(e.list.Rules, rules, sameRule) {
		return nil
	}
	next, err := allowlists.ParseList(text, e.list.Origin)
	if err != nil {
		return fmt.Errorf("the edit would break the list, so it was not made: %w", err)
	}
	if !slices.EqualFunc(next.Rules, rules, sameRule) || !slices.Equal(next.Includes, includes) {
		return hint.With(fmt.Errorf("cannot make this edit in the layout of %s", e.list.Origin.File), "make it in a text editor")
	}
	e.list = next
	return nil
}

func sameRule(a, b allowlists.Rule) bool {
	return keyOf(a) == keyOf(b) && a.Private == b.Private && a.Pinned == b.Pinned && a.Expires.Equal(b.Expires) && a.Reason == b.Reason
}
