package report

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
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
	rules   *allowlists.Set
	limits  advice.Limits
	known   func() *advice.Known
	list    advice.List // the one to edit
	offline bool
}

// A setting is a run's policy, and its project.
type setting struct {
	*policy
	project string // the folder that it is bound to, or else its own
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
	byRun    map[audit.RunID]setting
	bySetup  map[setup]setting
	bySource map[string]*policy
	notices  []string
}

type setup struct{ profile, project, lists string }

func newPolicies(paths config.Paths, runs []audit.Summary, now time.Time) *policies {
	p := &policies{
		paths: paths, now: now, runs: map[audit.RunID]audit.Run{}, byRun: map[audit.RunID]setting{},
		bySetup: map[setup]setting{}, bySource: map[string]*policy{},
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
func (p *policies) of(id audit.RunID) setting {
	if known, ok := p.byRun[id]; ok {
		return known
	}
	run := p.runs[id]
	key := setup{run.Profile, run.Project, fmt.Sprintf("%q %q", run.Lists, run.NamedLists)}
	if run.Mode == string(config.Off) {
		p.byRun[id] = setting{&policy{offline: true}, run.Project}
		return p.byRun[id]
	}
	if _, ok := p.bySetup[key]; !ok {
		profile := p.profile(run)
		p.bySetup[key] = setting{p.load(profile.Source(p.paths)), cmp.Or(profile.Binding.Folder, run.Project)}
	}
	p.byRun[id] = p.bySetup[key]
	return p.byRun[id]
}

func (p *policies) profile(run audit.Run) config.Profile {
	profile, err := rules.ProfileOfRun(p.paths, p.settings, run)
	if !errors.Is(err, profile.Undefined) {
		p.note("the rules of "+run.Project, err)
	}
	p.note("a profile", profile.Undefined)
	return profile
}

// load skips the lists that cannot be read, and notes each.
func (p *policies) load(src allowlists.Source) *policy {
	key := fmt.Sprint(src.Lists, src.Rules)
	if known := p.bySource[key]; known != nil {
		return known
	}
	set, err := allowlists.Load(src)
	list := set.MostSpecificList()
	if err != nil {
		// A decision must not go to a wider list because the run's own is broken.
		for _, name := range src.Lists {
			if !strings.HasPrefix(name, "@") && (list == "" || list == allowlists.DefaultList) {
				list = name
			}
		}
		src.Lists = slices.DeleteFunc(slices.Clone(src.Lists), func(name string) bool {
			_, err := rules.LoadList(p.paths, name)
			p.note(fmt.Sprintf("the list %q", name), err)
			return err != nil
		})
		set, err = allowlists.Load(src)
		p.note("the lists", err)
	}
	p.bySource[key] = &policy{
		rules: set, limits: advice.LimitsOf(set.Rules(), p.now), list: p.named(list),
		known: sync.OnceValue(func() *advice.Known { return advice.KnownIn(set) }),
	}
	return p.bySource[key]
}

func (p *policies) named(list string) advice.List {
	return advice.NamedList(list, p.settings.BindsFolders())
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
			if flags := advice.Flags(r.Requests); slices.Contains(loaded.rules.Lists(), r.Origin.List) {
				if r.Private {
					flags = append(flags, "--private")
				}
				grant.Command = addCommand(p.named(r.Origin.List), []string{r.Pattern.String()}, append(flags, "--ttl", "7d")...)
			}
			grants = append(grants, grant)
		}
	}
	slices.SortFunc(grants, func(a, b Grant) int {
		return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Origin, b.Origin))
	})
	return slices.Compact(grants)
}
