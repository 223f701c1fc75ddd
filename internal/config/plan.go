package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/units"
	"sbx/internal/tomlfile"
)

// Plan is the table [plan]: what plans may do, and where.
type Plan struct {
	Roots          []string // absolute, or for Paths.Expand
	Caps           PlanCaps // of one plan
	KeepTopFolders bool     // no move crosses from one top-level directory to another
	KeepBackups    time.Duration
	Rate           int // how many plans the worker applies in a minute
	Auto           AutoApproval
}

// PlanCaps are upper limits on what plans do.
type PlanCaps struct {
	Operations, Deletions int
	Bytes                 int64
}

// AutoApproval is the table [plan.auto]: how much may be applied without a
// person, by all the plans in one window together. Without operations it is off.
type AutoApproval struct {
	Caps   PlanCaps
	Window time.Duration
}

func defaultPlan() Plan {
	return Plan{
		Caps:        PlanCaps{Operations: 200_000, Deletions: 10_000, Bytes: 10 << 30},
		KeepBackups: 30 * 24 * time.Hour,
		Rate:        30,
		Auto:        AutoApproval{Window: 24 * time.Hour},
	}
}

func (p *Plan) read(doc *document, section tomlfile.Item) error {
	entries, err := doc.table(section, "[plan]")
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(entries, func(e tomlfile.Item) bool { return e.Key == "auto" }); i >= 0 {
		rule, err := doc.table(entries[i], "[plan.auto]")
		if err != nil {
			return err
		}
		if err := doc.applySettings(rule, "[plan.auto]", p.Auto.settings()); err != nil {
			return err
		}
		entries = slices.Delete(entries, i, i+1)
	}
	return doc.applySettings(entries, "[plan]", p.settings())
}

func (p *Plan) settings() []setting {
	return append(p.Caps.settings(1),
		setting{"root", Many, appendUnique(&p.Roots, parseRoot)},
		setting{"keep-top-folders", Switch, assign(&p.KeepTopFolders, parseSwitch)},
		setting{"keep-backups", One, assign(&p.KeepBackups, parseAge)},
		setting{"rate", One, setCount(&p.Rate, 1)},
	)
}

func (a *AutoApproval) settings() []setting {
	return append(a.Caps.settings(0), setting{"window", One, assign(&a.Window, units.ParseDuration)})
}

func (c *PlanCaps) settings(fewestOperations int) []setting {
	return []setting{
		{"max-operations", One, setCount(&c.Operations, fewestOperations)},
		{"max-deletions", One, setCount(&c.Deletions, 0)},
		{"max-bytes", One, func(value string) (err error) {
			if c.Bytes = 0; value != "0" {
				c.Bytes, err = units.ParseBytes(value)
			}
			return err
		}},
	}
}

func setCount(field *int, least int) func(string) error {
	return func(value string) (err error) {
		if *field, err = strconv.Atoi(value); err != nil || *field < least {
			return fmt.Errorf("%q is not a whole number of %d or more", value, least)
		}
		return nil
	}
}

// parseRoot refuses a relative path, which would mean something else in each
// working directory.
func parseRoot(value string) (string, error) {
	if !filepath.IsAbs(Paths{Home: "/"}.Expand(value)) || strings.ContainsRune(value, 0) {
		return "", hint.With(fmt.Errorf("%q is not a full path", value), `start it with "/" or "~/"`)
	}
	return value, nil
}
