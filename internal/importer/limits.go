package importer

import (
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/rules/listfile"
)

// limits finds the allow rules of a list that name methods or paths, and that
// another allow rule for the host could therefore widen.
type limits struct{ index denyIndex }

func limitsOf(e *listfile.Editor, beside []allowlists.Rule) limits {
	rules := slices.Concat(e.Rules(), beside)
	for _, name := range e.Includes() {
		if strings.HasPrefix(name, "@") {
			rules = append(rules, presetRules(name)...)
		}
	}
	// The index finds overlaps with deny rules, so turn them into those. A deny rule
	// without a port covers every port, so the web ports must be stated.
	var asDenies []allowlists.Rule
	for _, r := range rules {
		if r.Deny || r.Requests.IsZero() {
			continue
		}
		r.Deny = true
		if split(r.Pattern).port != "" {
			asDenies = append(asDenies, r)
			continue
		}
		for _, port := range []string{":80", ":443"} {
			r.Pattern = onPort(r.Pattern, port)
			asDenies = append(asDenies, r)
		}
	}
	return limits{indexDenies(asDenies)}
}

// overriddenBy returns a rule whose limits one of rules could override, or nil.
func (l limits) overriddenBy(rules ...allowlists.Rule) *allowlists.Rule {
	for _, r := range rules {
		if limit, _ := l.index.overlapping(r); limit != nil {
			return limit
		}
	}
	return nil
}

// presetRules takes a name with its "@". One that is unknown has no rules.
func presetRules(name string) []allowlists.Rule {
	set, _ := allowlists.Load(allowlists.Source{Lists: []string{name}})
	return set.Rules()
}

// forEveryRequest drops the rules that name methods or paths.
func forEveryRequest(rules []allowlists.Rule) []allowlists.Rule {
	return slices.DeleteFunc(rules, func(r allowlists.Rule) bool { return !r.Requests.IsZero() })
}
