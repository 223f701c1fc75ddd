package tighten

import (
	"slices"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules"
)

// Learned sums up what passed without a rule in some runs.
type Learned struct {
	Runs    []audit.Summary
	targets map[allowlists.Target]*learnedTarget
	bound   bool // as for advice.NamedList
}

type learnedTarget struct {
	Usage
	connected bool
}

// Add counts u, if it was learned.
func (l *Learned) Add(u audit.Use) {
	if u.Verdict != allowlists.Learned || u.Target == (allowlists.Target{}) {
		return
	}
	if l.targets == nil {
		l.targets = map[allowlists.Target]*learnedTarget{}
	}
	if l.targets[u.Target] == nil {
		l.targets[u.Target] = new(learnedTarget)
	}
	sum := l.targets[u.Target]
	sum.Add(Usage{Requests: u.Count - u.Wrappers, Last: u.Last})
	sum.connected = sum.connected || u.BytesDown > 0
}

// ReadLearned reads the runs that scope names, or else those in it that were in learn
// mode and whose project is wanted.
func ReadLearned(db *audit.DB, scope audit.Scope, wanted func(audit.Run) bool) (*Learned, error) {
	runs, err := db.RunsIn(scope)
	if err != nil {
		return nil, err
	}
	if len(scope.Runs) == 0 {
		runs = slices.DeleteFunc(runs, func(run audit.Summary) bool { return run.Mode != string(config.Learn) || !wanted(run.Run) })
	}
	l := &Learned{Runs: runs}
	if len(runs) == 0 {
		return l, nil
	}
	scope.Runs = nil
	for _, run := range runs {
		scope.Runs = append(scope.Runs, run.ID)
	}
	// Totals cannot tell a failure from an empty reply or an open tunnel. Rows can.
	unconnected := map[audit.RunID][]allowlists.Target{}
	err = db.Uses(scope, func(u audit.Use) {
		if l.Add(u); u.Verdict == allowlists.Learned && u.BytesDown == 0 && u.Target.Port() != 0 {
			unconnected[u.Run] = append(unconnected[u.Run], u.Target)
		}
	})
	if err != nil {
		return nil, err
	}
	for run, targets := range unconnected {
		if !slices.ContainsFunc(targets, func(t allowlists.Target) bool { return !l.targets[t].connected }) {
			continue
		}
		if err := db.Read(audit.Filter{Run: run, Since: scope.Since}, l.confirm); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// confirm marks the targets of the rows that did not fail.
func (l *Learned) confirm(rows []audit.Entry) error {
	for _, row := range rows {
		if row.Verdict != allowlists.Learned || row.Port == 0 || row.Error != "" {
			continue
		}
		if t, err := allowlists.ParseTarget(row.HostPort(), 0); err == nil && l.targets[t] != nil {
			l.targets[t].connected = true
		}
	}
	return nil
}

// Constraints returns the deny rules and request rules that the runs had in force, as
// they are today: those of their lists, profiles and projects. It skips those
// that are gone or broken.
func (l *Learned) Constraints(paths config.Paths) []allowlists.Rule {
	var names []string
	var all []allowlists.Rule
	settings, _ := config.Load(paths.File())
	seen := map[[2]string]bool{}
	for _, run := range l.Runs {
		names = append(names, run.Lists...)
		if setup := [2]string{run.Profile, run.Project}; !seen[setup] {
			profile, _ := rules.ProfileOfRun(paths, settings, run.Run)
			seen[setup], all = true, append(all, profile.Source(paths).Rules...)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if set, err := rules.LoadList(paths, name); err == nil {
			all = append(all, set.Rules()...)
		}
	}
	return slices.DeleteFunc(all, func(r allowlists.Rule) bool { return !r.Deny && r.Requests.IsZero() })
}
