package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/report"
	"sbx/internal/rules"
	"sbx/internal/tighten"
)

// A monthProject has hosts of its own, and one that all need.
type monthProject struct {
	dir    string
	hosts  []string
	passed map[allowlists.Target]bool
}

// rulesIn returns what a run in dir would have in force.
func (f *logFixture) rulesIn(dir string) (config.Settings, *allowlists.Set) {
	paths, err := config.Locate()
	f.check(err)
	s, err := config.Resolve(paths, config.Selection{Project: dir})
	f.check(err)
	set, err := allowlists.Load(s.Profile.Source(paths))
	f.check(err)
	return s, set
}

// work logs a run that asks for the first n of the project's hosts, as the proxy would.
func (f *logFixture) work(p *monthProject, n int, mode config.Mode, start time.Time, random *rand.Rand) {
	s, set := f.rulesIn(p.dir)
	run, err := f.db.StartRun(audit.Run{
		Project: p.dir, Profile: s.Profile.LoggedName(), Mode: string(mode), Start: start, Lists: set.Lists(), NamedLists: s.Profile.Source(s.Paths).Lists,
	})
	f.check(err)
	for _, host := range p.hosts[:n] {
		q := allowlists.Query{Time: start}
		q.Target, err = allowlists.ParseTarget(host, 443)
		f.check(err)
		if mode == config.Learn {
			q.Waiver = allowlists.Learning
		}
		d := set.Decide(q)
		requests := []audit.Request{{Kind: "connect", Intercepted: d.Allowed() && random.IntN(3) == 0}}
		if requests[0].Intercepted {
			requests = append(requests, slices.Repeat([]audit.Request{{Kind: "http", Method: "GET", Path: "/"}}, 1+random.IntN(3))...)
		}
		for _, r := range requests {
			r.Time, r.Target, r.Decision = start, q.Target, d
			finish, err := run.Begin(r)
			f.check(err)
			finish(audit.Completion{BytesDown: 1})
		}
		p.passed[q.Target] = p.passed[q.Target] || d.Allowed()
	}
	f.check(run.End(audit.Ending{}))
}

// review allows every denied host for each project that wants it.
func (f *logFixture) review(since time.Time) {
	paths, err := config.Locate()
	f.check(err)
	r, err := report.Build(f.db, paths, report.Query{Since: since}, time.Now())
	f.check(err)
	for _, q := range reviewQuestions(r.Denied, time.Now()) {
		_, err := report.Reviewer{Editor: rules.Editor{Paths: paths, Command: "sbx review"}, Log: f.db}.Allow(q.Entry, 0)
		f.check(err)
	}
}

