package importer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
)

// ExportFormats returns the formats that Export writes.
func ExportFormats() []Format { return []Format{Claude, Plain} }

// Export writes rules in another form, with notes on what that cannot express.
// An allow rule that would lose its deadline, its methods and paths, or an
// exception, is left out.
func Export(rules []allowlists.Rule, format Format, now time.Time) (text string, notes []string, err error) {
	if !slices.Contains(ExportFormats(), format) {
		return "", nil, fmt.Errorf("sbx cannot write the format %q", format)
	}
	x := exporter{format: format, allowed: []string{}, denied: []string{}, seen: map[string]bool{}}
	rules = live(rules, now)
	var lost []allowlists.Rule
	for _, r := range rules {
		if r.Deny && !x.deny(r) {
			lost = append(lost, r)
		}
	}
	exceptions := indexDenies(lost)
	for _, r := range rules {
		if !r.Deny {
			x.allow(r, exceptions)
		}
	}
	if format == Plain {
		return strings.Join(append(x.allowed, ""), "\n"), x.notes, nil
	}
	var file struct {
		Sandbox struct {
			Network struct {
				Allowed []string `json:"allowedDomains"`
				Denied  []string `json:"deniedDomains"`
			} `json:"network"`
		} `json:"sandbox"`
	}
	file.Sandbox.Network.Allowed, file.Sandbox.Network.Denied = x.allowed, x.denied
	encoded, err := json.MarshalIndent(file, "", "  ")
	return string(encoded) + "\n", x.notes, err
}

func live(rules []allowlists.Rule, now time.Time) []allowlists.Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r allowlists.Rule) bool { return r.Expired(now) })
}

type exporter struct {
	format                 Format
	allowed, denied, notes []string
	seen                   map[string]bool
}

// once appends text to a list that does not have it yet.
func (x *exporter) once(list *[]string, kind, text string) {
	if !x.seen[kind+text] {
		*list, x.seen[kind+text] = append(*list, text), true
	}
}

func (x *exporter) notef(format string, args ...any) {
	x.once(&x.notes, "note ", fmt.Sprintf(format, args...))
}

// formatPattern returns "" if the form has no way to write p.
func (x *exporter) formatPattern(pattern allowlists.Pattern) string {
	switch p := split(pattern); {
	case x.format == Plain && isProse(pattern.String()):
		return pattern.String() + "."
	case x.format == Plain:
	case p.prefix.IsValid() && (!p.prefix.IsSingleIP() || p.prefix.Addr().Is6()):
		return ""
	case p.port == everyPort:
		return p.host
	}
	return pattern.String()
}

// deny writes r, and reports whether the format can express it.
func (x *exporter) deny(r allowlists.Rule) bool {
	if split(r.Pattern).prefix.IsValid() {
		x.notef("broader than the list: an allowed name may resolve to the denied %s", r.Scope())
	}
	text := x.formatPattern(r.Pattern)
	if x.format == Plain || text == "" || !r.Requests.IsZero() {
		x.notef("left out the deny rule %s, which the %s form cannot express", r.Scope(), x.format)
		return false
	}
	if !r.Expires.IsZero() {
		x.notef("the deny rule %s loses its deadline", r.Pattern)
	}
	x.once(&x.denied, "deny ", text)
	return true
}

func (x *exporter) allow(r allowlists.Rule, exceptions denyIndex) {
	text, port := x.formatPattern(r.Pattern), split(r.Pattern).port
	switch exception, _ := exceptions.overlapping(r); {
	case !r.Requests.IsZero():
		x.notef("left out %s: the %s form has no methods or paths, so it would allow every request", r.Scope(), x.format)
		return
	case exception != nil:
		x.notef("left out %s: without the deny rule %s it would allow more", r.Pattern, exception.Scope())
		return
	case !r.Expires.IsZero():
		x.notef("left out %s: the %s form has no deadlines, so it would never expire", r.Pattern, x.format)
		return
	case text == "":
		x.notef("left out %s: the %s form has no ranges or IPv6 addresses", r.Pattern, x.format)
		return
	case x.format == Claude && port == "":
		x.notef("broader than the list: to Claude Code an entry without a port means every port, not only 80 and 443")
	case x.format == Claude && port == everyPort:
		x.notef("%s is written as %s, which sbx would import as ports 80 and 443", r.Pattern, text)
	}
	if r.Private {
		x.notef("%s loses `private`, which the %s form cannot express", r.Pattern, x.format)
	}
	if r.Reason != "" || r.Pinned {
		x.notef("reasons and pins are not exported")
	}
	x.once(&x.allowed, "allow ", text)
}
