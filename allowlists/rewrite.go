package allowlists

import (
	"slices"
	"strings"
)

// NewEditor returns an Editor on raw, as if that were the file of the list
// called name in dir. Nothing is saved.
func NewEditor(dir, name string, raw []byte) (*Editor, error) {
	origin, err := editableOrigin(dir, name)
	if err != nil {
		return nil, err
	}
	return newEditor(raw, true, origin)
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

// Add appends rules as they are. Unlike Put, it changes no entry that is there.
func (e *Editor) Add(rules ...Rule) error {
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

// Replace takes out the rules whose indexes in Rules are keys of with. In the
// place of each it leaves a copy for each of its patterns, which may be none.
func (e *Editor) Replace(with map[int][]Pattern) error {
	p := newPatch(e.text)
	expect := make([]Rule, 0, len(e.list.rules))
	doomed := map[string][]bool{}
	for i, n := range p.ruleNodes() {
		r := e.list.rules[i]
		patterns, replaced := with[i]
		doomed[r.listKey()] = append(doomed[r.listKey()], replaced && len(patterns) == 0)
		if !replaced {
			expect = append(expect, r)
		}
		for _, r.Pattern = range patterns {
			expect = append(expect, r)
		}
		if len(patterns) > 0 {
			p.replace(n, expect[len(expect)-len(patterns):])
		}
	}
	for key, which := range doomed {
		p.remove(entries(p.top, key), which)
	}
	return e.apply(p, expect, e.includes())
}

// replace gives the entry n the host of the first rule, and puts the others
// after it.
func (p *patch) replace(n node, rules []Rule) {
	host := n
	if i := slices.IndexFunc(n.children, func(field node) bool { return field.key == keyHost }); i >= 0 {
		host = n.children[i]
	}
	p.splices = append(p.splices, splice{host.value, host.end, quote(rules[0].Pattern.String())})
	for _, r := range rules[1:] {
		name := quote(r.Pattern.String())
		// Not p.indent, which would search all of a list that is one long line.
		before := strings.TrimRight(p.text[:n.start], blanks)
		switch {
		case n.table:
			p.insert(lineEnd(p.text, n.end), "\n\n[["+r.listKey()+"]]\n"+strings.Join(pairs(name, r), "\n"))
		case strings.HasSuffix(before, "\n"):
			p.insert(n.end, ",\n"+p.text[len(before):n.start]+element(name, r))
		default:
			p.insert(n.end, ", "+element(name, r))
		}
	}
}
