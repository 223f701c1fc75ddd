package rules

import (
	"cmp"
	"iter"
	"os"
	"slices"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules/advice"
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

// LoadWith returns the rules that are in force together with list. Those are a
// plain run's here or in a bound folder if it uses the list, which byDefault reports,
// and otherwise those of `sbx run --list`.
func LoadWith(paths config.Paths, list string) (set *allowlists.Set, byDefault bool, err error) {
	src, err := source(paths, "")
	if err != nil {
		return nil, false, err
	}
	if set, err = allowlists.Load(src); err != nil || slices.Contains(set.Lists(), list) {
		return set, err == nil, err
	}
	for _, set := range projectsWith(paths, list) {
		return set, true, nil
	}
	src.Lists = []string{list}
	set, err = allowlists.Load(src)
	return set, false, err
}

// projectsWith yields the bound folders whose runs read list, with their rules.
func projectsWith(paths config.Paths, list string) iter.Seq2[string, *allowlists.Set] {
	return func(yield func(string, *allowlists.Set) bool) {
		settings, _ := config.Load(paths.File()) // a run reports what is broken
		for _, b := range settings.Bindings(paths) {
			profile, _ := settings.ProfileAt(paths, "", b.Folder)
			set, err := allowlists.Load(profile.Source(paths))
			if err == nil && slices.Contains(set.Lists(), list) && !yield(b.Folder, set) {
				return
			}
		}
	}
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
	if cfg != nil && run.Project != "" {
		dir := run.Project
		if _, err := os.Lstat(dir); err != nil {
			dir = cmp.Or(cfg.BindingOfRun(paths, run.Profile, dir).Folder, dir)
		}
		profile, _ = cfg.ProfileAt(paths, run.Profile, dir) // the error is kept in Undefined, and the project may define it
	} else if cfg != nil {
		profile, _ = cfg.Profile(run.Profile)
	}
	// Flags may have replaced the profile's lists, and an agent adds its preset.
	if named := run.NamedLists; named != nil || len(run.Lists) > 0 {
		if named == nil {
			named = run.Lists
		}
		boundSince := run.Profile == config.Default && profile.Binding.Profile != "" && slices.Contains(named, config.Default)
		if !boundSince {
			profile.Lists = []string{}
		}
		profile.Lists = append(profile.Lists, named...)
	}
	if run.Project == "" {
		return profile, nil
	}
	return profile.WithProject(paths, run.Project)
}

// OfRun returns the rules that a past run would have if it started again, and the list
// for a decision on it. They are nil if they cannot be read.
func OfRun(paths config.Paths, id audit.RunID) (*allowlists.Set, advice.List) {
	db, err := audit.OpenExisting(paths.Log())
	if err != nil {
		return nil, advice.List{}
	}
	defer db.Close()
	run, runErr := db.Run(id)
	settings, _ := config.Load(paths.File())
	profile, _ := ProfileOfRun(paths, settings, run.Run)
	set, err := allowlists.Load(profile.Source(paths))
	if runErr != nil || err != nil {
		return nil, advice.List{}
	}
	return set, advice.ListOf(set, settings.BindsFolders())
}

// FoldersOf returns where the runs of a bound project were: below it, and in its worktrees.
func FoldersOf(db *audit.DB, paths config.Paths, project string) (folders []string, err error) {
	settings, _ := config.Load(paths.File()) // whatever needs them reports that
	if project == "" || !settings.BindsFolders() {
		return nil, nil
	}
	runs, err := db.Projects()
	for _, run := range runs {
		if settings.BindingOfRun(paths, run.Profile, run.Project).Folder == project {
			folders = append(folders, run.Project)
		}
	}
	return folders, err
}
