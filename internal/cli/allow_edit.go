package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/rules"
	"sbx/internal/rules/listfile"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// addEntries is `sbx allow add` and `sbx deny add`.
func addEntries(c *cli.Context, paths config.Paths, deny bool) error {
	addition, remarks, err := parseAddition(c, deny)
	if err != nil {
		return err
	}
	if err := confirmDenial(c, rules.StopsAgent(addition.Rules...)); err != nil {
		return err
	}
	editor := rules.Editor{Paths: paths, Command: commandLine(c)}
	list := editedList(c)
	added, err := editor.Add(list, addition)
	if err != nil {
		return err
	}
	noticeEdit(c, added.Result)
	for _, preset := range added.Presets {
		fmt.Fprintln(c.App.Writer, describeInclude(preset, list))
	}
	for _, change := range added.Rules {
		fmt.Fprintln(c.App.Writer, describeChange(change, added.Time))
	}
	noticeEach(c, remarks)
	noticeConflicts(c, append(added.Conflicts(rulesAfterEdit(c, paths), time.Now()), added.InOtherProjects(paths, time.Now())...))
	return nil
}

const removalHelp = "--methods and --paths name one entry of a host. Without them the entry for every\n" +
	"request goes or, if there is none, all the host's entries.\n\n"

// removeEntries is `sbx allow remove` and `sbx deny remove`.
func removeEntries(c *cli.Context, paths config.Paths, deny bool) error {
	entries, presets, _, err := parseEntries(c, deny)
	if err != nil {
		return err
	}
	editor := rules.Editor{Paths: paths, Command: commandLine(c)}
	list, removal := editedList(c), rules.Removal{Rules: entries, Presets: presets}
	removed, err := editor.Remove(list, removal)
	if err != nil {
		return err
	}
	noticeEdit(c, removed.Result)
	for _, preset := range presets {
		fmt.Fprintf(c.App.Writer, "removed @%s from %s.toml\n", preset, list)
	}
	for _, r := range removed.Rules {
		fmt.Fprintf(c.App.Writer, "removed %s from %s.toml\n", r.Scope(), list)
	}
	noticeConflicts(c, removal.Conflicts(rulesAfterEdit(c, paths), rules.ListForAnyFolder(paths, list), time.Now()))
	return nil
}

func pruneEntries(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "there is an argument too many: %q; --list names a list", c.Args().First())
	}
	editor := rules.Editor{Paths: paths, Command: commandLine(c)}
	removed, err := editor.Prune(editedList(c))
	if err != nil {
		return err
	}
	noticeEdit(c, removed.Result)
	for _, r := range removed.Rules {
		fmt.Fprintf(c.App.Writer, "removed %s, which expired %s ago\n", r.Scope(), units.Duration(time.Since(r.Expires)))
	}
	if len(removed.Rules) == 0 {
		fmt.Fprintf(c.App.Writer, "nothing in %s.toml has expired\n", editedList(c))
	}
	return nil
}

func noticeEdit(c *cli.Context, r rules.Result) {
	printWarnings(c, r.Warnings)
	if r.FromPreset {
		notice(c, "the new list %s started out by including the preset @%[1]s", r.Change.List)
	}
}

// printWarnings prints errors that do not end the command.
func printWarnings(c *cli.Context, warnings []error) {
	for _, err := range warnings {
		printError(c.App.ErrWriter, err)
	}
}

func noticeConflicts(c *cli.Context, conflicts []rules.Conflict) {
	for _, conflict := range conflicts {
		notice(c, "%s", conflict.Text)
	}
}

// rulesAfterEdit returns the rules that are in force with the edited list, and warns
// if a plain run does not use it. If they cannot be read, it says so and returns nil.
func rulesAfterEdit(c *cli.Context, paths config.Paths) *allowlists.Set {
	list := editedList(c)
	set, byDefault, err := rules.LoadWith(paths, list)
	if err != nil {
		notice(c, "the edit is saved, but may not count until this is mended:")
		printError(c.App.ErrWriter, err)
	} else if !byDefault {
		notice(c, "the list %q is not in force by default: use `sbx run --list %s`, or name it in a profile or an include", list, printable.Word(list))
	}
	return set
}

func describeInclude(preset rules.AddedPreset, list string) string {
	if preset.New {
		return fmt.Sprintf("allowed @%s (%s.toml)", preset.Name, list)
	}
	return fmt.Sprintf("@%s is allowed already (%s.toml)", preset.Name, list)
}

func describeChange(change listfile.Change, now time.Time) string {
	old, r, verb := change.Old, change.New, "allowed"
	if r.Deny {
		verb = "denied"
	}
	if old == nil {
		if r.Expires.IsZero() {
			return fmt.Sprintf("%s %s (%s)", verb, r.Scope(), r.Origin)
		}
		return fmt.Sprintf("%s %s for %s (%s)", verb, r.Scope(), units.Duration(r.Expires.Sub(now)), r.Origin)
	}
	var differences []string
	if !old.Expires.Equal(r.Expires) {
		differences = append(differences, fmt.Sprintf("now %s, was %s", lifetime(&r, now), lifetime(old, now)))
	}
	if old.Private != r.Private {
		differences = append(differences, "may now resolve to a private address")
	}
	if old.Pinned != r.Pinned {
		differences = append(differences, "now pinned")
	}
	if old.Reason != r.Reason {
		differences = append(differences, fmt.Sprintf("the reason is now %q", r.Reason))
	}
	if len(differences) == 0 {
		return fmt.Sprintf("%s is %s already%s (%s)", r.Scope(), verb, rules.Lifetime(r, 0), r.Origin)
	}
	return fmt.Sprintf("updated %s (%s): %s", r.Scope(), r.Origin, strings.Join(differences, "; "))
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
