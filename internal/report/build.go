package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules"
)

// DefaultPeriod is how far back a report goes unless the user says otherwise.
const DefaultPeriod = 24 * time.Hour

// A Query says what to report on. The zero Query takes the whole log.
type Query struct {
	Since   time.Time
	Project string // absolute, and free of symlinks
	Run     audit.RunID
	Limit   Limit
}

// A Limit bounds the hosts that are listed for a decision. Zero is no bound.
type Limit struct{ Hosts, PerDomain int }

// A builder sums up the log as it streams by.
type builder struct {
	*Report
	db       *audit.DB
	now      time.Time
	policies *policies
	denials  denials
	refusals refusals
	sent     bytesSent
	learned  map[string]int
}

// Build reports on q. It judges each request by the rules that its run would
// have at the time now.
func Build(db *audit.DB, paths config.Paths, q Query, now time.Time) (*Report, error) {
	folders, err := rules.FoldersOf(db, paths, q.Project)
	if err != nil {
		return nil, err
	}
	scope := audit.Scope{Since: q.Since, Project: q.Project, Folders: folders, MergeRuns: true}
	if q.Run != "" {
		scope.Runs = []audit.RunID{q.Run}
	}
	runs, err := db.RunsIn(scope)
	if err != nil {
		return nil, err
	}
	b := &builder{
		Report: Empty(q), db: db, now: now, policies: newPolicies(paths, runs, now),
		denials: newDenials(), sent: bytesSent{}, learned: map[string]int{},
	}
	b.Runs, b.Summaries = len(runs), runs
	if q.Run != "" && len(runs) == 1 {
		b.Run, scope.Runs[0] = runs[0].ID, runs[0].ID // another run may become "last" meanwhile
		if b.Since.Before(runs[0].Start) {
			b.Since = runs[0].Start.Truncate(time.Millisecond)
		}
	}
	if err := b.read(scope); err != nil {
		return nil, err
	}
	if err := b.readHostRequests(scope); err != nil {
		return nil, err
	}
	if err := b.readSpend(scope); err != nil {
		return nil, err
	}
	if err := b.classifyDenials(q.Limit); err != nil {
		return nil, err
	}
	if b.Uploads, err = b.sent.unusual(db, scope); err != nil {
		return nil, err
	}
	for _, host := range largestFirst(b.learned) {
		b.Learned = append(b.Learned, Learned{host, b.learned[host]})
	}
	for _, run := range slices.Backward(runs) {
		if project := b.policies.of(run.ID).project; run.Denied > 0 && !slices.Contains(b.Projects, project) {
			b.Projects = append(b.Projects, project)
			slices.Sort(b.Projects)
		}
		for _, t := range run.ProtectedChanges {
			b.Protected = append(b.Protected, ProtectedChange{run.ID, run.Project, t.Path, t.Change, t.MovedTo})
		}
	}
	if q.Run == "" && q.Project == "" {
		b.policies.of("") // a grant expires whether anything ran or not
	}
	b.Expiring = b.policies.expiring(now)
	b.Notices = append(b.Notices, b.policies.notices...)
	return b.Report, nil
}

func (b *builder) read(scope audit.Scope) error {
	misdirected, err := b.db.Misdirections(scope)
	if err != nil {
		return err
	}
	samples, err := b.db.Refusals(scope)
	if err != nil {
		return err
	}
	b.refusals = newRefusals(samples, b.policies)
	err = b.db.Uses(scope, b.add)
	b.Misdirected, b.Refused = sumMisdirected(misdirected), b.refusals.open()
	return err
}

// readHostRequests adds the agents' reasons. A host that was asked for and never tried
// is denied zero times.
func (b *builder) readHostRequests(scope audit.Scope) error {
	const mostReasons = 3
	requests, err := b.db.HostRequests(scope)
	for _, r := range requests {
		name := r.Target.Host()
		host := b.denials.hosts[name]
		tried := host != nil && slices.ContainsFunc(host.groups, func(g *denialGroup) bool { return g.target == r.Target && g.project == b.policies.of(r.Run).project })
		if !tried && !b.policies.of(r.Run).decide(r.Target, b.now).Allowed() {
			u := audit.Use{Run: r.Run, Target: r.Target, Verdict: allowlists.Denied, Reason: allowlists.ReasonUnlisted, First: r.Time, Last: r.Time}
			b.addDenial(u)
		}
		if host = b.denials.hosts[name]; host != nil && len(host.reasons) < mostReasons && !slices.Contains(host.reasons, r.Reason) {
			host.reasons = append(host.reasons, r.Reason)
		}
	}
	return err
}

func (b *builder) readSpend(scope audit.Scope) error {
	days, err := b.db.SpendIn(scope)
	for _, day := range slices.Backward(days) {
		s := Spend{Day: day.Day.Format(time.DateOnly), Runs: day.Runs, Unknown: day.Unknown}
		if day.Unknown < day.Runs {
			s.USD = &day.USD
		}
		b.Spend = append(b.Spend, s)
	}
	return err
}

// addDenial reports false for a denial that has no host, or is past maxGroups.
func (b *builder) addDenial(u audit.Use) bool {
	p := b.policies.of(u.Run)
	if !aboutRequest(u.Reason) {
		return b.denials.add(u, p, func(c denialKey) (status, string) { return c.judge(b.now) })
	}
	sum := b.refusals.add(u, p.policy, b.now)
	return sum != nil && (sum.status == undecided || b.denials.add(u, p, func(denialKey) (status, string) { return sum.status, sum.Note }))
}

func (b *builder) add(u audit.Use) {
	switch u.Verdict {
	case allowlists.Denied:
		b.Requests.Denied += u.Count
		if !b.addDenial(u) {
			b.Omitted.Requests += u.Count
		}
		return
	case allowlists.Learned:
		b.Requests.Learned += u.Count
		if b.policies.of(u.Run).decide(u.Target, b.now).Unsettled() {
			b.learned[u.Target.Host()] += u.Count
		}
	default:
		b.Requests.Allowed += u.Count
	}
	b.sent.add(u)
}

// largestFirst returns the keys by descending weight, and equal ones in ascending order.
func largestFirst[K, W cmp.Ordered](weights map[K]W) []K {
	return slices.SortedFunc(maps.Keys(weights), func(a, b K) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b))
	})
}
