package allowlists

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// Advice is what a person can do about a refusal.
type Advice struct {
	Command string // an `sbx allow add` line, safe to paste; empty if none would help
	Note    string // a near miss, or another explanation
	Preset  string // the name, without "@", of a preset that covers the target
}

// Advise explains why t was refused for reason. list is the editable list in
// force, which the command names unless it is "" or the default one.
func (s *Set) Advise(t Target, reason Reason, list string, now time.Time) Advice {
	m := s.match(t, now)
	switch {
	case reason == ReasonServe:
		return Advice{Note: "no rule lets a sandbox reach `sbx serve`"}
	case reason == ReasonSelf:
		return Advice{Note: "that is the proxy's own address, which no rule opens"}
	case reason == ReasonTooManyNames:
		return Advice{Note: "the run has looked up more names than it has addresses for; a new run starts afresh"}
	case m.deny != nil:
		return Advice{Note: m.deny.Overruling()}
	case reason == ReasonRequest || reason == ReasonUninspectable || reason == ReasonCredential:
		return adviseInspected(t, reason, m, list)
	case t.Local():
		return Advice{Note: hostPortAdvice(t.Pattern())}
	case reason == ReasonDenied && m.allow != nil:
		return Advice{Note: "a deny rule covered it, or the address that it resolved to"}
	case reason == ReasonPrivateAddress:
		return advisePrivate(t, m, list)
	case m.inspecting() != nil && (reason == ReasonServerName || reason == ReasonHostHeader):
		return Advice{Note: "it has rules about requests, so it cannot be reached on a connection to another host"}
	case m.allow != nil && (reason == ReasonServerName || reason == ReasonHostHeader):
		return Advice{Note: fmt.Sprintf("%q (%s) covers it, but no rule passes HTTP or TLS that cannot be checked, "+
			"or a name in an intercepted connection to another host; `sbx log` has the cause", m.allow.Scope(), m.allow.Origin)}
	case m.allow != nil:
		return Advice{Note: fmt.Sprintf("it is allowed now, by %q (%s)", m.allow.Scope(), m.allow.Origin)}
	}
	a := Advice{Command: command(list, "allow", "add", t.Pattern().String()), Preset: presetFor(t)}
	if r := s.limitToKeep(t, m, now); r != nil {
		a = Advice{Command: addCommand(list, t.Pattern(), r.Requests)}
	}
	switch {
	case reason == ReasonServerName:
		a.Note = "a TLS handshake asked for this name in a tunnel to another host"
	case reason == ReasonHostHeader:
		a.Note = "an HTTP request asked for this name on a connection to another host"
	case m.expired != nil:
		a.Note = fmt.Sprintf("%q (%s) expired %s ago", m.expired.Scope(), m.expired.Origin, units.Duration(now.Sub(m.expired.Expires)))
	case t.addr.IsValid() && scopeOf(t.addr) == linkLocal:
		a.Note = "be careful: cloud machines hand out their credentials at such addresses"
	default:
		a.Note = s.nearMiss(t, now)
	}
	a.Note = s.withListNote(a.Note)
	return a
}

// withListNote adds to note if editing a list would not be enough.
func (s *Set) withListNote(note string) string {
	if len(s.orEmpty().lists) > 0 && s.EditableList() == "" {
		return strings.TrimPrefix(note+"; only presets are in force, so the run also needs --list "+DefaultList, "; ")
	}
	return note
}

// hostPortAdvice is for whoever expects a rule to open the host's loopback.
func hostPortAdvice(p Pattern) string {
	port := "PORT"
	if p.ports > 0 {
		port = strconv.Itoa(int(p.ports))
	}
	return "a sandbox has a loopback of its own; to reach a port of the host's, use `sbx run --host-port " + port + "`"
}

// Overruling says that the deny rule r wins, and how to lift it.
func (r *Rule) Overruling() string {
	note := fmt.Sprintf("the deny rule %q (%s) beats every allow rule", r.Scope(), r.Origin)
	if r.Origin.File != "" && checkListName(r.Origin.List) == nil {
		note += "; lift it with `" + command(r.Origin.List, append([]string{"deny", "remove", r.Pattern.String()}, r.Requests.Flags()...)...) + "`"
	}
	return note
}

func advisePrivate(t Target, m matches, list string) Advice {
	if m.private != nil {
		return Advice{Note: "it resolves to a link-local or cloud metadata address, which only a rule for that address opens"}
	}
	args, limits := []string{"--private"}, Requests{}
	if m.allow != nil {
		limits = m.allow.Requests
	}
	if m.allow != nil && !m.allow.Expires.IsZero() { // or following the advice would make the grant permanent
		args = append(args, "--until", m.allow.Expires.UTC().Format(time.RFC3339))
	}
	return Advice{Command: addCommand(list, t.Pattern(), limits, args...), Note: "it resolves to a private address"}
}

// EditableList returns the list in force that advice should name: the default
// one if it is in force, or else the first that is not a preset, or "".
func (s *Set) EditableList() string {
	own := slices.DeleteFunc(s.Lists(), func(name string) bool { return strings.HasPrefix(name, "@") })
	if slices.Contains(own, DefaultList) {
		return DefaultList
	}
	return cmp.Or(own...)
}

func command(list string, args ...string) string {
	if list != "" && list != DefaultList {
		args = append(args, "--list", list)
	}
	return "sbx " + printable.Command(args)
}

// nearMiss names an allow rule that a person might expect to cover t.
func (s *Set) nearMiss(t Target, now time.Time) string {
	other := t
	other.port = portHTTPS
	if r := s.match(other, now).allow; r != nil {
		return fmt.Sprintf("%q is allowed, but does not cover port %d", r.Scope(), t.port)
	}
	if s == nil || t.addr.IsValid() {
		return ""
	}
	allowed := func(name string) *Rule {
		for _, ports := range [...]ports{ports(t.port), unstated, everyPort} {
			if r := s.index[Pattern{name: name, ports: ports}].anyAllow(); r != nil && !r.Expired(now) {
				return r
			}
		}
		return nil
	}
	if r := allowed("." + t.host); r != nil {
		return fmt.Sprintf("%q is allowed, but does not cover %q itself", r.Pattern, t.host)
	}
	if r := allowed("www." + t.host); r != nil {
		return fmt.Sprintf("%q is allowed, but is another name", r.Pattern)
	}
	for _, parent, ok := strings.Cut(t.host, "."); ok; _, parent, ok = strings.Cut(parent, ".") {
		if r := allowed(parent); r != nil {
			return fmt.Sprintf("%q is allowed, but does not cover names below it", r.Pattern)
		}
	}
	return ""
}
