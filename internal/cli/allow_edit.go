package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// A side is the half of a list that `sbx allow` or `sbx deny` edits.
type side struct {
	name, done string
	deny       bool
}

var (
	allowSide = side{"allow", "allowed", false}
	denySide  = side{"deny", "denied", true}
)

func sideOf(r *allowlists.Rule) side {
	if r.Deny {
		return denySide
	}
	return allowSide
}

func editedListFlag() cli.Flag {
	return &cli.GenericFlag{Name: "list", Value: &once{value: allowlists.DefaultList}, Usage: "edit the allowlist `NAME`"}
}

func editedList(c *cli.Context) string { return strings.TrimSuffix(c.String("list"), ".toml") }

func entryFlags() []cli.Flag {
	return append(requestFlags(),
		&cli.StringFlag{Name: "ttl", Usage: "let the entry expire after `DURATION`, such as 90s, 2h or 7d"},
		&cli.StringFlag{Name: "until", Usage: "let the entry expire at `TIME`, such as 2027-01-07 or \"2027-01-07 18:00\""},
		editedListFlag(),
		&cli.StringFlag{Name: "reason", Usage: "keep `TEXT` with the entry"},
	)
}

func editList(c *cli.Context, change func(*allowlists.Editor) error) error {
	paths, err := config.Locate()
	if err != nil {
		return err
	}
	list := editedList(c)
	existed := listExists(paths, list)
	err = rules.Edit(paths, list, rules.Cause{Command: commandLine(c), Why: c.String("reason")}, warnOn(c), change)
	if !existed && listExists(paths, list) && slices.Contains(allowlists.Presets(), list) {
		notice(c, "the new list %s started out by including the preset @%[1]s", list)
	}
	return err
}

// warnOn returns a function that prints an error which does not end the command.
func warnOn(c *cli.Context) func(error) {
	return func(err error) { printError(c.App.ErrWriter, err) }
}

func listExists(paths config.Paths, name string) bool {
	_, err := os.Lstat(filepath.Join(paths.Lists(), name+".toml"))
	return err == nil
}

// parseEntries reads all the arguments before anything is changed.
func parseEntries(c *cli.Context, s side) (rules []allowlists.Rule, presets, notices []string, err error) {
	if !c.Args().Present() {
		return nil, nil, nil, usagef(c, "name at least one host")
	}
	requests, err := parseRequestFlags(c)
	if err != nil {
		return nil, nil, nil, err
	}
	for _, arg := range c.Args().Slice() {
		if preset, ok := strings.CutPrefix(arg, "@"); ok && !s.deny {
			if !requests.IsZero() {
				return nil, nil, nil, usagef(c, "%w", hint.With(errors.New("a preset takes no --methods or --paths"), "name its hosts"))
			}
			presets = append(presets, preset)
			continue
		}
		rule, remarks, err := allowlists.ParseRule(arg, s.deny, allowlists.Origin{})
		if err != nil {
			return nil, nil, nil, usagef(c, "%w", err)
		}
		rule.Requests = requests
		rules, notices = append(rules, rule), append(notices, remarks...)
	}
	return rules, presets, notices, nil
}

// parseExpiry returns a function, so that time spent waiting for the list's
// lock does not count against --ttl.
func parseExpiry(c *cli.Context) (func() time.Time, error) {
	switch {
	case c.IsSet("ttl") && c.IsSet("until"):
		return nil, usagef(c, "give --ttl or --until, not both")
	case c.IsSet("ttl"):
		ttl, err := units.ParseDuration(c.String("ttl"))
		if err != nil {
			return nil, usagef(c, "--ttl: %w", err)
		}
		step := time.Second
		if ttl < time.Hour {
			step = 10 * time.Millisecond
		}
		return func() time.Time { return time.Now().Add(ttl).Add(step).Truncate(step) }, nil
	case c.IsSet("until"):
		until, err := units.ParseTime(c.String("until"), time.Now())
		if err != nil {
			return nil, usagef(c, "--until: %w", err)
		} else if !until.After(time.Now()) {
			return nil, usagef(c, "--until: %s has passed", until.Format(time.RFC3339))
		}
		return func() time.Time { return until }, nil
	}
	return func() time.Time { return time.Time{} }, nil
}

