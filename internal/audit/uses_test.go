package audit

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"sbx/allowlists"
)

const day = 24 * time.Hour

// sums holds uses by everything but their figures.
type sums map[Use]Use

func (s sums) add(u Use) {
	key := u
	key.Count, key.First, key.Last, key.BytesUp, key.BytesDown = 0, time.Time{}, time.Time{}, 0, 0
	key.Opaque = 0
	if old, ok := s[key]; ok {
		u.Opaque += old.Opaque
		u.Count, u.BytesUp, u.BytesDown = u.Count+old.Count, u.BytesUp+old.BytesUp, u.BytesDown+old.BytesDown
		u.First = slices.MinFunc([]time.Time{u.First, old.First}, time.Time.Compare)
		u.Last = slices.MaxFunc([]time.Time{u.Last, old.Last}, time.Time.Compare)
	}
	s[key] = u
}

func uses(db *DB, scope Scope) sums {
	s := sums{}
	check(db.Uses(scope, s.add))
	return s
}

func (s sums) count() (n int) {
	for _, u := range s {
		n += u.Count
	}
	return n
}

// slowSum is what Uses must give. projects holds the project of each run.
func slowSum(rows map[int64]Entry, scope Scope, projects map[RunID]string) sums {
	s := sums{}
	for _, e := range rows {
		if e.Time.Before(scope.Since) || scope.Denied && e.Verdict != allowlists.Denied ||
			scope.Project != "" && projects[e.Run] != scope.Project || scope.Runs != nil && !slices.Contains(scope.Runs, e.Run) ||
			scope.Hosts != nil && !slices.Contains(scope.Hosts, e.Host) {
			continue
		}
		u := Use{
			Target: must(rawTarget{e.Host, e.Port}.parse()), Run: e.Run, Day: Day(e.Time),
			Verdict: e.Verdict, Reason: e.Reason, Rule: e.Rule, Origin: e.Origin,
			Count: e.Count, First: e.Time, Last: e.Time, BytesUp: e.BytesUp, BytesDown: e.BytesDown,
		}
		if e.Method == "" {
			u.Opaque = e.Count
		}
		if addr, err := netip.ParseAddr(e.Address); err == nil && addr.IsPrivate() {
			u.Guarded = addr
		}
		s.add(u)
	}
	return s
}

func equalSums(t *testing.T, what string, got, want sums) {
	t.Helper()
	for key := range maps.Keys(want) {
		if got[key] != want[key] {
			t.Fatalf("%s:\n got %+v\nwant %+v", what, got[key], want[key])
		}
	}
	equal(t, what+": different uses", len(got), len(want))
}

// A history plays random requests into a log, from two processes' points of view.
type history struct {
	*rand.Rand
	db        *DB
	recorders []*Recorder
	projects  map[RunID]string
	lists     map[RunID]string
	unended   []func()
	rows      map[int64]Entry // every row that there ever was, as last seen
}

func newHistory(t *testing.T, seed uint64) *history {
	h := &history{Rand: rand.New(rand.NewPCG(seed, 0)), db: open(t, tempPath(t)), rows: map[int64]Entry{}}
	h.projects, h.lists = map[RunID]string{}, map[RunID]string{}
	other := open(t, h.db.path)
	for i, project := range []string{"/a", "/a", "/b"} {
		list := []string{"other", "default", "default"}[i]
		r := must(h.db.StartRun(Run{Project: project, Lists: []string{list}, Start: noon}))
		t.Cleanup(func() { r.release() })
		h.projects[r.id], h.lists[r.id] = project, list
		h.recorders = append(h.recorders, r, must(other.JoinRun(h.db.path, r.id)))
	}
	return h
}

func (h *history) moment() time.Time {
	return noon.Add(time.Duration(h.IntN(5*24*60)) * time.Minute).Add(time.Duration(h.IntN(3)) * time.Millisecond)
}

