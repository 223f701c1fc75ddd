package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
)

const day = 24 * time.Hour

// A fixture has a real log and real lists.
type fixture struct {
	testing.TB
	Reviewer
	Paths config.Paths
	now   time.Time
}

func newFixture(t testing.TB) fixture {
	home := t.TempDir()
	r := fixture{TB: t, now: time.Now()}
	r.Paths = config.Paths{Home: home, Config: home + "/config", State: home + "/state"}
	r.Editor = rules.Editor{Paths: r.Paths, Command: "sbx review"}
	r.check(os.MkdirAll(r.Paths.Lists(), 0o700))
	var err error
	r.Reviewer.Log, err = audit.Open(r.Paths.Log())
	r.check(err)
	t.Cleanup(func() { r.Reviewer.Log.Close() })
	return r
}

func (r fixture) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r fixture) list(name, text string) {
	r.check(os.WriteFile(filepath.Join(r.Paths.Lists(), name+".toml"), []byte(text), 0o600))
}

// A request is a look-up if its target has no port, and is unlisted by default.
type request struct {
	target  string
	verdict allowlists.Verdict
	reason  allowlists.Reason
	rule    *allowlists.Rule
	address string
	up      int64

	method, path, stray string
}

func denied(targets ...string) (requests []request) {
	for _, target := range targets {
		requests = append(requests, request{target: target})
	}
	return requests
}

func (r fixture) run(ago time.Duration, list string, requests ...request) audit.RunID {
	r.Helper()
	at := r.now.Add(-ago)
	recorder, err := r.Reviewer.Log.StartRun(audit.Run{Project: r.Paths.Home + "/" + list, Mode: "enforce", Lists: []string{list}, Start: at})
	r.check(err)
	for _, q := range requests {
		target, err := allowlists.ParseTarget(q.target, 0)
		if !strings.Contains(q.target, ":") {
			target, err = allowlists.ParseName(q.target)
		}
		r.check(err)
		d := allowlists.Decision{Verdict: q.verdict, Reason: q.reason, Rule: q.rule}
		if d.Verdict == "" {
			d.Verdict = allowlists.Denied
		}
		if d.Reason == "" {
			d.Reason = allowlists.ReasonUnlisted
		}
		finish, err := recorder.Begin(audit.Request{Time: at, Kind: "connect", Target: target, Decision: d, Method: q.method, Path: q.path, Misdirected: q.stray})
		r.check(err)
		address, _ := netip.ParseAddr(q.address)
		finish(audit.Completion{Address: address, BytesUp: q.up})
	}
	r.check(recorder.End(audit.Ending{Exit: 0}))
	return recorder.ID()
}

func (r fixture) report(q Query) *Report {
	r.Helper()
	if q.Run == "" {
		q.Since = r.now.Add(-day)
	}
	report, err := Build(r.Reviewer.Log, r.Paths, q, r.now)
	r.check(err)
	return report
}

