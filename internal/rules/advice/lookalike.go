package advice

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"

	"sbx/allowlists"
)

// A domain is the part of a name that somebody registered.
type domain struct {
	label, suffix string
	shape         string // of the label
	tenant        bool   // the suffix is a hosting service's, not a registry's
}

func (d domain) String() string { return d.label + "." + d.suffix }

// domainsOf returns the domain of host at its registry, and before that the
// one at a hosting service, if it has one.
func domainsOf(host string) []domain {
	var domains []domain
	for {
		suffix, icann := publicsuffix.PublicSuffix(host)
		tenant := !icann && strings.Contains(suffix, ".")
		if front, ok := strings.CutSuffix(host, "."+suffix); ok {
			label := front[strings.LastIndexByte(front, '.')+1:]
			domains = append(domains, domain{label, suffix, shapeOf(label), tenant})
		}
		if !tenant {
			return domains
		}
		label, parent, _ := strings.Cut(suffix, ".")
		if next, icann := publicsuffix.PublicSuffix(parent); next == parent && (icann || !strings.Contains(next, ".")) {
			return append(domains, domain{label, parent, shapeOf(label), false})
		}
		host = parent
	}
}

// models are the domains that an impostor might copy.
type models struct {
	from    *allowlists.Set
	domains []domain
	has     map[domain]bool
}

func modelsOf(set *allowlists.Set) *models {
	m := &models{from: set, has: map[domain]bool{}}
	for _, rule := range set.Rules() {
		name, _, _ := strings.Cut(strings.TrimPrefix(rule.Pattern.String(), "*."), ":")
		if _, err := allowlists.ParseName(name); rule.Deny || err != nil {
			continue
		}
		for _, d := range domainsOf(name) {
			if !m.has[d] {
				m.has[d], m.domains = true, append(m.domains, d)
			}
		}
	}
	return m
}

var presetModels = sync.OnceValue(func() *models {
	var names []string
	for _, name := range allowlists.Presets() {
		names = append(names, "@"+name)
	}
	set, _ := allowlists.Load(allowlists.Source{Lists: names}) // embedded, so they load
	return modelsOf(set)
})

// lastModels saves reading the rules again: callers judge many hosts by one Set.
var lastModels atomic.Pointer[models]

// lookAlike says which known name host imitates, or returns "".
func lookAlike(host string, allowed *allowlists.Set) string {
	if frontHosts().covers(host) {
		return ""
	}
	own := lastModels.Load()
	if own == nil || own.from != allowed {
		own = modelsOf(allowed)
		lastModels.Store(own)
	}
	presets := presetModels()
	for _, d := range domainsOf(host) {
		if own.has[d] || presets.has[d] || !d.tenant && genuineHosts().covers(host) {
			continue
		}
		front := "." + strings.ReplaceAll(strings.TrimSuffix(host, d.suffix), "-", ".")
		reason := ""
		for _, m := range []*models{own, presets} {
			for _, model := range m.domains {
				if how := imitation(d, front, model); how != "" && model.suffix == d.suffix {
					return fmt.Sprintf(how, model.String()) // none is closer
				} else if how != "" && reason == "" {
					reason = fmt.Sprintf(how, model.String())
				}
			}
		}
		if reason != "" {
			return reason
		}
	}
	if text, err := idna.Punycode.ToUnicode(host); err == nil && text != host && passesForLatin(text) {
		return fmt.Sprintf("letters of another script make it read as %q", latinize(text))
	}
	return ""
}

// imitation returns a format for the model's name, or "". front is what stands
// before d's suffix, with dots for hyphens and at both ends.
func imitation(d domain, front string, model domain) string {
	sameSuffix := d.suffix == model.suffix
	switch {
	case !model.tenant && strings.Contains(front, "."+strings.ReplaceAll(model.label, "-", ".")+"."+model.suffix+"."):
		return "it has %q in its name, but belongs to another domain"
	case (d.tenant || model.tenant) && !sameSuffix:
		return ""
	case d.label != model.label && d.shape == model.shape && (sameSuffix || len(model.label) >= 4):
		return "it is spelled to look like %q"
	case d.label == model.label && isDistinctive(model.label):
		return "it is %q with another suffix"
	case d.label != model.label && isTypo(d.label, model.label, sameSuffix):
		return "it is a letter or two away from %q"
	}
	return ""
}

// isDistinctive leaves out the short and plain words that many owners share.
func isDistinctive(label string) bool {
	return len(label) >= 4 && label != "docs" && label != "example"
}

// isTypo asks for more likeness of a short label, which has many honest neighbours.
func isTypo(label, model string, sameSuffix bool) bool {
	sameEnds := label[0] == model[0] && label[len(label)-1] == model[len(model)-1]
	switch n := len(model); {
	case n >= 9, n >= 6 && sameSuffix && sameEnds:
		return withinEdits(label, model, 2)
	case n >= 6, n >= 4 && sameSuffix:
		return withinEdits(label, model, 1) || len(label) == n && sameSuffix && n < 6 && isSwap(label, model)
	}
	return false
}

// isSwap reports whether two letters have changed places, as in "pipy".
func isSwap(a, b string) bool {
	var at []int
	for i := range len(a) {
		if a[i] != b[i] {
			at = append(at, i)
		}
	}
	return len(at) == 2 && a[at[0]] == b[at[1]] && a[at[1]] == b[at[0]]
}

// withinEdits counts an insertion, a deletion, a change and a swap of
// neighbours as one edit each.
func withinEdits(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	switch {
	case a == "" || b == "":
		return len(a)+len(b) <= edits
	case edits == 0 || max(len(a)-len(b), len(b)-len(a)) > edits:
		return false
	}
	edits--
	return withinEdits(a[1:], b[1:], edits) || withinEdits(a[1:], b, edits) || withinEdits(a, b[1:], edits) ||
		len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] && withinEdits(a[2:], b[2:], edits)
}

// passesForLatin reports whether text has letters of another script, all of
// which have a Latin double.
func passesForLatin(text string) bool {
	foreign := func(r rune) bool { return r > unicode.MaxASCII && !unicode.Is(unicode.Latin, r) }
	return strings.ContainsFunc(text, foreign) && !strings.ContainsFunc(latinize(text), foreign)
}