func (h *history) step() {
	r, host := h.recorders[h.IntN(len(h.recorders))], fmt.Sprintf("h%d.test", h.IntN(3))
	request := allowed(host)
	outcome := Completion{
		Address: netip.MustParseAddr([]string{"203.0.113.1", "203.0.113.2", "10.0.0.1"}[h.IntN(3)]),
		BytesUp: h.Int64N(100), BytesDown: h.Int64N(100), Duration: time.Duration(h.Int64N(int64(3 * day))),
	}
	request.Time, request.Method = h.moment(), []string{"", "GET"}[h.IntN(2)]
	switch h.IntN(12) {
	case 0, 1:
		request.Decision, outcome = denied(host).Decision, Completion{}
	case 2:
		request.Target, request.Decision, outcome = request.Target.WithPort(0), denied(host).Decision, Completion{}
	case 3:
		request.Decision = allowlists.Decision{Verdict: "learned", Reason: allowlists.ReasonUnlisted}
	case 4:
		outcome.Decision, outcome.Address = overruled.Decision, netip.MustParseAddr("10.0.0.2")
	case 5: // a flood, whose counted rows grow across roll-ups
		if r = h.recorders[0]; r.denials.counted == nil || !r.denials.start.Equal(noon) {
			r.denials = collapser{start: noon, singles: singleDenials, counted: map[denialKey]*countedRow{}}
		}
		request = denied(host)
	}
	finish := must(r.Begin(request))
	h.unended = append(h.unended, func() { finish(outcome) })
	for len(h.unended) > 0 && h.IntN(20) < 10 {
		i := h.IntN(len(h.unended))
		h.unended[i]()
		h.unended = slices.Delete(h.unended, i, i+1)
	}
	if h.IntN(40) == 0 {
		check(r.db.write(rollUp))
	}
}

// play takes n steps, and notes the rows.
func (h *history) play(n int) {
	for range n {
		h.step()
	}
	check(h.recorders[1].Flush())
	for _, e := range read(h.db, Filter{}) {
		h.rows[e.id] = e
	}
}

func (h *history) scope() Scope {
	scope := Scope{Denied: h.IntN(3) == 0, Project: []string{"", "", "/a", "/b"}[h.IntN(4)]}
	switch h.IntN(4) {
	case 0:
		scope.Since = h.moment()
	case 1, 2: // at a request, or just after it
		scope.Since = h.rows[1+h.Int64N(int64(len(h.rows)))].Time.Add(time.Duration(h.IntN(2)) * time.Millisecond)
	}
	if h.IntN(4) == 0 {
		scope.Runs = []RunID{h.recorders[0].id, h.recorders[2*h.IntN(3)].id}
	}
	if h.IntN(4) == 0 {
		scope.Hosts = []string{"h0.test", "h2.test"}
	}
	return scope
}

func TestUsesEqualASlowSum(t *testing.T) {
	for seed := range uint64(5) {
		h := newHistory(t, seed)
		var cutoff time.Time
		for round := range 4 {
			h.play(300)
			if round > 0 {
				cutoff = noon.Add(time.Duration(round) * day)
				check(h.db.maintain(context.Background(), Retention{Keep: day}, cutoff.Add(day)))
				if left := len(read(h.db, Filter{})); left >= len(h.rows) {
					t.Fatalf("%d rows of %d are left", left, len(h.rows))
				}
			}
			for range 15 {
				scope := h.scope()
				what := fmt.Sprintf("seed %d, round %d, %+v", seed, round, scope)
				if scope.Since.Before(cutoff) { // then it is exact to the day
					got, least := uses(h.db, scope).count(), slowSum(h.rows, scope, h.projects).count()
					scope.Since = Day(scope.Since)
					if most := slowSum(h.rows, scope, h.projects).count(); got < least || got > most {
						t.Fatalf("%s: got %d requests, want %d to %d", what, got, least, most)
					}
				}
				equalSums(t, what, uses(h.db, scope), slowSum(h.rows, scope, h.projects))
			}
		}
	}
}

// fill writes n ended requests of run 1 by SQL, one a second from
// a time on. host and verdict are SQL, in which i counts from 0.
func fill(db *sql.DB, n int, from time.Time, host, verdict string) {
	must(db.Exec(`WITH RECURSIVE counter(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM counter WHERE i + 1 < ?)
		INSERT INTO requests (time, run, kind, host, port, verdict, reason, method, path, collapsed, bytes_up, duration)
		SELECT ? + 1000 * i, 1, 'connect', `+host+`, 443, `+verdict+`, 'unlisted', '', printf('%.100c', 'x'), 0, 2, 1 FROM counter;
		UPDATE runs SET (denied, last_active, first_request, last_request) =
		(SELECT denied + ? * (`+verdict+` = 'denied'), max(time), min(id), max(id) FROM requests)`, n, from.UnixMilli(), n))
}

func scalar(db *DB, query string) (n int) {
	check(db.sql.QueryRow(query).Scan(&n))
	return n
}

