package advice

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/text/units"
)

// An Explanation says what a person can do about a denial.
type Explanation struct {
	Command string // an `sbx allow add` line, safe to paste; empty if none would help
	Note    string // a near miss, or another cause
	Preset  string // the name, without "@", of a preset that covers the target
}

// Lines words e for a client inside a sandbox.
func (e Explanation) Lines() (lines []string) {
	if e.Note != "" {
		lines = append(lines, e.Note)
	}
	if e.Preset != "" {
		lines = append(lines, fmt.Sprintf("the preset %q covers it", e.Preset))
	}
	if e.Command != "" {
		lines = append(lines, "to allow it, run this outside the sandbox: "+e.Command)
	}
	return lines
}

// Explain says why q was denied for reason, going by rules. If q has a request,
// the command allows that method and path and no more. It edits list.
func Explain(rules *allowlists.Set, q allowlists.Query, reason allowlists.Reason, list List) Explanation {
	d := denial{rules: rules, target: q.Target, now: q.Time, list: list}
	if d.now.IsZero() {
		d.now = time.Now()
	}
	var e Explanation
	if q.Request != nil {
		e = d.explainRequest(q.Request)
	} else {
		e = d.explain(reason)
	}
	if list.Name == "" && e.Command != "" {
		fix := "give it one with --list"
		if rule, plain := strings.CutPrefix(e.Command, "sbx allow add "); plain && !strings.Contains(rule, " ") {
			fix = "start it with --allow " + rule
		}
		e.Command, e.Note = "", strings.TrimPrefix(e.Note+"; the run reads no list of yours, so "+fix, "; ")
	}
	return e
}

// A denial is a denied target, with the rules that are in force now.
type denial struct {
	rules  *allowlists.Set
	target allowlists.Target
	now    time.Time
	list   List
}

func (d denial) decide(w allowlists.Waiver, r *allowlists.Request) allowlists.Decision {
	return d.rules.Decide(allowlists.Query{Target: d.target, Time: d.now, Waiver: w, Request: r})
}

func (d denial) explain(reason allowlists.Reason) Explanation {
	current := d.decide(allowlists.NoWaiver, nil)
	inOtherConnection := reason == allowlists.ReasonServerName || reason == allowlists.ReasonHostHeader
	switch {
	case reason == allowlists.ReasonServe:
		return notef("no rule lets a sandbox reach `sbx serve`")
	case reason == allowlists.ReasonSelf:
		return notef("that is the proxy's own address, which no rule opens")
	case reason == allowlists.ReasonTooManyNames:
		return notef("the run has looked up more names than it has addresses for; a new run starts afresh")
	case current.Reason == allowlists.ReasonDenied:
		return Explanation{Note: Overruling(current.Rule)}
	case reason == allowlists.ReasonRequest || reason == allowlists.ReasonUninspectable || reason == allowlists.ReasonCredential:
		return d.explainInspected(reason, current)
	case d.target.Local():
		return Explanation{Note: hostPortNote(d.target.Pattern().Port())}
	case reason == allowlists.ReasonDenied && current.Allowed():
		return notef("a deny rule covered it, or the address that it resolved to")
	case reason == allowlists.ReasonPrivateAddress:
		return d.explainPrivate(current)
	case inOtherConnection && current.Inspect:
		return notef("it has rules about requests, so it cannot be reached on a connection to another host")
	case inOtherConnection && current.Allowed():
		return notef("%s covers it, but no rule passes HTTP or TLS that cannot be checked, "+
			"or a name in an intercepted connection to another host; `sbx log` has the cause", cite(current.Rule))
	case current.Allowed():
		return notef("it is allowed now, by %s", cite(current.Rule))
	}
	return d.explainUnlisted(reason, current.Rule)
}

// explainUnlisted is for a target that no live rule matches. expired may be nil.
func (d denial) explainUnlisted(reason allowlists.Reason, expired *allowlists.Rule) Explanation {
	limits := d.limitsToKeep(expired)
	e := Explanation{Command: d.addCommand(Flags(limits)...)}
	if limits.IsZero() {
		e.Preset = presetFor(d.target)
	}
	switch {
	case reason == allowlists.ReasonServerName:
		e.Note = "a TLS handshake asked for this name in a tunnel to another host"
	case reason == allowlists.ReasonHostHeader:
		e.Note = "an HTTP request asked for this name on a connection to another host"
	case expired != nil:
		e.Note = fmt.Sprintf("%s expired %s ago", cite(expired), units.Duration(d.now.Sub(expired.Expires)))
	case isLinkLocal(d.target):
		e.Note = "be careful: cloud machines hand out their credentials at such addresses"
	default:
		e.Note = d.nearMiss()
	}
	return e
}

