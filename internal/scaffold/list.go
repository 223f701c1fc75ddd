package scaffold

import (
	"fmt"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/rules/listfile"
	"sbx/internal/text/printable"
)

const template = `# The hosts that sandboxes may reach. Every other host is denied, but for the
# API of the agent that sbx starts. A change counts at once, in running sandboxes too.

# Presets. To see the hosts of one: sbx allow list --list @NAME
include = [
%s  # "@docs",  # reference documentation
]

# A name means ports 80 and 443, and not the names below it.
allow = [
  # "example.com",
  # "*.example.com",
  # "example.com:22",
  # { host = "example.org", expires = 2027-01-07T00:00:00Z, reason = "research" },
]

# A deny rule beats every allow rule.
deny = [
  # "upload.example.com",
]
`

// addPresets fills an empty list with a commented template, and adds to any other
// the presets that it lacks. inForce holds the list's rules with all that it includes.
func addPresets(e *listfile.Editor, needs []Need, inForce *allowlists.Set) (added []string, err error) {
	if strings.TrimSpace(e.Text()) == "" {
		var lines strings.Builder
		for _, n := range needs {
			fmt.Fprintf(&lines, "  \"@%s\",  # for %s\n", n.Preset, printable.Line(n.Evidence))
			added = append(added, n.Preset)
		}
		return added, e.SetText(fmt.Sprintf(template, &lines))
	}
	for _, n := range needs {
		if slices.Contains(inForce.Lists(), "@"+n.Preset) || slices.Contains(inForce.Lists(), "@"+strings.TrimSuffix(n.Preset, "-readonly")) {
			continue
		}
		if missing, err := e.Include(n.Preset); err != nil {
			return nil, err
		} else if missing {
			added = append(added, n.Preset)
		}
	}
	return added, nil
}
