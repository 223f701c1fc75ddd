package allowlists

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/hint"
)

// An Origin says where a rule was written.
type Origin struct {
	List string // a list's name, "@" and a preset's name, or a flag
	File string // empty for a preset or a flag
	Line int
}

// String returns "default.toml:7", "preset npm" or "--allow".
func (o Origin) String() string {
	if o.File != "" {
		return fmt.Sprintf("%s:%d", filepath.Base(o.File), o.Line)
	}
	if name, ok := strings.CutPrefix(o.List, "@"); ok {
		return "preset " + name
	}
	return o.List
}

// A Rule allows or denies the targets of a pattern. If the pattern states no
// port, an allow rule covers 80 and 443, and a deny rule every port.
type Rule struct {
	Pattern  Pattern
	Requests Requests // zero for every request, and for what is not HTTP
	Deny     bool
	Private  bool      // the name may resolve to a private address
	Pinned   bool      // `sbx tighten` leaves it alone
	Expires  time.Time // zero for never
	Reason   string    // the author's note
	Origin   Origin
}

// Expired reports whether the rule's time is over.
func (r *Rule) Expired(now time.Time) bool { return !r.Expires.IsZero() && !now.Before(r.Expires) }

// Outlives reports whether r is in force for at least as long as other.
func (r *Rule) Outlives(other *Rule) bool {
	return r.Expires.IsZero() || !other.Expires.IsZero() && !r.Expires.Before(other.Expires)
}

// appliesTo reports whether a rule whose pattern matches counts on that port and
// at that time.
func (r *Rule) appliesTo(port uint16, now time.Time) bool {
	return (r.Deny || r.Pattern.ports != unstated || isWebPort(port)) && !r.Expired(now)
}

// ParseRule reads a rule as people write it. The notices say if a URL was read
// as its host, and if the rule allows more or less than it seems to.
func ParseRule(text string, deny bool, origin Origin) (rule Rule, notices []string, err error) {
	rule = Rule{Deny: deny, Origin: origin}
	notice, warning, err := rule.setHost(text)
	if err != nil {
		return Rule{}, nil, err
	}
	return rule, slices.DeleteFunc([]string{notice, warning}, func(s string) bool { return s == "" }), nil
}

// setHost sets the pattern. It returns a notice if text means something other than
// it seems to, and a warning if the rule is broad.
func (r *Rule) setHost(text string) (notice, warning string, err error) {
	if len(text) > maxInput {
		return "", "", errTooLong
	}
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "@") {
		return "", "", hint.With(fmt.Errorf("%q is a preset, not a host", text),
			fmt.Sprintf("a preset can only be allowed: in a list, write include = [%q]", text))
	}
	u, isURL := splitURL(text)
	if isURL {
		r.Pattern, err = u.pattern()
		notice = fmt.Sprintf("%q is read as %q", u, r.Pattern)
	} else {
		r.Pattern, err = ParsePattern(text)
	}
	if err == nil && !r.Deny {
		warning, err = checkBreadth(r.Pattern)
	}
	if p := r.Pattern; !r.Deny && (isLocalhost(p.name) || p.prefix.Addr().IsLoopback()) {
		notice = loopbackNotice(p)
	}
	return notice, warning, err
}

// loopbackNotice is for whoever expects the rule p to open the host's loopback.
func loopbackNotice(p Pattern) string {
	port := "PORT"
	if p.ports > 0 {
		port = strconv.Itoa(int(p.ports))
	}
	return fmt.Sprintf("%q is unlikely to help: a sandbox has a loopback of its own; to reach a port of the host's, use `sbx run --host-port %s`", p, port)
}
