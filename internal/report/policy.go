package report

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
)

// expiryWarning is long enough for a daily report to warn twice.
const expiryWarning = 48 * time.Hour

// A policy is what a run would have in force if it started now.
type policy struct {
	rules       *allowlists.Set
	limits      advice.Limits
	list        string // the one to edit
	presetsOnly bool   // the run did not read that list, since it had only presets
	offline     bool
}

func (p *policy) decide(t allowlists.Target, now time.Time) allowlists.Decision {
	return p.rules.Decide(allowlists.Query{Target: t, Time: now})
}

// explain says what a person can do about a denial of t for reason.
func (p *policy) explain(t allowlists.Target, reason allowlists.Reason, now time.Time) advice.Explanation {
	return advice.Explain(p.rules, allowlists.Query{Target: t, Time: now}, reason, p.list)
}

// policies loads the policy of each run, sharing what it can among them.
type policies struct {
	paths    config.Paths
	now      time.Time
	settings *config.Config // nil if broken
	runs     map[audit.RunID]audit.Run
	byRun    map[audit.RunID]*policy
	bySetup  map[setup]*policy
	bySource map[string]*policy
	notices  []string
}

type setup struct{ profile, project, lists string }

func newPolicies(paths config.Paths, runs []audit.Summary, now time.Time) *policies {
	p := &policies{
		paths: paths, now: now, runs: map[audit.RunID]audit.Run{}, byRun: map[audit.RunID]*policy{},
		bySetup: map[setup]*policy{}, bySource: map[string]*policy{},
	}
	if settings, err := config.Load(paths.File()); err != nil {
		p.note("the profiles", err)
	} else {
		p.settings = settings
	}
	for _, run := range runs {
		p.runs[run.ID] = run.Run
	}
	for _, run := range runs {
		p.of(run.ID)
	}
	return p
}

// of returns the policy of a run. For one that it does not know, such as one
// that started a moment ago, that is the default profile's.
func (p *policies) of(id audit.RunID) *policy {
	if known := p.byRun[id]; known != nil {
		return known
	}
	run := p.runs[id]
	key := setup{run.Profile, run.Project, strings.Join(run.Lists, "\n")}
	switch {
	case run.Mode == string(config.Off):
		p.byRun[id] = &policy{offline: true}
		return p.byRun[id]
	case p.bySetup[key] == nil:
		p.bySetup[key] = p.load(p.source(run))
	}
	p.byRun[id] = p.bySetup[key]
	return p.byRun[id]
}

func (p *policies) source(run audit.Run) allowlists.Source {
	profile, err := rules.ProfileOfRun(p.paths, p.settings, run)
	if !errors.Is(err, profile.Undefined) {
		p.note("the rules of "+run.Project, err)
	}
	p.note("a profile", profile.Undefined)
	return profile.Source(p.paths)
}

// load skips the lists that cannot be read, and notes each.
func (p *policies) load(src allowlists.Source) *policy {
	key := fmt.Sprint(src.Lists, src.Rules)
	if known := p.bySource[key]; known != nil {
		return known
	}
	loaded := &policy{list: allowlists.DefaultList}
	if !slices.Contains(src.Lists, loaded.list) {
		i := slices.IndexFunc(src.Lists, func(name string) bool { return !strings.HasPrefix(name, "@") })
		if loaded.presetsOnly = i < 0; i >= 0 {
			loaded.list = src.Lists[i]
		}
	}
	set, err := allowlists.Load(src)
	if err != nil {
		src.Lists = slices.DeleteFunc(slices.Clone(src.Lists), func(name string) bool {
			_, err := rules.LoadList(p.paths, name)
			p.note(fmt.Sprintf("the list %q", name), err)
			return err != nil
		})
		set, err = allowlists.Load(src)
		p.note("the lists", err)
	}
	loaded.rules, p.bySource[key] = set, loaded
	loaded.limits = advice.LimitsOf(set.Rules(), p.now)
	return loaded
}

func (p *policies) note(what string, err error) {
	if err == nil {
		return
	}
	if text := fmt.Sprintf("judged without %s: %v", what, err); !slices.Contains(p.notices, text) {
		p.notices = append(p.notices, text)
	}
}

// expiring returns the grants whose end will soon deny something, soonest first.
func (p *policies) expiring(now time.Time) []Grant {
	grants := []Grant{}
	for _, loaded := range p.bySource {
		for _, r := range loaded.rules.Rules() {
			if r.Deny || r.Expires.IsZero() || r.Expired(now) || r.Expires.Sub(now) > expiryWarning {
				continue
			}
			later := loaded.rules.Coverage(r.Pattern, now.Add(expiryWarning))
			if !later.Unsettled() && !r.Private && (later.Rule.Requests.IsZero() || later.Rule.Requests == r.Requests) {
				continue // another rule will decide then
			}
			grant := Grant{Rule: r.Scope(), Origin: r.Origin.String(), Expires: r.Expires.UTC()}
			if slices.Contains(loaded.rules.Lists(), r.Origin.List) {
				grant.Command = addCommand(r.Origin.List, []string{r.Pattern.String()}, append(advice.Flags(r.Requests), "--ttl", "7d")...)
			}
			grants = append(grants, grant)
		}
	}
	slices.SortFunc(grants, func(a, b Grant) int {
		return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Origin, b.Origin))
	})
	return slices.Compact(grants)
}
