package scaffold

import (
	"strings"

	"sbx/allowlists"
	"sbx/internal/rules"
	"sbx/internal/rules/listfile"
)

// Initialized is what [Init] found and did.
type Initialized struct {
	rules.Result
	Needs    []Need
	Added    []string // the presets that the list lacked
	WasEmpty bool
}

// Init gives a list the presets that the project in dir calls for.
func Init(editor rules.Editor, list, dir string) (done Initialized, err error) {
	if done.Needs, err = Survey(dir); err != nil {
		return done, err
	}
	done.Result, err = editor.Edit(list, "the project's ecosystems", func(e *listfile.Editor) (err error) {
		var inForce *allowlists.Set
		if done.WasEmpty = strings.TrimSpace(e.Text()) == ""; !done.WasEmpty {
			if inForce, err = rules.LoadList(editor.Paths, list); err != nil {
				return err
			}
		}
		done.Added, err = addPresets(e, done.Needs, inForce)
		return err
	})
	return done, err
}
