package advice

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/text/printable"
)

// EditableList returns the list in force that advice should name: the default
// one if it is in force, or else the first that is not a preset, or "".
func EditableList(rules *allowlists.Set) string {
	own := slices.DeleteFunc(rules.Lists(), func(name string) bool { return strings.HasPrefix(name, "@") })
	if slices.Contains(own, allowlists.DefaultList) {
		return allowlists.DefaultList
	}
	return cmp.Or(own...)
}

// Overruling says that the deny rule r wins, and how to remove it.
func Overruling(r *allowlists.Rule) string {
	note := "the deny rule " + cite(r) + " beats every allow rule"
	// A command edits only the user's lists, not a profile or a project's list.
	if filepath.Base(r.Origin.File) == r.Origin.List+".toml" {
		note += "; lift it with `" + ruleCommand("deny", "remove", r.Pattern, r.Origin.List, Flags(r.Requests)) + "`"
	}
	return note
}

// Flags returns the arguments that give requests to `sbx allow` and `sbx deny`.
func Flags(requests allowlists.Requests) (args []string) {
	if methods := requests.Methods(); methods != nil {
		args = append(args, "--methods", strings.Join(methods, ","))
	}
	if paths := requests.Paths(); paths != nil {
		args = append(args, "--paths", strings.Join(paths, ","))
	}
	return args
}

// ruleCommand returns a line such as `sbx allow add HOST`, quoted for a shell.
func ruleCommand(action, verb string, p allowlists.Pattern, list string, flags []string) string {
	args := append([]string{action, verb, p.String()}, flags...)
	return "sbx " + printable.Command(WithListFlag(args, list))
}

// WithListFlag adds --list to the arguments of a suggested command, unless list
// is the default one or "".
func WithListFlag(args []string, list string) []string {
	if list == "" || list == allowlists.DefaultList {
		return args
	}
	return append(args, "--list", list)
}