func addEntries(c *cli.Context, s side) error {
	rules, presets, notices, err := parseEntries(c, s)
	if err != nil {
		return err
	}
	expiry, err := parseExpiry(c)
	if err != nil {
		return err
	}
	if len(presets) > 0 && slices.ContainsFunc([]string{"ttl", "until", "reason", "private", "pin"}, c.IsSet) {
		return usagef(c, "%w", hint.With(errors.New("a preset takes no --ttl, --until, --reason, --private or --pin"),
			fmt.Sprintf("for one run, use `sbx run --allow %s`; or add its hosts by name", printable.Word("@"+presets[0]))))
	}
	var lines []string
	var changes []allowlists.Change
	var now time.Time
	err = editList(c, func(e *allowlists.Editor) (err error) {
		for _, preset := range presets {
			added, err := e.Include(preset)
			if err != nil {
				return err
			}
			lines = append(lines, describeInclude(preset, added, editedList(c)))
		}
		expires := expiry()
		now = time.Now()
		for i := range rules {
			rules[i].Expires, rules[i].Reason, rules[i].Private = expires, c.String("reason"), c.Bool("private")
			rules[i].Pinned = c.Bool("pin")
		}
		changes, err = e.Put(rules...)
		return err
	})
	if err != nil {
		return err
	}
	for _, change := range changes {
		lines = append(lines, describeChange(change, now))
	}
	fmt.Fprintln(c.App.Writer, strings.Join(lines, "\n"))
	for _, text := range notices {
		notice(c, "%s", text)
	}
	if set := rulesAfterEdit(c); !s.deny {
		rules = append(rules, presetRules(c, presets)...)
		noticeOverruled(c, set, rules)
		noticeLimits(c, set, rules)
	}
	return nil
}

func presetRules(c *cli.Context, presets []string) (rules []allowlists.Rule) {
	for _, preset := range presets {
		set, _ := allowlists.Load(allowlists.Source{Lists: []string{"@" + preset}}) // Include has checked the name
		for _, text := range set.Notices() {
			notice(c, "%s", text)
		}
		rules = append(rules, set.Rules()...)
	}
	return rules
}

func noticeOverruled(c *cli.Context, set *allowlists.Set, rules []allowlists.Rule) {
	for _, r := range rules {
		if d := set.Coverage(r.Pattern, time.Now()); d.Reason == allowlists.ReasonDenied {
			notice(c, "%s stays denied: %s", r.Pattern, advice.Overruling(d.Rule))
		}
	}
}

func describeInclude(preset string, added bool, list string) string {
	if added {
		return fmt.Sprintf("allowed @%s (%s.toml)", preset, list)
	}
	return fmt.Sprintf("@%s is allowed already (%s.toml)", preset, list)
}

func describeChange(change allowlists.Change, now time.Time) string {
	old, r := change.Old, change.New
	if old == nil {
		if r.Expires.IsZero() {
			return fmt.Sprintf("%s %s (%s)", sideOf(&r).done, r.Scope(), r.Origin)
		}
		return fmt.Sprintf("%s %s for %s (%s)", sideOf(&r).done, r.Scope(), units.Duration(r.Expires.Sub(now)), r.Origin)
	}
	var news []string
	if !old.Expires.Equal(r.Expires) {
		news = append(news, fmt.Sprintf("now %s, was %s", lifetime(&r, now), lifetime(old, now)))
	}
	if old.Private != r.Private {
		news = append(news, "may now resolve to a private address")
	}
	if old.Pinned != r.Pinned {
		news = append(news, "now pinned")
	}
	if old.Reason != r.Reason {
		news = append(news, fmt.Sprintf("the reason is now %q", r.Reason))
	}
	if len(news) == 0 {
		return fmt.Sprintf("%s is %s already (%s)", r.Scope(), sideOf(&r).done, r.Origin)
	}
	return fmt.Sprintf("updated %s (%s): %s", r.Scope(), r.Origin, strings.Join(news, "; "))
}

func lifetime(r *allowlists.Rule, now time.Time) string {
	switch {
	case r.Expires.IsZero():
		return "permanent"
	case r.Expired(now):
		return "expired"
	}
	return "for " + units.Duration(r.Expires.Sub(now))
}

// rulesAfterEdit returns the rules among which the edited list counts, and
// warns if a plain run does not use it. The edit stands whatever goes wrong
// here, and the result is then nil.
func rulesAfterEdit(c *cli.Context) *allowlists.Set {
	set, inForce, err := rulesAround(editedList(c))
	if err != nil {
		notice(c, "the edit is saved, but may not count until this is mended:")
		printError(c.App.ErrWriter, err)
	} else if !inForce {
		notice(c, "the list %q is not in force by default: use `sbx run --list %s`, or name it in a profile or an include",
			editedList(c), printable.Word(editedList(c)))
	}
	return set
}

// rulesAround loads the default profile if it uses list, and otherwise list.
func rulesAround(list string) (set *allowlists.Set, inForce bool, err error) {
	src, err := profileSource("", nil)
	if err != nil {
		return nil, false, err
	}
	if set, err = allowlists.Load(src); err != nil || slices.Contains(set.Lists(), list) {
		return set, err == nil, err
	}
	src.Lists = []string{list}
	set, err = allowlists.Load(src)
	return set, false, err
}
