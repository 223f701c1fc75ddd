package rules

import (
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules/listfile"
)

// A Withdrawal is a change that took allow rules out of a list.
type Withdrawal struct {
	audit.ListChange
	Rules *allowlists.Set // those that went, also with a preset
}

// Withdrawals returns the latest of them that stand, the last first.
func Withdrawals(paths config.Paths, db *audit.DB) (found []Withdrawal, err error) {
	const mostChanges, mostBytes = 50, 1 << 20
	changes, err := db.ListChanges()
	undone, read := map[int64]bool{}, 0
	for _, c := range slices.Backward(changes[max(len(changes)-mostChanges, 0):]) {
		if undone[c.Undoes] = true; undone[c.ID] || read > mostBytes {
			continue
		}
		if c, err = db.ListChange(c.ID); err != nil {
			return nil, err
		}
		read += len(c.Before)
		stays := map[string]bool{}
		for _, r := range rulesIn(paths, c.List, c.After) {
			stays[r.Scope()] = !r.Deny
		}
		gone := slices.DeleteFunc(rulesIn(paths, c.List, c.Before), func(r allowlists.Rule) bool { return r.Deny || stays[r.Scope()] })
		if len(gone) > 0 {
			found = append(found, Withdrawal{c, allowlists.NewSet(gone)})
		}
	}
	return found, err
}

// rulesIn returns those of one version of a list, and of its presets. One that cannot
// be read has none.
func rulesIn(paths config.Paths, list string, text []byte) []allowlists.Rule {
	file, err := listfile.Parse(paths.Lists(), list, text)
	if err != nil {
		return nil
	}
	presets, _ := allowlists.Load(allowlists.Source{
		Lists: slices.DeleteFunc(file.Includes(), func(name string) bool { return !strings.HasPrefix(name, "@") }), Partial: true,
	})
	return append(file.Rules(), presets.Rules()...)
}
