package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
	"sbx/internal/text/printable"
)

// maxPorts is how many ports a suggested command names. An agent must not widen it by trying more.
const maxPorts = 12

// An addition is what one `sbx allow add` would put in one list.
type addition struct {
	list     advice.List
	limits   advice.Limits       // those in force beside the list
	requests allowlists.Requests // the limits of the grant that it amends or renews
	private  bool
	until    time.Time // the end of the grant that it amends, if that has one
	patterns []string
}

// advise fills in what a person can do about the entry's open denials.
func (e *Entry) advise(now time.Time) {
	top := e.open[0]
	e.Cautions = top.policy.known().Cautions(top.target)
	e.addNote(top.withdrawnBy(e.withdrawals))
	for _, a := range e.open[:min(len(e.open), maxPorts)] {
		if a.target.Port() == 0 && a != top {
			continue
		}
		given := a.advice(now)
		e.addNote(given.Note)
		if e.Preset == "" {
			e.Preset = given.Preset
		}
	}
	var commands []string
	for _, add := range e.additions(now) {
		flags := advice.Flags(add.requests)
		if add.private {
			flags = append(flags, "--private")
		}
		if !add.until.IsZero() {
			flags = append(flags, "--until", add.until.UTC().Format(time.RFC3339))
		}
		if len(add.patterns) == maxPorts && len(e.Ports) > maxPorts {
			e.addNote(fmt.Sprintf("it was tried on %d ports, and the command opens only %d", len(e.Ports), maxPorts))
		}
		if overridden := add.overrides(); overridden != nil { // never dropped, as other notes may be
			e.Notes = append(e.Notes, fmt.Sprintf("be careful: the command allows every request, which lifts the limits of %q (%s)", overridden.Scope(), overridden.Origin))
		}
		commands = append(commands, addCommand(add.list, add.patterns, flags...))
	}
	e.Command = strings.Join(commands, " && ")
}

// withdrawnBy names the edit that took away the rule which a had relied on, or returns "".
func (a *denialGroup) withdrawnBy(withdrawals []rules.Withdrawal) string {
	for _, w := range withdrawals {
		d := w.Rules.Decide(allowlists.Query{Target: a.target, Time: a.last})
		if d.Allowed() && !w.Time.After(a.last) && slices.Contains(a.policy.rules.Lists(), w.List) {
			rule := d.Rule.Scope()
			if d.Rule.Origin.File == "" {
				rule = d.Rule.Origin.List // a preset
			}
			return fmt.Sprintf("%q allowed it until `%s` changed %s.toml on %s", rule, w.Command, w.List, w.Time.Format("2006-01-02 15:04"))
		}
	}
	return ""
}

func (a *denialGroup) private() bool { return a.reason == allowlists.ReasonPrivateAddress }

func (a *denialGroup) advice(now time.Time) advice.Explanation {
	if a.advised == nil {
		a.advised = new(a.explain(now))
	}
	return *a.advised
}

func (a *denialGroup) explain(now time.Time) advice.Explanation {
	reason := a.reason
	if a.private() && a.guarded.IsValid() && !a.target.Local() && !opensWithPrivate(a) {
		return advice.Explanation{Note: fmt.Sprintf("it resolves to %s, a link-local or cloud metadata address, which --private does not open", a.guarded)}
	} else if reason == allowlists.ReasonTooManyNames {
		reason = allowlists.ReasonUnlisted // as it is now
	}
	return a.policy.explain(a.target, reason, now)
}

func opensWithPrivate(a *denialGroup) bool {
	trial := allowlists.NewSet([]allowlists.Rule{{Pattern: a.target.Pattern(), Private: true}})
	return trial.Decide(allowlists.Query{Target: a.target, Address: &allowlists.Address{IP: a.guarded, Own: true}}).Allowed()
}

// additions returns the least that would let all the open denials pass.
func (e *Entry) additions(now time.Time) []addition {
	var adds []addition
	for _, a := range e.open {
		sameList := func(add addition) bool { return add.list == a.policy.list }
		// A rule for any port allows the look-up, and connections come first.
		if a.target.Port() == 0 && slices.ContainsFunc(adds, sameList) || a.advice(now).Command == "" {
			continue
		}
		want := addition{list: a.policy.list, limits: a.policy.limits, private: a.private()}
		if d := a.policy.decide(a.target, now); d.Allowed() {
			want.until, want.requests = d.Rule.Expires, d.Rule.Requests
		} else if d.Reason == allowlists.ReasonExpired {
			want.requests = d.Rule.Requests
		}
		i := slices.IndexFunc(adds, func(add addition) bool {
			return sameList(add) && add.private == want.private && add.requests == want.requests && add.until.Equal(want.until)
		})
		if i < 0 {
			i, adds = len(adds), append(adds, want)
		}
		adds[i].cover(a.target)
	}
	return adds
}

func (add *addition) cover(t allowlists.Target) {
	pattern := t.Pattern().String()
	if add.requests.IsZero() && t.Port() != 0 && add.limits.OverriddenBy(t.Pattern()) != nil { // on the other web port
		pattern = t.Exactly().String()
	}
	if len(add.patterns) < maxPorts && !slices.Contains(add.patterns, pattern) {
		add.patterns = append(add.patterns, pattern)
	}
}

// overrides returns a rule whose methods and paths would no longer hold, or nil.
func (add *addition) overrides() *allowlists.Rule {
	for _, text := range add.patterns {
		if p, err := allowlists.ParsePattern(text); err == nil && add.requests.IsZero() {
			if overridden := add.limits.OverriddenBy(p); overridden != nil {
				return overridden
			}
		}
	}
	return nil
}

// addCommand writes an `sbx allow add` line in which no pattern can pass for a flag.
func addCommand(list advice.List, patterns []string, flags ...string) string {
	flags = list.With(flags...)
	args := slices.Concat(patterns, flags)
	if strings.HasPrefix(patterns[0], "-") {
		args = slices.Concat(flags, []string{"--"}, patterns)
	}
	return "sbx allow add " + printable.Command(args)
}