func TestAMonthOfThreeProjects(t *testing.T) {
	f, random := newLogFixture(t), rand.New(rand.NewPCG(18, 1))
	f.start(audit.Run{Mode: string(config.Off)})
	var projects []*monthProject
	for _, kind := range [][3]string{{"shop", "package.json", "mirror.npmjs.org"}, {"blog", "Gemfile", "rubygems.org"}, {"lab", "setup.py", "pypi.org"}} {
		p := &monthProject{dir: filepath.Join(config.RealPath(t.TempDir()), kind[0]), hosts: []string{kind[2], "common.test"}, passed: map[allowlists.Target]bool{}}
		for i := range 8 {
			p.hosts = append(p.hosts, fmt.Sprintf("%c.%s-tools.test", 'a'+i, kind[0]))
		}
		f.check(errors.Join(os.Mkdir(p.dir, 0o700), os.WriteFile(filepath.Join(p.dir, kind[1]), nil, 0o600)))
		f.sbx(0, "init", "--dir", p.dir)
		projects = append(projects, p)
	}

	first := time.Now().AddDate(0, 0, -29)
	for _, p := range projects {
		f.work(p, 4, config.Learn, first, random)
	}
	for _, p := range projects {
		t.Chdir(p.dir)
		f.sbx(0, "learn", "--since", "30d", "--apply")
		f.sbx(0, "allow", "add", "never-used.test", "*."+filepath.Base(p.dir)+"-other.test")
		p.hosts = slices.Insert(p.hosts, 4, "one."+filepath.Base(p.dir)+"-other.test")
	}
	for day := 1; day < 29; day++ {
		start := first.AddDate(0, 0, day)
		for _, p := range projects {
			f.work(p, max(min(5+day/4, len(p.hosts))-random.IntN(2)*(28-day)/10, 1), config.Enforce, start, random)
		}
		f.review(start.Add(-time.Hour))
	}

	var rows []audit.Entry
	f.check(f.db.Read(audit.Filter{}, func(more []audit.Entry) error { rows = append(rows, more...); return nil }))
	runs, err := f.db.Runs()
	f.check(err)
	projectOf := map[audit.RunID]string{}
	for _, run := range runs {
		projectOf[run.ID] = run.Project
	}
	// count leaves out a tunnel that the next row is inside of.
	count := func(p *monthProject, r allowlists.Rule) (n int) {
		for i, row := range rows {
			target, _ := allowlists.ParseTarget(row.HostPort(), 0)
			wraps := row.Kind == "connect" && i+1 < len(rows) && rows[i+1].Kind == "http"
			if projectOf[row.Run] == p.dir && row.Verdict != allowlists.Denied && !wraps && r.Pattern.Matches(target) {
				n++
			}
		}
		return n
	}

	for _, p := range projects {
		t.Chdir(p.dir)
		text, _ := f.sbx(0, "tighten", "--min-history", "0", "--apply", "--json")
		var proposal tighten.Proposal
		f.check(json.Unmarshal([]byte(text), &proposal))
		promised := map[string]int{}
		for _, change := range proposal.Changes {
			for _, line := range change.Into {
				promised[line.Entry] = line.Requests
			}
		}
		if len(promised) < 2 {
			t.Errorf("%s: a preset and a wildcard were to be narrowed: %s", p.dir, text)
		}
		s, set := f.rulesIn(p.dir)
		usage, err := rules.ReadUsage(f.db, s.Profile.Binding.List, set, time.Now().Add(-rules.UseWindow))
		f.check(err)
		for _, u := range usage {
			want := count(p, u.Rule)
			if shown, narrowed := promised[u.Rule.Scope()]; u.Use.Requests == 0 || u.Use.Requests != want || narrowed && shown != want {
				t.Errorf("%s: %s has %d requests, tighten said %d, and the log has %d", p.dir, u.Rule.Scope(), u.Use.Requests, shown, want)
			}
		}
		for _, other := range projects {
			for target, passed := range other.passed {
				if got := set.Decide(allowlists.Query{Target: target}).Allowed(); passed && got != p.passed[target] {
					t.Errorf("%s allows %s, which %s used: %t", p.dir, target, other.dir, got)
				}
			}
		}
	}

	text, _ := f.sbx(0, "report", "--since", "30d", "--json")
	var r report.Report
	f.check(json.Unmarshal([]byte(text), &r))
	verdicts, denials := map[allowlists.Verdict]int{}, map[string]int{}
	for _, row := range rows {
		if verdicts[row.Verdict]++; row.Verdict == allowlists.Denied {
			denials[row.Host]++
		}
	}
	if want := (report.Requests{Allowed: verdicts[allowlists.Allowed], Learned: verdicts[allowlists.Learned], Denied: verdicts[allowlists.Denied]}); r.Requests != want || want.Denied == 0 {
		t.Errorf("the report has %+v, and the log %+v", r.Requests, want)
	}
	for _, e := range slices.Concat(r.Denied, r.AllowedSince) {
		if e.Count != denials[e.Host] {
			t.Errorf("%s was denied %d times, and the report says %d", e.Host, denials[e.Host], e.Count)
		}
	}
}
