package importer

import (
	"fmt"
	"strings"

	"sbx/internal/hint"
)

// choose returns the part of a file that --role names, or with no name the only
// one, if any. kind is the tool's word for such a part.
func choose[T any](all []T, nameOf func(T) string, name, kind string) (chosen T, err error) {
	var names []string
	var found []T
	for _, part := range all {
		if names = append(names, nameOf(part)); name == "" || nameOf(part) == name {
			found = append(found, part)
		}
	}
	advice := fmt.Sprintf("choose one with --role: %.2000s", strings.Join(names, ", "))
	if len(all) == 0 {
		advice = "leave --role out"
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case name == "" && len(found) == 0:
		return chosen, nil
	case name == "":
		return chosen, hint.With(fmt.Errorf("the file has rules for several %ss", kind), advice)
	case len(found) == 0:
		return chosen, hint.With(fmt.Errorf("there is no %s %q with rules", kind, name), advice)
	}
	return chosen, hint.With(fmt.Errorf("the %s %q is repeated", kind, name), "merge the two")
}
