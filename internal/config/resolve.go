package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sbx/allowlists"
)

// Settings is all the configuration of one job.
type Settings struct {
	Paths   Paths
	Config  *Config // the user's config.toml
	Profile Profile // with the flags and the project's trusted files applied
}

// A Selection is what a user chose for a job. The zero value selects the default
// profile, and the project in the working directory.
type Selection struct {
	Flags Flags

	// By default, the trusted files are those of the project in the profile's
	// Dir. Project names another directory and NoProject says that there is none.
	// Both leave Dir empty, for callers that make their own workspace.
	Project   string
	NoProject bool
}

// Resolve loads config.toml and returns a job's settings: the profiles that apply,
// then the flags, then what the project's trusted files add. With an error it
// returns as much as it had resolved.
func Resolve(paths Paths, choice Selection) (s Settings, err error) {
	s.Paths = paths
	if s.Config, err = Load(paths.File()); err != nil {
		return s, err
	}
	// A profile that the user has not defined may still be the project's.
	name := cmp.Or(choice.Flags.values("profile")...)
	s.Profile, _ = s.Config.Profile(name)
	if !choice.NoProject {
		s.Profile, _ = s.Config.ProfileAt(paths, name, cmp.Or(choice.Project, cmp.Or(choice.Flags.values("dir")...), s.Profile.Dir))
	}
	if err := choice.Flags.applyTo(&s.Profile); err != nil {
		return s, err
	}
	if s.Profile.Place, err = s.Config.Place(s.Profile.On); err != nil {
		if choice.Flags.values("on") == nil {
			return s, fmt.Errorf("%s: `on` of the profile %s: %w", paths.File(), s.Profile.LoggedName(), err)
		}
		return s, fmt.Errorf("--on: %w", err)
	}
	project := s.Profile.Dir
	if choice.Project != "" || choice.NoProject {
		project, s.Profile.Dir = choice.Project, ""
	}
	if choice.NoProject {
		return s, s.Profile.Undefined
	}
	s.Profile, err = s.Profile.WithProject(paths, project)
	return s, err
}

// Flags are the values of --profile and of the Options, each as "--NAME=VALUE".
// A flow stores them in this form, and resolves them again when it resumes.
type Flags []string

// With returns f and one more value.
func (f Flags) With(name, value string) Flags {
	return append(slices.Clip(f), "--"+name+"="+value)
}

func (f Flags) values(name string) (values []string) {
	prefix := "--" + name + "="
	for _, flag := range f {
		if value, ok := strings.CutPrefix(flag, prefix); ok {
			values = append(values, value)
		}
	}
	return values
}

func (f Flags) applyTo(p *Profile) error {
	if f.values("list") != nil {
		p.Lists = nil // --list replaces the profile's lists, so that it can narrow them
	}
	for _, o := range p.options(allowlists.Origin{}) {
		for _, value := range f.values(o.Name) {
			if err := o.apply(value); err != nil {
				return fmt.Errorf("--%s: %w", o.Name, err)
			}
		}
	}
	return nil
}
