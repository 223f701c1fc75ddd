package allowlists

import (
	"fmt"
	"strings"
	"time"
)

// Ineffective returns a warning if r is an allow rule whose methods and paths
// limit nothing, since a live rule allows every request to its hosts, or "".
func (s *Set) Ineffective(r Rule, now time.Time) string {
	if r.Deny || r.Requests.IsZero() || r.Expired(now) {
		return ""
	}
	broader := func(port uint16) *Rule { return s.matchHosts(r.Pattern, port, now).plainAllow() }
	ports := []uint16{portHTTPS, portHTTP}
	if port := r.Pattern.Port(); port != 0 {
		ports = []uint16{port}
	}
	for _, port := range ports {
		wide := broader(port)
		if wide == nil {
			continue
		}
		where := ""
		if !wide.Pattern.EveryPort() && wide.Pattern.ports != r.Pattern.ports && r.Pattern.Port() == 0 {
			where = fmt.Sprintf(" on port %d", port)
		}
		return fmt.Sprintf("%q has no effect%s: %q (%s) allows every request there; remove that, or deny the requests that must not pass",
			r.Scope(), where, wide.Pattern, wide.Origin)
	}
	return ""
}

// ineffective returns a notice for each rule that Ineffective warns of, but only
// one for each preset, whose rules the user cannot edit.
func (s *Set) ineffective(now time.Time) (notices []string) {
	if !s.hasRequestRules {
		return nil
	}
	reported := map[Origin]bool{}
	for _, r := range s.rules {
		origin := r.Origin
		if origin.File == "" {
			origin.Line = 0
		}
		if strings.HasPrefix(origin.List, "@") && !strings.HasSuffix(origin.List, "-readonly") {
			continue // its limits only keep it narrow, and nobody has chosen it for them
		}
		if warning := s.Ineffective(r, now); warning != "" && !reported[origin] {
			notices, reported[origin] = append(notices, fmt.Sprintf("%s: %s", r.Origin, warning)), true
		}
	}
	return notices
}
