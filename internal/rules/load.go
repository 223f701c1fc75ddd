package rules

import (
	"slices"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
)

// Load returns the rules that a run in the working directory would have with a
// profile, or with the default one for "". Any lists replace the profile's.
func Load(paths config.Paths, profile string, lists []string) (*allowlists.Set, error) {
	src, err := source(paths, profile)
	if err != nil {
		return nil, err
	}
	if len(lists) > 0 {
		src.Lists = lists
	}
	return allowlists.Load(src)
}

// LoadList returns the rules of one list or preset, with all that it includes.
func LoadList(paths config.Paths, list string) (*allowlists.Set, error) {
	return allowlists.Load(allowlists.Source{Dir: paths.Lists(), Lists: []string{list}})
}

// LoadWith returns the rules that are in force together with list. Those are the
// default profile's if it uses the list, which byDefault reports, and otherwise
// those of `sbx run --list`.
func LoadWith(paths config.Paths, list string) (set *allowlists.Set, byDefault bool, err error) {
	src, err := source(paths, "")
	if err != nil {
		return nil, false, err
	}
	if set, err = allowlists.Load(src); err != nil || slices.Contains(set.Lists(), list) {
		return set, err == nil, err
	}
	src.Lists = []string{list}
	set, err = allowlists.Load(src)
	return set, false, err
}

func source(paths config.Paths, profile string) (allowlists.Source, error) {
	settings, err := config.Resolve(paths, config.Selection{Flags: config.Flags{}.With("profile", profile)})
	return settings.Profile.Source(paths), err
}

// ProfileOfRun returns the profile that a past run would have if it started
// again. cfg is nil if config.toml is broken. With an error, the profile lacks
// what the project adds.
func ProfileOfRun(paths config.Paths, cfg *config.Config, run audit.Run) (config.Profile, error) {
	var profile config.Profile
	if cfg != nil {
		profile, _ = cfg.Profile(run.Profile) // the error is kept in Undefined, and the project may define it
	}
	if len(run.Lists) > 0 {
		profile.Lists = slices.Clone(run.Lists) // flags may have replaced the profile's
	}
	if run.Project == "" {
		return profile, nil
	}
	return profile.WithProject(paths, run.Project)
}
