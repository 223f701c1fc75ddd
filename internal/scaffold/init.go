package scaffold

import (
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/rules"
	"sbx/internal/rules/listfile"
	"sbx/internal/toolconfig"
)

// Initialized is what [Init] found and did.
type Initialized struct {
	rules.Result
	Needs    []Need
	Added    []string // the presets that the list lacked
	WasEmpty bool

	// Registries are those of the user's that the project needs, and that the list does not allow.
	Registries []toolconfig.Registry
}

// Init gives a list the presets that the project in dir calls for. It only proposes
// registries, since a rule for one lets the sandbox use your login there.
func Init(editor rules.Editor, list, dir string, registries []toolconfig.Registry) (done Initialized, err error) {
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
	if err != nil {
		return done, err
	}
	inForce, err := rules.LoadList(editor.Paths, list)
	if err != nil {
		return done, err
	}
	for _, r := range registries {
		needed := slices.ContainsFunc(done.Needs, func(n Need) bool { return n.Preset == r.Preset || n.Preset == "gradle" && r.Preset == "maven" })
		proposed := slices.ContainsFunc(done.Registries, func(other toolconfig.Registry) bool { return other.Host == r.Host })
		target, err := allowlists.ParseTarget(r.Host, 443)
		if err == nil && needed && !proposed && inForce.Decide(allowlists.Query{Target: target, Time: time.Now()}).Unsettled() {
			done.Registries = append(done.Registries, r)
		}
	}
	return done, nil
}