func (r fixture) want(entries []Entry, want ...string) {
	r.Helper()
	var got []string
	for _, e := range entries {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %d %v x%d %s", e.Host, e.Port, e.Ports, e.Count, e.Command)))
	}
	if !slices.Equal(got, want) {
		r.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func TestOneEntryForEachHostByDomain(t *testing.T) {
	r := newFixture(t)
	old := r.run(3*day, "default", denied("x.a.test:443", "gone.test:443")...)
	r.run(time.Hour, "default", denied("x.a.test", "x.a.test:22", "x.a.test:22", "x.a.test:443", "y.a.test", "b.test", "b.test:22", "[2001:db8::1]:22")...)
	r.run(time.Hour, "default", denied(slices.Repeat([]string{"telemetry.nextjs.org:443"}, 9)...)...)
	got := r.report(Query{})
	r.want(got.Denied,
		"x.a.test 22 [22 443] x4 sbx allow add x.a.test:22 x.a.test",
		"y.a.test 0 [] x1 sbx allow add y.a.test",
		"b.test 22 [22] x2 sbx allow add b.test:22",
		"2001:db8::1 22 [22] x1 sbx allow add '[2001:db8::1]:22'",
		"telemetry.nextjs.org 443 [443] x9 sbx allow add telemetry.nextjs.org")
	if x, y := got.Denied[0], got.Denied[1]; x.New || !y.New || x.Trend[3].Count != 1 || len(x.Runs) != 1 {
		t.Errorf("history: %+v, %+v", x, y)
	}
	if whole := r.report(Query{Run: old}); len(whole.Denied) != 2 || !whole.Denied[0].New {
		t.Errorf("an old run: %+v", whole)
	}
}

func TestEachRunIsJudgedByItsOwnLists(t *testing.T) {
	r := newFixture(t)
	r.list("default", `allow = ["a.test", "b.test"]`+"\n"+`deny = ["c.test"]`)
	r.list("work", "")
	r.list("broken", "allow = [")
	r.run(time.Hour, "default", denied("a.test:443", "b.test:443", "c.test:443", "d.test:443")...)
	r.run(time.Hour, "work", denied("b.test:443", "d.test:443")...)
	r.run(time.Hour, "broken", denied("e.test:443")...)
	got := r.report(Query{})
	r.want(got.Denied,
		"b.test 443 [443] x2 sbx allow add b.test --list work",
		"d.test 443 [443] x2 sbx allow add d.test && sbx allow add d.test --list work",
		"e.test 443 [443] x1 sbx allow add e.test --list broken")
	r.want(got.AllowedSince, "a.test 443 [443] x1")
	r.want(got.Settled, "c.test 443 [443] x1")
	if len(got.Notices) != 1 || !strings.Contains(got.Notices[0], "broken.toml") {
		t.Errorf("notices: %q", got.Notices)
	}
	if one := r.report(Query{Project: r.Paths.Home + "/work"}); one.Requests.Denied != 2 {
		t.Errorf("one project: %+v", one.Requests)
	}
}

func TestGuardedAddresses(t *testing.T) {
	r := newFixture(t)
	r.list("default", `allow = ["*.a.test"]`+"\n"+`deny = ["203.0.113.0/24"]`)
	byRange, _, err := allowlists.ParseRule("203.0.113.0/24", true, allowlists.Origin{List: "default"})
	r.check(err)
	r.run(time.Hour, "default",
		request{target: "wiki.a.test:443", reason: allowlists.ReasonPrivateAddress, address: "10.99.0.10"},
		request{target: "link.a.test:443", reason: allowlists.ReasonPrivateAddress, address: "fe80::1"},
		request{target: "range.a.test:443", reason: allowlists.ReasonDenied, rule: &byRange, address: "203.0.113.10"})
	got := r.report(Query{})
	r.want(got.Denied, "link.a.test 443 [443] x1", "wiki.a.test 443 [443] x1 sbx allow add wiki.a.test --private")
	r.want(got.Settled, "range.a.test 443 [443] x1")
	_, err = r.Allow(got.Denied[1], 0)
	r.check(err)
	r.want(r.report(Query{}).AllowedSince, "wiki.a.test 443 [443] x1")
}

func TestFloodsAreBounded(t *testing.T) {
	r := newFixture(t)
	requests := denied("real.test:443")
	for i := range 40 {
		requests = append(requests, denied(fmt.Sprintf("n%02d.flood.test", i), fmt.Sprintf("scan.test:%d", 1000+i))...)
	}
	r.run(time.Hour, "default", requests...)
	got := r.report(Query{Limit: Limit{Hosts: 4, PerDomain: 2}})
	if len(got.Denied) != 4 || got.Omitted.Hosts != 38 || got.Denied[1].Siblings != 38 || got.Denied[3].Host != "real.test" {
		t.Fatalf("%+v", got)
	}
	if scan := got.Denied[2]; len(scan.Ports) != 40 || strings.Count(scan.Command, "scan.test:") != maxPorts || strings.Contains(scan.Command, "*") {
		t.Errorf("%+v", scan)
	}
}

func TestUploadsAreComparedWithTheHostsOwnDays(t *testing.T) {
	r := newFixture(t)
	up := func(host string, mib int64) request {
		return request{target: host + ":443", verdict: allowlists.Allowed, reason: allowlists.ReasonListed, up: mib << 20}
	}
	r.run(3*day, "default", up("busy.test", 100), up("calm.test", 1))
	r.run(time.Hour, "default", up("busy.test", 300), up("calm.test", 15), up("calm.test", 15), up("small.test", 9), up("new.test", 11))
	got := r.report(Query{}).Uploads
	if len(got) != 2 || got[0].Host != "calm.test" || got[0].Bytes != 30<<20 || got[0].Usual != 1<<20 || got[1].Host != "new.test" {
		t.Errorf("%+v", got)
	}
}

func TestWhatIsNoteworthy(t *testing.T) {
	r := newFixture(t)
	grant := func(host string, left time.Duration) string {
		return fmt.Sprintf("{ host = %q, expires = %s },", host, r.now.Add(left).UTC().Format(time.RFC3339))
	}
	r.list("default", `allow = ["covered.test",`+grant("late.test", 9*day)+grant("over.test", -day)+"]")
	r.run(3*day, "default", denied("telemetry.nextjs.org:443")...)
	r.run(time.Hour, "default", append(denied("telemetry.nextjs.org:443", "hidden.test:443"), request{target: "covered.test:443", verdict: allowlists.Learned})...)
	r.check(r.Reviewer.Log.Dismiss("hidden.test"))
	if got := r.report(Query{}); got.Noteworthy() || len(got.Dismissed) != 1 {
		t.Errorf("%+v", got)
	}
	r.list("default", "allow = ["+grant("soon.test", time.Hour)+"]")
	got := r.report(Query{})
	if !got.Noteworthy() || len(got.Learned) != 1 || len(got.Expiring) != 1 || got.Expiring[0].Command != "sbx allow add soon.test --ttl 7d" {
		t.Errorf("%+v", got)
	}
	if m := got.Message(); strings.Contains(m.Title+m.Text, "nextjs") || !strings.Contains(m.Text, "1 grant") || len(m.Hosts) != 1 {
		t.Errorf("%+v", m)
	}
}

func TestDenyingOnePortLeavesTheOthers(t *testing.T) {
	r := newFixture(t)
	const before = "allow = [\"a.test\"] # mine\n"
	r.list("default", before)
	r.run(time.Hour, "default", denied("a.test:22")...)
	outcome, err := r.Deny(r.report(Query{}).Denied[0], 0)
	r.check(err)
	if outcome.Text != "denied a.test:22 in default.toml" {
		t.Error(outcome.Text)
	}
	r.want(r.report(Query{}).Settled, "a.test 22 [22] x1")
	_, err = r.Undo(outcome)
	r.check(err)
	if text, _ := os.ReadFile(r.Paths.Lists() + "/default.toml"); string(text) != before {
		t.Errorf("after undo: %q", text)
	}
	if _, err := r.Undo(outcome); err == nil {
		t.Error("an undo overwrote a later change")
	}
}

func TestARuleCannotPassForAFlag(t *testing.T) {
	if got := addCommand(advice.List{Name: "my list"}, []string{"--private"}); got != "sbx allow add --list 'my list' -- --private" {
		t.Error(got)
	}
}

// BenchmarkDailyReport has the totals of 90 days of 20 runs with 55 hosts each.
// A report reads totals, so the number of requests behind each does not matter.
func BenchmarkDailyReport(b *testing.B) {
	r := newFixture(b)
	for n := 90 * 20; n > 0; n-- {
		var requests []request
		for i := range 50 {
			requests = append(requests, request{target: fmt.Sprintf("h%d.a.test:443", i), verdict: allowlists.Allowed, up: 1 << 20})
		}
		for i := range 5 {
			requests = append(requests, denied(fmt.Sprintf("d%d.test:443", (n*5+i)%200))...)
		}
		r.run(time.Duration(n)*day/20, "default", requests...)
	}
	for b.Loop() {
		r.report(Query{Limit: Limit{Hosts: 20, PerDomain: 5}})
	}
}

func TestADecisionForTwoListsIsUndoneWhole(t *testing.T) {
	r := newFixture(t)
	for _, list := range []string{"blog", "shop"} {
		r.list(list, "allow = [\n  \"old.test\",\n]\n")
		r.logDenials(list, "a.test")
	}
	_, err := r.Allow(r.report(Query{}).Denied[0], 0)
	r.check(err)
	action, err := rules.LastAction(r.Paths, r.Reviewer.Log, "blog")
	r.check(err)
	_, err = r.Editor.Undo(r.Reviewer.Log, action)
	r.check(err)
	if denied := r.report(Query{}).Denied; len(action) != 2 || len(denied) != 1 || len(denied[0].Projects) != 2 {
		t.Errorf("after undoing %d changes: %+v", len(action), denied)
	}
	if _, err := rules.LastAction(r.Paths, r.Reviewer.Log, ""); !errors.Is(err, rules.ErrNothingToUndo) {
		t.Errorf("something is left to undo: %v", err)
	}
}

// logDenials records a run with one list, in a project of that name.
func (r fixture) logDenials(list string, hosts ...string) {
	run, err := r.Reviewer.Log.StartRun(audit.Run{Project: "/" + list, Lists: []string{list}})
	r.check(err)
	var all errgroup.Group // so that they share their commits
	for _, host := range hosts {
		all.Go(func() error {
			target, _ := allowlists.ParseTarget(host, 443)
			finish, err := run.Begin(audit.Request{Time: r.now, Target: target, Decision: new(allowlists.Set).Decide(allowlists.Query{Target: target})})
			if err == nil {
				finish(audit.Completion{})
			}
			return err
		})
	}
	r.check(errors.Join(all.Wait(), run.End(audit.Ending{})))
}

// BenchmarkManyRulesAndHosts has twice as many denied hosts as rules, each of another
// domain. A tenth of the rules have limits.
func BenchmarkManyRulesAndHosts(b *testing.B) {
	for _, n := range []int{2500, 10_000} {
		b.Run(fmt.Sprint(n, "-rules"), func(b *testing.B) {
			r, random := newFixture(b), rand.New(rand.NewPCG(1, 2))
			name := func() string {
				label := make([]byte, 6+random.IntN(10))
				for i := range label {
					label[i] = 'a' + byte(random.IntN(26))
				}
				return "www." + string(label) + ".test"
			}
			var entries []string
			for i := range n {
				if entries = append(entries, strconv.Quote(name())); i%10 == 0 {
					entries[i] = `{ host = ` + entries[i] + `, methods = ["GET"] }`
				}
			}
			r.list("default", "allow = [\n"+strings.Join(entries, ",\n")+"]")
			for range 2 * n / 1000 { // a run's denials keep their names up to that
				hosts := make([]string, 1000)
				for i := range hosts {
					hosts[i] = name()
				}
				r.logDenials("default", hosts...)
			}
			for b.Loop() {
				report := r.report(Query{})
				if r.check(json.NewEncoder(io.Discard).Encode(report)); len(report.Denied) != 2*n {
					b.Fatalf("%d hosts", len(report.Denied))
				}
			}
		})
	}
}