func TestWritersKeepTheTotalsUp(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	fill(db.sql, rollUpEvery-1, noon, `'a.test'`, `'allowed'`)
	record(r, allowed("a.test"))
	equal(t, "totalled", scalar(db, `SELECT sum(count) FROM totals`), rollUpEvery-1)
}

func TestTotalsFollowTheHostsOwnAddresses(t *testing.T) {
	var own []netip.Addr
	defer func(original func() ([]netip.Addr, error)) { ownAddresses = original }(ownAddresses)
	ownAddresses = func() ([]netip.Addr, error) { return own, nil }

	db, address := open(t, tempPath(t)), netip.MustParseAddr("203.0.113.1")
	r := start(t, db)
	for _, host := range []string{"before.test", "after.test"} {
		must(r.Begin(allowed(host)))(Completion{Address: address})
		check(r.Flush())
		check(db.write(rollUp))
		own = []netip.Addr{address}
	}
	for use := range uses(db, Scope{}) {
		equal(t, use.Target.Host()+" is guarded", use.Guarded.IsValid(), use.Target.Host() == "after.test")
	}
}

func TestTotalsOfAFloodAreBounded(t *testing.T) {
	db := open(t, tempPath(t))
	start(t, db)
	const names = 5 * namedDenials
	fill(db.sql, names, noon, `i || '.denied.test'`, `'denied'`)
	fill(db.sql, 2*namedDenials, noon, `i || '.allowed.test'`, `'allowed'`)
	for range names / rollUpEvery {
		check(db.write(rollUp))
	}
	equal(t, "totals of denials", scalar(db, `SELECT count(*) FROM totals WHERE denied`), namedDenials+1)
	equal(t, "totals of the rest", scalar(db, `SELECT count(*) FROM totals WHERE NOT denied`), 2*namedDenials)
	equal(t, "hosts", scalar(db, `SELECT count(*) FROM hosts WHERE host != ''`), 3*namedDenials)
	equal(t, "denials", uses(db, Scope{Denied: true}).count(), names)
}

func at(when time.Time, request Request) Request {
	request.Time = when
	return request
}

func TestRunsIn(t *testing.T) {
	db := open(t, tempPath(t))
	begin := func(name, project string) *Recorder {
		r := must(db.StartRun(Run{Name: name, Project: project, Start: time.Now().Add(-10 * day)}))
		t.Cleanup(func() { r.release() })
		return r
	}
	killed := begin("killed", "/a")
	record(killed, at(time.Now().Add(-9*day), denied("a.test")))
	killed.release()
	check(begin("ended", "/a").End(Ending{Exit: 0}))
	begin("silent", "/b")

	for want, scope := range map[string]Scope{
		"killed ended silent ": {},
		"ended silent ":        {Since: time.Now().Add(-day)},
		"killed ended ":        {Project: "/a"},
		"killed silent ":       {Runs: []RunID{Last, killed.id}},
		"killed ":              {Denied: true},
	} {
		got := ""
		for _, run := range must(db.RunsIn(scope)) {
			got += run.Name + " "
		}
		equal(t, fmt.Sprintf("%+v", scope), got, want)
	}
	wantError(t, db.Uses(Scope{Runs: []RunID{"z9z9z"}}, nil), "there is no run")
}

// byLists sums allowed requests over the runs that had the same lists. Shared
// says whether there was more than one.
func (s sums) byLists(lists map[RunID]string) sums {
	pooled, runs, shared := sums{}, map[Use]RunID{}, map[Use]bool{}
	for key, u := range s {
		run := u.Run
		if key.Shared = false; u.Verdict == allowlists.Allowed {
			key.Run = RunID(lists[run])
		}
		shared[key] = shared[key] || u.Shared || runs[key] != "" && runs[key] != run
		runs[key], u.Run, u.Shared = run, key.Run, false
		pooled.add(u)
	}
	for key, u := range pooled {
		u.Shared = shared[key]
		pooled[key] = u
	}
	return pooled
}

func TestMergedRunsEqualTheTotals(t *testing.T) {
	h := newHistory(t, 1)
	h.play(1000)
	shared := false
	for range 30 {
		scope := h.scope()
		want := uses(h.db, scope)
		scope.MergeRuns = true
		got := uses(h.db, scope)
		equalSums(t, fmt.Sprintf("%+v", scope), got.byLists(h.lists), want.byLists(h.lists))
		shared = shared || len(got) < len(want)
	}
	if !shared {
		t.Error("nothing was pooled")
	}
}
