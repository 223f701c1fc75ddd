package report

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/publicsuffix"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
)

// TrendDays is how many days a trend covers, today included.
const TrendDays = 7

// classifyDenials puts each denied host in its section, and explains those that need a decision.
func (b *builder) classifyDenials(limit Limit) error {
	dismissed, err := b.db.Dismissed()
	if err != nil {
		return err
	}
	for name, host := range b.denials.hosts {
		switch e, state := host.entry(name); {
		case state == allowedSince:
			b.AllowedSince = append(b.AllowedSince, e)
		case state == settled:
			b.Settled = append(b.Settled, e)
		case dismissed[name]:
			b.Dismissed = append(b.Dismissed, e)
		default:
			e.Telemetry = advice.Telemetry(name)
			b.Denied = append(b.Denied, e)
		}
	}
	for _, entries := range [][]Entry{b.Denied, b.AllowedSince, b.Settled, b.Dismissed} {
		groupByDomain(entries)
	}
	all := len(b.Denied)
	b.Denied = limit.cut(b.Denied)
	b.Omitted.Hosts = all - len(b.Denied)
	return b.explain(b.Denied)
}

// entry returns the host's entry, and the most urgent status of its denials.
func (h *deniedHost) entry(name string) (Entry, status) {
	slices.SortFunc(h.groups, func(a, b *denialGroup) int { return cmp.Or(cmp.Compare(a.status, b.status), busiestFirst(a, b)) })
	top := h.groups[0]
	e := Entry{
		Host: name, Port: top.target.Port(), Ports: []uint16{}, Domain: name,
		Notes: []string{}, Reasons: h.reasons, host: h,
	}
	var totals Totals
	runs := map[audit.RunID]int64{}
	for _, a := range h.groups {
		totals.add(a.count, a.first, a.last)
		for run, last := range a.runs {
			runs[run] = max(runs[run], last)
		}
	}
	e.Count, e.First, e.Last, e.Runs = totals.Count, totals.First, totals.Last, largestFirst(runs)
	if _, bare := top.target.Addr(); !bare {
		if domain, err := publicsuffix.EffectiveTLDPlusOne(name); err == nil {
			e.Domain = domain
		}
	}
	for _, a := range h.groups {
		if port := a.target.Port(); port != 0 {
			e.Port, e.Ports = cmp.Or(e.Port, port), append(e.Ports, port)
		}
		switch {
		case a.status == undecided:
			e.open = append(e.open, a)
		case a.status == top.status:
			e.addNote(a.note)
		case a.target.Port() != 0:
			e.addNote(a.target.String() + ": " + a.note)
		}
	}
	slices.Sort(e.Ports)
	e.Ports = slices.Compact(e.Ports)
	return e, top.status
}

// addNote keeps only the first few notes, since a port scan could give thousands.
func (e *Entry) addNote(note string) {
	if note != "" && len(e.Notes) < 4 && !slices.Contains(e.Notes, note) {
		e.Notes = append(e.Notes, note)
	}
}

// groupByDomain puts the busiest domain first, and the busiest host first in
// it. Telemetry carries no weight, since it is safe to leave denied.
func groupByDomain(entries []Entry) {
	weight := func(e *Entry) int {
		if e.Telemetry {
			return 0
		}
		return e.Count
	}
	domains := map[string]int{}
	for i := range entries {
		domains[entries[i].Domain] += weight(&entries[i])
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		if a.Domain != b.Domain {
			return cmp.Or(cmp.Compare(domains[b.Domain], domains[a.Domain]), cmp.Compare(a.Domain, b.Domain))
		}
		return cmp.Or(cmp.Compare(weight(&b), weight(&a)), cmp.Compare(a.Host, b.Host))
	})
}

// cut keeps the first hosts of each domain, so that a flood below one domain
// does not push the others out.
func (l Limit) cut(entries []Entry) []Entry {
	kept := entries[:0]
	inDomain := 0
	for _, e := range entries {
		if len(kept) == 0 || kept[len(kept)-1].Domain != e.Domain {
			inDomain = 0
		}
		switch full := l.Hosts > 0 && len(kept) == l.Hosts || l.PerDomain > 0 && inDomain == l.PerDomain; {
		case !full:
			kept = append(kept, e)
			inDomain++
		case inDomain > 0:
			kept[len(kept)-1].Siblings++
		}
	}
	return kept
}

// explain adds history and advice, which cost too much for hosts that are not shown.
func (b *builder) explain(entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	hosts := make([]string, len(entries))
	for i, e := range entries {
		hosts[i] = e.Host
	}
	seen, err := b.db.FirstSeen(hosts)
	if err != nil {
		return err
	}
	start := audit.Day(b.now).AddDate(0, 0, 1-TrendDays)
	trends, err := b.db.DeniedByDay(hosts, start)
	if err != nil {
		return err
	}
	withdrawals, err := rules.Withdrawals(b.policies.paths, b.db)
	if err != nil {
		return err
	}
	var days [TrendDays]string
	for n := range days {
		days[n] = start.AddDate(0, 0, n).Format(time.DateOnly)
	}
	explain := func(e *Entry) {
		first, known := seen[e.Host]
		e.New = !known || !first.Before(b.Since.Truncate(time.Millisecond))
		for n, day := range days {
			e.Trend = append(e.Trend, DayCount{day, trends[e.Host][start.Add(time.Duration(n)*24*time.Hour)]})
		}
		e.withdrawals = withdrawals
		e.advise(b.now)
		e.addProjects(b.policies.named(allowlists.DefaultList), b.now)
	}
	var all sync.WaitGroup
	for part := range slices.Chunk(entries, len(entries)/runtime.GOMAXPROCS(0)+1) {
		all.Go(func() {
			for i := range part {
				explain(&part[i])
			}
		})
	}
	all.Wait()
	return nil
}
