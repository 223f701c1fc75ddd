package importer

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
)

// An entry is one host, as a file spells it.
type entry struct {
	text     string
	at       position
	expires  time.Time
	requests allowlists.Requests
}

func (e entry) named(text string) entry {
	e.text = text
	return e
}

// An action says whether an entry allows or denies.
type action bool

const (
	allow action = false
	deny  action = true
)

type ruleKey struct {
	pattern  allowlists.Pattern
	requests allowlists.Requests
	deny     bool
}

func keyOf(r allowlists.Rule) ruleKey { return ruleKey{r.Pattern, r.Requests, r.Deny} }

func (r *reader) add(act action, entries ...entry) {
	for _, e := range entries {
		if !r.spend(e.at, 1) {
			return
		}
		rule, notices, err := allowlists.ParseRule(e.text, act == deny, allowlists.Origin{})
		if err != nil {
			r.unsupported(act, e.at, err)
			continue
		}
		rule.Expires, rule.Requests = e.expires, e.requests
		switch parts := split(rule.Pattern); {
		case act == allow && parts.local():
			r.notef(e.at, "skipped %q: a sandbox has a loopback of its own, and a port of the host's needs `sbx run --host-port PORT`", rule.Pattern)
			continue
		case rule.Expired(r.Now):
			r.notef(e.at, "skipped %q, which has expired", rule.Pattern)
			continue
		case act == allow && parts.port == "" && r.Format != Plain && r.Format != AgenticWorkflow:
			r.notef(r.at(0), "an allow entry without a port now means ports 80 and 443; for another, add HOST:PORT")
		}
		for _, notice := range notices {
			r.notef(e.at, "%s", notice)
		}
		r.keep(rule, e.at)
	}
}

// spend counts entries, and reports whether the import goes on. Hosts, ports and
// paths multiply, so a small file could ask for much.
func (r *reader) spend(at position, entries int) bool {
	if r.added += entries; r.added > 20*maxRules {
		r.fail(at, fmt.Errorf("there are more entries than the limit of %d", 20*maxRules))
	}
	return r.err == nil
}

func (r *reader) keep(rule allowlists.Rule, at position) {
	switch i, repeated := r.index[keyOf(rule)]; {
	case repeated && !r.rules[i].Outlives(&rule):
		r.rules[i] = rule
	case repeated:
	case len(r.rules) == maxRules:
		r.fail(at, hint.With(fmt.Errorf("there are more rules than the limit of %d", maxRules), "import them in parts"))
	default:
		r.index[keyOf(rule)] = len(r.rules)
		r.rules, r.positions = append(r.rules, rule), append(r.positions, at)
	}
}

// unsupported reports an entry that sbx has no rule for: a deny as an error, and an
// allow as a note.
func (r *reader) unsupported(act action, at position, why error) {
	switch advice := hint.Of(why); {
	case act == deny:
		r.fail(at, hint.With(fmt.Errorf("cannot import a deny: %w", why),
			"without it the list might allow more than the file does, so nothing was imported; rewrite or remove it in a copy of the file"))
	case advice != "":
		r.notef(at, "skipped: %v (%s)", why, advice)
	default:
		r.notef(at, "skipped: %v", why)
	}
}

// addDomain is add, but reads Squid's leading dot as a name and those below it.
func (r *reader) addDomain(act action, e entry) {
	name, both := strings.CutPrefix(e.text, ".")
	if !both {
		r.add(act, e)
		return
	}
	r.notef(position{file: e.at.file}, "a leading dot is read as two rules: the name, and the names below it")
	r.addWithSubdomains(act, e.named(name))
}

// addWithSubdomains adds a name and those below it.
func (r *reader) addWithSubdomains(act action, e entry) {
	// The wildcard is the stricter test: ".com" must not leave "com" behind.
	if _, _, err := allowlists.ParseRule("*."+e.text, act == deny, allowlists.Origin{}); err != nil {
		r.unsupported(act, e.at, err)
		return
	}
	r.add(act, e, e.named("*."+e.text))
}

// addRegexp takes the regular expressions that spell a name, the names below
// it, or both.
func (r *reader) addRegexp(act action, e entry) {
	for _, form := range [...]struct{ prefix, means string }{
		{`^(.*\.)?`, "."}, {`^(.+\.)?`, "."}, {`(^|\.)`, "."},
		{`^.*\.`, "*."}, {`^.+\.`, "*."}, {`.*\.`, "*."}, {`\.`, "*."},
		{`^`, ""},
	} {
		body, starts := strings.CutPrefix(e.text, form.prefix)
		body, ends := strings.CutSuffix(body, "$")
		labels := strings.Split(body, `\.`)
		if starts && ends && !slices.ContainsFunc(labels, func(l string) bool { return !isLabel(l) }) {
			read := entry{text: form.means + strings.Join(labels, "."), at: e.at}
			r.notef(e.at, "the pattern %.300s is read as %.300q", e.text, read.text)
			r.addDomain(act, read)
			return
		}
	}
	r.unsupported(act, e.at, fmt.Errorf("%.80s is a pattern that sbx cannot import", e.text))
}

func isLabel(s string) bool {
	return s != "" && strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}

// unknownKey reports a setting that has no counterpart. One that sounds like a
// misspelled or newer list of denied hosts must not be passed over.
func (r *reader) unknownKey(at position, key string) {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(strings.ToLower(key), w) })
	}
	if has("deny", "denied", "block", "disallow") {
		r.unsupported(deny, at, fmt.Errorf("sbx does not know the key %.80q", key))
	} else {
		r.notef(at, "the setting %.80q was not imported", key)
	}
}

// dropOverruled leaves out the allow rules that could never count, and would
// take effect if a deny rule were removed later.
func (r *reader) dropOverruled() {
	denies := indexDenies(forEveryRequest(slices.Clone(r.rules)))
	var kept []allowlists.Rule
	for i, rule := range r.rules {
		if d, whole := denies.overlapping(rule); whole {
			r.notef(r.positions[i], "skipped %q: in sbx the deny rule %q beats it", rule.Scope(), d.Pattern)
		} else {
			kept = append(kept, rule)
		}
	}
	r.rules = kept
}
