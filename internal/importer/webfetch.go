package importer

import (
	"fmt"
	"path"
	"strings"

	"sbx/allowlists"
)

// readPermissions takes the rules for Claude Code's WebFetch tool, where deny
// beats ask, and ask beats allow.
func (s settings) readPermissions(permissions member) {
	fetches := map[string][]entry{}
	for _, m := range s.members(permissions) {
		if m.key != "allow" && m.key != "ask" && m.key != "deny" {
			continue
		}
		for _, e := range s.entries(m.key == "deny", m) {
			tool, argument, _ := strings.Cut(strings.TrimSpace(e.text), "(")
			domain, named := strings.CutPrefix(strings.TrimSuffix(argument, ")"), "domain:")
			switch whole := argument == "" || argument == "*)"; {
			case !namesWebFetch(m.key, tool):
				s.notef(s.at(0), "permissions for tools other than WebFetch were not imported")
			case named:
				fetches[m.key] = append(fetches[m.key], entry{text: strings.TrimSpace(domain), at: e.at})
			case whole && m.key != "allow":
				fetches["all"] = append(fetches["all"], e)
			default:
				s.unsupported(m.key == "deny", e.at, fmt.Errorf("%.80q names no domain", e.text))
			}
		}
	}
	for _, e := range fetches["deny"] {
		s.addDenied(e) // Claude Code gives these to its sandbox too
	}
	if all := fetches["all"]; len(all) > 0 {
		s.notef(all[0].at, "this holds back the whole WebFetch tool, so the hosts allowed for it were skipped")
		return
	}
	s.allowFetches(fetches["allow"], fetches["ask"])
}

func (s settings) allowFetches(allowed, asked []entry) {
	var askRules []allowlists.Rule
	for _, e := range asked {
		rule, _, err := allowlists.ParseRule(e.text, true, allowlists.Origin{})
		if err != nil {
			s.notef(e.at, "Claude Code asks about %.80q, which sbx cannot read, so the hosts allowed for WebFetch were skipped", e.text)
			return
		}
		askRules = append(askRules, rule)
		s.notef(e.at, "skipped %q, about which Claude Code asks; `sbx run --mode ask` asks about every unlisted host", rule.Pattern)
	}
	index := indexDenies(askRules)
	for _, e := range allowed {
		if rule, _, err := allowlists.ParseRule(e.text, false, allowlists.Origin{}); err == nil {
			if ask, _ := index.overlapping(rule); ask != nil {
				s.notef(e.at, "skipped %q, because Claude Code asks about %q", rule.Pattern, ask.Pattern)
				continue
			}
		}
		s.notef(s.at(0), "a host allowed for WebFetch is now open to every program in the sandbox")
		s.add(allow, e)
	}
}

// namesWebFetch reports whether a permission is about that tool. Only deny and ask take a star.
func namesWebFetch(list, tool string) bool {
	tool = strings.TrimSpace(tool)
	matched, _ := path.Match(tool, "WebFetch")
	return strings.EqualFold(tool, "WebFetch") || matched && list != "allow"
}
