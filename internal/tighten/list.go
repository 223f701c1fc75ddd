package tighten

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/rules/listfile"
)

// A List is one allowlist, and all that is in force whenever it is.
type List struct {
	Name     string
	Own      []allowlists.Rule
	Includes []Include

	dir string
}

// An Include is a preset or another list, with all that it includes in turn.
type Include struct {
	Name  string // a preset's starts with "@"
	Rules []allowlists.Rule
}

func (inc Include) preset() bool { return strings.HasPrefix(inc.Name, "@") }

// Read returns the list called name in dir. One that does not exist is empty.
func Read(dir, name string) (List, error) {
	e, err := listfile.Open(dir, name)
	if err != nil {
		return List{}, err
	}
	return List{Name: name, dir: dir}.reread(e)
}

// reread returns l as it stands in e.
func (l List) reread(e *listfile.Editor) (List, error) {
	l.Own, l.Includes = e.Rules(), nil
	seen := map[string]bool{}
	for _, name := range e.Includes() {
		if seen[name] {
			continue
		}
		seen[name] = true
		set, err := allowlists.Load(allowlists.Source{Dir: l.dir, Lists: []string{name}})
		if err != nil {
			return List{}, fmt.Errorf("%s.toml: %w", l.Name, err)
		}
		if slices.Contains(set.Lists(), l.Name) {
			return List{}, hint.With(fmt.Errorf("%s.toml includes itself, through %q", l.Name, name), "remove that include")
		}
		l.Includes = append(l.Includes, Include{name, set.Rules()})
	}
	return l, nil
}

// rules returns a new slice of all the rules.
func (l List) rules() []allowlists.Rule {
	parts := [][]allowlists.Rule{l.Own}
	for _, inc := range l.Includes {
		parts = append(parts, inc.Rules)
	}
	return slices.Concat(parts...)
}

func allows(set *allowlists.Set, t allowlists.Target, now time.Time) bool {
	return set.Decide(allowlists.Query{Target: t, Time: now}).Allowed()
}