// limitsToKeep returns the methods and paths that allowing the target outright
// would override: those of an expired rule, or of one for the other web port.
func (d denial) limitsToKeep(expired *allowlists.Rule) allowlists.Requests {
	r := expired
	if port := d.target.Port(); r == nil && (port == portHTTP || port == portHTTPS) {
		r = d.rules.Coverage(d.target.Pattern(), d.now).Rule
	}
	if r == nil {
		return allowlists.Requests{}
	}
	return r.Requests
}

func (d denial) explainPrivate(current allowlists.Decision) Explanation {
	if slices.ContainsFunc(d.rules.Matching(d.target, d.now), func(r allowlists.Rule) bool { return r.Private && !r.Deny }) {
		return notef("it resolves to a link-local or cloud metadata address, which only a rule for that address opens")
	}
	flags := []string{"--private"}
	if current.Allowed() {
		flags = append(Flags(current.Rule.Requests), flags...)
		if until := current.Rule.Expires; !until.IsZero() { // or following the advice would make the grant permanent
			flags = append(flags, "--until", until.UTC().Format(time.RFC3339))
		}
	}
	return Explanation{Command: d.addCommand(flags...), Note: "it resolves to a private address"}
}

// explainInspected explains a denial on a host whose requests are read, without
// knowing the request. It suggests no command, which could only override all limits.
func (d denial) explainInspected(reason allowlists.Reason, current allowlists.Decision) Explanation {
	switch r := d.requestRule(current); {
	case reason == allowlists.ReasonCredential:
		return notef("the host has a secret, and the request carried another credential; if that is meant, run with --foreign-credentials")
	case reason == allowlists.ReasonUninspectable && r == nil:
		return notef("the host had a secret or a request rule, so only HTTP that sbx can read may pass")
	case reason == allowlists.ReasonUninspectable:
		return notef("%s is about requests, so only HTTP that sbx can read may pass", cite(r))
	case r == nil:
		return notef("a rule about methods or paths refused it, but none is in force there now")
	case r.Deny:
		return notef("some requests are denied there: %s", Overruling(r))
	default:
		return notef("only some requests are allowed there, such as %s; allow more with `%s`",
			cite(r), d.addCommand("--methods", "METHOD", "--paths", "/PATH"))
	}
}

// requestRule returns a rule that makes current.Inspect true, or nil.
func (d denial) requestRule(current allowlists.Decision) *allowlists.Rule {
	if current.Allowed() && !current.Rule.Requests.IsZero() {
		return current.Rule
	}
	for _, r := range d.rules.Matching(d.target, d.now) {
		if r.Deny && !r.Requests.IsZero() {
			return &r
		}
	}
	return nil
}

func (d denial) explainRequest(r *allowlists.Request) Explanation {
	var note string
	switch current := d.decide(allowlists.NoWaiver, r); {
	case current.Allowed():
		return notef("it is allowed now, by %s", cite(current.Rule))
	case current.Reason != allowlists.ReasonRequest:
		// Perhaps a waiver let the connection pass, and a deny rule met the request.
		if waived := d.decide(allowlists.Approval, r); waived.Reason == allowlists.ReasonRequest && waived.Rule.Deny {
			return Explanation{Note: Overruling(waived.Rule)}
		}
		e := d.explain(current.Reason)
		if e.Command == "" {
			return e
		}
		note = e.Note
	case current.Rule.Deny:
		return Explanation{Note: Overruling(current.Rule)}
	default:
		note = "only some requests are allowed there, such as " + cite(current.Rule)
	}
	// The agent chose the path: a star in it must not become a wildcard.
	narrow, err := allowlists.ParseRequests([]string{r.Method}, []string{strings.ReplaceAll(r.Path.String(), "*", "%2A")})
	if err != nil || narrow.Methods()[0] != r.Method {
		return Explanation{Note: note}
	}
	return Explanation{Command: d.addCommand(Flags(narrow)...), Note: note}
}

func (d denial) addCommand(flags ...string) string {
	return ruleCommand("allow", "add", d.target.Pattern(), d.list, flags)
}

func notef(format string, args ...any) Explanation {
	return Explanation{Note: fmt.Sprintf(format, args...)}
}

// cite returns a rule and where it was written.
func cite(r *allowlists.Rule) string { return fmt.Sprintf("%q (%s)", r.Scope(), r.Origin) }
