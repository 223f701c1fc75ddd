package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/rules/advice"
	"sbx/internal/text/printable"
)

const removalHelp = "--methods and --paths name one entry of a host. Without them the entry for every\n" +
	"request goes or, if there is none, all the host's entries.\n\n"

// removeEntries removes all of the arguments, or none.
func removeEntries(c *cli.Context, s side) error {
	rules, presets, _, err := parseEntries(c, s)
	if err != nil {
		return err
	}
	list := editedList(c)
	var removed []allowlists.Rule
	err = editList(c, func(e *allowlists.Editor) (err error) {
		if err = excludePresets(e, list, presets); err == nil {
			removed, err = removeRules(e, list, s, rules)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, preset := range presets {
		fmt.Fprintf(c.App.Writer, "removed @%s from %s.toml\n", preset, list)
	}
	for _, r := range removed {
		fmt.Fprintf(c.App.Writer, "removed %s from %s.toml\n", r.Scope(), list)
	}
	set := rulesAfterEdit(c)
	for _, preset := range presets {
		if slices.Contains(set.Lists(), "@"+preset) {
			notice(c, "@%s is still in force, through a category, another list or the profile", preset)
		}
	}
	for _, r := range rules {
		switch d := set.Coverage(r.Pattern, time.Now()); {
		case !s.deny && d.Allowed() && !d.Rule.Requests.IsZero():
			notice(c, "some requests to %s are still allowed, such as by %q (%s)", r.Pattern, d.Rule.Scope(), d.Rule.Origin)
		case !s.deny && d.Allowed():
			notice(c, "%s is still allowed by %q (%s); %s", r.Pattern, d.Rule.Pattern, d.Rule.Origin, denyAdvice(r, list))
		case s.deny && d.Reason == allowlists.ReasonDenied:
			notice(c, "%s stays denied: %s", r.Pattern, advice.Overruling(d.Rule))
		}
	}
	return nil
}

func excludePresets(e *allowlists.Editor, list string, presets []string) error {
	for _, preset := range presets {
		if found, err := e.Exclude(preset); err != nil {
			return err
		} else if !found {
			return hint.With(fmt.Errorf("%s.toml does not include @%s", list, preset), "`sbx allow list` shows the presets in force; a category brings in several")
		}
	}
	return nil
}

func removeRules(e *allowlists.Editor, list string, s side, rules []allowlists.Rule) ([]allowlists.Rule, error) {
	entries := map[allowlists.Pattern][]allowlists.Requests{}
	for _, r := range e.Rules() {
		if r.Deny == s.deny {
			entries[r.Pattern] = append(entries[r.Pattern], r.Requests)
		}
	}
	doomed := map[allowlists.Pattern][]allowlists.Requests{}
	for _, r := range rules {
		switch has := entries[r.Pattern]; {
		case slices.Contains(has, r.Requests):
			doomed[r.Pattern] = []allowlists.Requests{r.Requests}
		case len(has) > 0 && r.Requests.IsZero():
			doomed[r.Pattern] = has
		default:
			advice := "give the methods and paths of one entry, as `sbx allow list` shows them"
			if len(has) == 0 {
				advice = whereElse(r, list)
			}
			return nil, hint.With(fmt.Errorf("%s.toml has no %s rule %q", list, s.name, r.Scope()), advice)
		}
	}
	return e.Remove(func(r allowlists.Rule) bool {
		return r.Deny == s.deny && slices.Contains(doomed[r.Pattern], r.Requests)
	})
}

// whereElse points to the rule that the user probably meant to remove.
func whereElse(missing allowlists.Rule, list string) string {
	set, _, _ := rulesAround(list) // without them, the general hint will do
	switch d := set.Coverage(missing.Pattern, time.Now()); {
	case d.Reason == allowlists.ReasonDenied:
		return advice.Overruling(d.Rule)
	case d.Allowed() && !missing.Deny:
		return fmt.Sprintf("it is allowed by %q (%s); %s", d.Rule.Scope(), d.Rule.Origin, denyAdvice(missing, list))
	}
	return "`sbx allow list` shows every rule and where it is"
}

func denyAdvice(r allowlists.Rule, list string) string {
	args := append([]string{"sbx", "deny", "add", r.Pattern.String()}, advice.Flags(r.Requests)...)
	if list != allowlists.DefaultList {
		args = append(args, "--list", list)
	}
	return "`" + printable.Command(args) + "` overrules that"
}
