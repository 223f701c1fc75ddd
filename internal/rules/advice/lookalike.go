package advice

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"
)

// A domain is the part of a name that somebody registered.
type domain struct {
	label, suffix string
	skeleton      string // of the label
	hosted        bool   // the suffix is a hosting service's, not a registry's
}

func (d domain) String() string { return d.label + "." + d.suffix }

// domainsOf returns the domain of host at its registry, and before that the
// one at a hosting service, if it has one.
func domainsOf(host string) []domain {
	var domains []domain
	for {
		suffix, icann := publicsuffix.PublicSuffix(host)
		hosted := !icann && strings.Contains(suffix, ".")
		if prefix, ok := strings.CutSuffix(host, "."+suffix); ok {
			label := prefix[strings.LastIndexByte(prefix, '.')+1:]
			domains = append(domains, domain{label, suffix, skeleton(label), hosted})
		}
		if !hosted {
			return domains
		}
		label, parent, _ := strings.Cut(suffix, ".")
		if next, icann := publicsuffix.PublicSuffix(parent); next == parent && (icann || !strings.Contains(next, ".")) {
			return append(domains, domain{label, parent, skeleton(label), false})
		}
		host = parent
	}
}

// lookAlike says which known name host imitates, or returns "".
func lookAlike(host string, own *Known) string {
	if cdnHosts().covers(host) {
		return ""
	}
	presets := presetDomains()
	for _, d := range domainsOf(host) {
		if own.has[d] || presets.has[d] || !d.hosted && genuineHosts().covers(host) {
			continue
		}
		prefix := "." + strings.ReplaceAll(strings.TrimSuffix(host, d.suffix), "-", ".")
		reason := ""
		for _, m := range []*Known{own, presets} {
			for known := range m.near(d, prefix) {
				if how := resemblance(d, prefix, known); how != "" && known.suffix == d.suffix {
					return fmt.Sprintf(how, known.String()) // none is closer
				} else if how != "" && reason == "" {
					reason = fmt.Sprintf(how, known.String())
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

// resemblance says how d resembles known, as a format for known's name, or returns "".
// prefix is the host before d's suffix, with dots for hyphens and at both ends.
func resemblance(d domain, prefix string, known domain) string {
	sameSuffix := d.suffix == known.suffix
	switch {
	case !known.hosted && strings.Contains(prefix, "."+strings.ReplaceAll(known.label, "-", ".")+"."+known.suffix+"."):
		return "it has %q in its name, but belongs to another domain"
	case (d.hosted || known.hosted) && !sameSuffix:
		return ""
	case d.label != known.label && d.skeleton == known.skeleton && (sameSuffix || len(known.label) >= 4):
		return "it is spelled to look like %q"
	case d.label == known.label && isDistinctive(known.label):
		return "it is %q with another suffix"
	case d.label != known.label && isTypo(d.label, known.label, sameSuffix):
		return "it is a letter or two away from %q"
	}
	return ""
}

// isDistinctive leaves out the short and plain words that many owners share.
func isDistinctive(label string) bool {
	return len(label) >= 4 && label != "docs" && label != "example"
}

// isTypo is stricter about a short label, since many unrelated names are close to one.
func isTypo(label, known string, sameSuffix bool) bool {
	sameEnds := label[0] == known[0] && label[len(label)-1] == known[len(known)-1]
	switch n := len(known); {
	case n >= 9, n >= 6 && sameSuffix && sameEnds:
		return withinEdits(label, known, 2)
	case n >= 6, n >= 4 && sameSuffix:
		return withinEdits(label, known, 1) || len(label) == n && sameSuffix && n < 6 && isSwap(label, known)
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

// withinEdits counts an insertion, a deletion, a change and a swap of neighbours
// as one edit each. It gives up early, unlike a full edit distance.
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
// which look like a Latin one.
func passesForLatin(text string) bool {
	foreign := func(r rune) bool { return r > unicode.MaxASCII && !unicode.Is(unicode.Latin, r) }
	return strings.ContainsFunc(text, foreign) && !strings.ContainsFunc(latinize(text), foreign)
}
