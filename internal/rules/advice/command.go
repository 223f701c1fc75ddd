package advice

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/text/printable"
)

// A List is the one that a decision on a run's denial goes to.
type List struct {
	Name    string // "" if the run reads none
	Implied bool   // a command need not name it
}

// NamedList returns the List called name. bound says that the command may be typed in
// a folder with a list of its own, where the default one must be named too.
func NamedList(name string, bound bool) List {
	return List{name, name == allowlists.DefaultList && !bound}
}

// ListOf is NamedList for the most specific list of rules.
func ListOf(rules *allowlists.Set, bound bool) List {
	return NamedList(rules.MostSpecificList(), bound)
}

// With returns the arguments of a command, and --list if that needs it.
func (l List) With(args ...string) []string {
	if l.Implied || l.Name == "" {
		return args
	}
	return append(slices.Clip(args), "--list", l.Name)
}

// Overruling says that the deny rule r wins, and how to remove it.
func Overruling(r *allowlists.Rule) string {
	note := "the deny rule " + cite(r) + " beats every allow rule"
	// A command edits only the user's lists, not a profile or a project's list.
	if filepath.Base(r.Origin.File) == r.Origin.List+".toml" {
		note += "; lift it with `" + ruleCommand("deny", "remove", r.Pattern, List{Name: r.Origin.List}, Flags(r.Requests)) + "`"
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
func ruleCommand(action, verb string, p allowlists.Pattern, list List, flags []string) string {
	args := append([]string{action, verb, p.String()}, flags...)
	return "sbx " + printable.Command(list.With(args...))
}
