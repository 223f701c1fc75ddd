package report

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
	"sbx/internal/text/units"
)

// A Desk carries out decisions on the entries of Report.Denied. Each is in
// force at once.
type Desk struct {
	Paths   config.Paths
	Log     *audit.DB
	Command string      // what the lists' history names as the cause; "sbx review" if empty
	Warn    func(error) // told of a change that the history could not take
}

func (d Desk) command() string { return cmp.Or(d.Command, "sbx review") }

// An Outcome says what a decision did.
type Outcome struct {
	Text string
	Undo func() error
}

// A change is the rules that a decision puts in one list.
type change struct {
	list  string
	rules []allowlists.Rule
}

// Digest identifies the rules that Allow would write. Unlike Command, it stays
// the same when another port becomes the busiest.
func (e *Entry) Digest(now time.Time) string {
	lines := []string{e.Host}
	for _, add := range e.additions(now) {
		for _, pattern := range add.patterns {
			lines = append(lines, fmt.Sprintf("%q %q %q %t %d", add.list, pattern, advice.Flags(add.requests), add.private, add.until.Unix()))
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}

// Allow does what the entry's Command does, for ttl unless that is 0.
func (d Desk) Allow(e Entry, ttl time.Duration) (Outcome, error) {
	now := time.Now()
	var changes []change
	for _, add := range e.additions(now) {
		rule := allowlists.Rule{Requests: add.requests, Private: add.private, Expires: add.until}
		if ttl > 0 {
			rule.Expires = now.Add(ttl).Add(time.Second).Truncate(time.Second)
		}
		c := change{list: add.list}
		for _, text := range add.patterns {
			var err error
			if rule.Pattern, err = allowlists.ParsePattern(text); err != nil {
				return Outcome{}, err
			}
			c.rules = append(c.rules, rule)
		}
		changes = append(changes, c)
	}
	if len(changes) == 0 {
		return Outcome{}, fmt.Errorf("no rule would let %s pass", e.Host)
	}
	outcome, err := d.put(e, "allowed", changes)
	if ttl > 0 {
		outcome.Text += " for " + units.Duration(ttl)
	}
	return outcome, err
}

// Deny adds a deny rule for the host, or only for the refused ports if the host
// may be in use on others.
func (d Desk) Deny(e Entry) (Outcome, error) {
	now := time.Now()
	inUse := slices.ContainsFunc(e.open, func(a *asking) bool {
		_, bare := a.target.Addr()
		return bare || a.policy.rules.Decide(allowlists.Query{Target: a.target.WithPort(0), Time: now}).Allowed()
	})
	var changes []change
	for _, a := range e.open {
		text := e.Host
		if inUse && a.target.Port() != 0 {
			text = a.target.String()
		} else if inUse && a != e.open[0] {
			continue
		}
		pattern, err := allowlists.ParsePattern(text)
		if err != nil {
			return Outcome{}, err
		}
		i := slices.IndexFunc(changes, func(c change) bool { return c.list == a.policy.list })
		if i < 0 {
			i, changes = len(changes), append(changes, change{list: a.policy.list})
		}
		if rule := (allowlists.Rule{Pattern: pattern, Deny: true}); !slices.Contains(changes[i].rules, rule) {
			changes[i].rules = append(changes[i].rules, rule)
		}
	}
	return d.put(e, "denied", changes)
}

// Dismiss keeps the host out of reports. It stays denied.
func (d Desk) Dismiss(e Entry) (Outcome, error) {
	return Outcome{"hidden, and still denied", func() error { return d.Log.Undismiss(e.Host) }}, d.Log.Dismiss(e.Host)
}

// put makes all the changes, or takes back those that it made.
func (d Desk) put(e Entry, verb string, changes []change) (Outcome, error) {
	cause := rules.Cause{Command: d.command(), Why: fmt.Sprintf("%s was denied %s", e.Host, units.Count(e.Count, "time"))}
	var undos []func() error
	undo := func() (err error) {
		for _, undo := range slices.Backward(undos) {
			err = errors.Join(err, undo())
		}
		return err
	}
	var done []string
	for _, c := range changes {
		var before, after string
		err := rules.Edit(d.Paths, c.list, cause, d.Warn, func(editor *allowlists.Editor) error {
			before = editor.Text()
			_, err := editor.Put(c.rules...)
			after = editor.Text()
			return err
		})
		if err != nil {
			return Outcome{}, errors.Join(err, undo())
		}
		undos = append(undos, func() error { return d.revert(c.list, before, after) })
		what := c.rules[0].Scope()
		if len(c.rules) > 1 {
			what += " and " + units.Count(len(c.rules)-1, "other port")
		}
		done = append(done, fmt.Sprintf("%s in %s.toml", what, c.list))
	}
	return Outcome{verb + " " + strings.Join(done, ", "), undo}, nil
}

func (d Desk) revert(list, before, after string) error {
	return rules.Edit(d.Paths, list, rules.Cause{Command: d.command(), Why: "taken back"}, d.Warn, func(editor *allowlists.Editor) error {
		if editor.Text() != after {
			return hint.With(fmt.Errorf("%s.toml has changed since", list), "remove the entry with `sbx allow remove` or `sbx deny remove`")
		}
		return editor.SetText(before)
	})
}
