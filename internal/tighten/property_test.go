package tighten

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sbx/allowlists"
)

// A small world, so that rules and requests often meet.
var (
	hosts     = []string{"x.test", "a.x.test", "b.x.test", "c.a.x.test", "9f86d081884c7d659a2feaa0c55ad015.x.test", "pypi.org", "claude.ai", "github.com", "10.0.0.1"}
	wide      = []string{"*.x.test", "*.x.test", "*.a.x.test", "10.0.0.0/8", "10.0.0.0/24"}
	addresses = []string{"10.0.0.1", "10.1.0.1", "64:ff9b::a00:1"}
	limits    = []string{
		"", "", "", `, methods = ["GET"]`, `, methods = ["GET", "PUT"]`, `, paths = ["/a/*"]`, `, paths = ["/a/b/*", "/c"]`,
		`, methods = ["GET"], paths = ["/a/*/x"]`, `, paths = ["/*"]`,
	}
	lines   = []string{" GET /", " PUT /a/1", " GET /a/b/x", " POST /c", " GET /a/b/x%2Fy", " POST /a/"}
	moments = []time.Time{now, now.Add(36 * time.Hour), now.Add(100 * day)}
)

func pick(t *rapid.T, from ...string) string { return rapid.SampledFrom(from).Draw(t, "") }

func drawList(t *rapid.T) string {
	rules := func(most int, extras ...string) string {
		var b strings.Builder
		for i := range rapid.IntRange(0, most).Draw(t, "rules") {
			fmt.Fprintf(&b, "  { host = \"%s%s\"%s%s%s }, # note %d\n", pick(t, slices.Concat(wide, hosts)...), pick(t, "", ":*", ":443", ":80", ":22"),
				pick(t, "", "", ", expires = 2030-01-01T00:00:00Z", ", expires = 2030-02-01T00:00:00Z", ", expires = 2030-03-01T00:00:00Z"), pick(t, extras...), pick(t, limits...), i)
		}
		return b.String()
	}
	return fmt.Sprintf("include = [%s]\nallow = [\n%s]\ndeny = [\n%s]\n", pick(t, "", `"@pypi"`, `"ai", "@claude"`, `"@github-readonly"`),
		rules(10, "", ", private = true", "", ", private = true", ", pinned = true"), rules(2, ""))
}

func drawUses(t *rapid.T) (uses []string) {
	for range rapid.IntRange(0, 12).Draw(t, "uses") {
		host, port := pick(t, hosts...), pick(t, ":443", ":80", ":22", ":8080", "?")
		switch {
		case port != "?":
			uses = append(uses, host+port+pick(t, "", "", "="+pick(t, addresses...)))
		case host != "10.0.0.1":
			uses = append(uses, "?"+host)
		}
	}
	return uses
}

// passesUnder is the proxy's sequence of questions.
func passesUnder(set *allowlists.Set, q request, at time.Time) bool {
	return q.decide(set, at).Allowed() && (!q.Guarded.IsValid() || set.Decide(allowlists.Query{Target: q.Target, Time: at, Address: &allowlists.Address{IP: q.Guarded}}).Allowed())
}

type trial struct {
	uses          []string
	history       *History
	options       Options
	text, result  string
	before, after *allowlists.Set // both with the same second list in force
}

func drawTrial(t *rapid.T) trial {
	c := trial{text: drawList(t), uses: drawUses(t), options: Options{Now: now, MinHistory: day, RecentEntries: map[string]bool{pick(t, "", "*.x.test", "@pypi"): true}}}
	l, e := open("", c.text)
	for i := range c.uses {
		c.uses[i] += pick(t, lines...)
	}
	c.history = historyUnder(l, c.uses...)
	p, err := Tighten(l, c.history, c.options)
	if err == nil {
		err = p.applyTo(e, now)
	}
	if c.result = e.Text(); err != nil {
		t.Fatalf("%v\n%s\n%v", err, c.text, c.uses)
	}
	t.Logf("%s\n%v\n%s", c.text, c.uses, c.result)
	tighter, _ := open("", c.result)
	other, _ := open("", "allow = ["+pick(t, "", `"*.x.test:*"`, `"10.0.0.0/8:*"`)+"]")
	c.before, c.after = allowlists.NewSet(append(l.rules(), other.Own...)), allowlists.NewSet(append(tighter.rules(), other.Own...))
	return c
}

func TestNeverWidens(t *testing.T) {
	var probes []request
	for _, host := range append(slices.Clone(hosts), "new.x.test", "new.a.x.test", "10.0.0.2", "10.2.0.1") {
		for _, port := range []string{":443", ":80", ":22", ":8080", ":1"} {
			for _, rest := range append([]string{"=10.0.0.1", "=10.1.0.1"}, lines...) {
				probes = append(probes, parseRequest(host+port+rest))
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		c := drawTrial(t)
		for _, q := range probes {
			for _, at := range moments {
				if passesUnder(c.after, q, at) && !passesUnder(c.before, q, at) {
					t.Fatalf("%+v is newly allowed at %s", q, at)
				}
			}
		}
	})
}

func TestBreaksNothingThatWasUsed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawTrial(t)
		for _, text := range c.uses {
			q := parseRequest(text)
			if passesUnder(c.before, q, now) && !passesUnder(c.after, q, now) {
				t.Fatalf("%s is broken", text)
			}
		}
	})
}

func TestSecondProposalIsEmpty(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawTrial(t)
		l, _ := open("", c.result)
		if p := must(Tighten(l, c.history, c.options)); len(p.Changes) > 0 {
			t.Fatalf("then %+v", p.Changes)
		}
		for _, part := range []string{"# note", "pinned"} {
			if strings.Count(c.text, part) != strings.Count(c.result, part) {
				t.Fatalf("a %q was lost", part)
			}
		}
	})
}

func TestLearnedListCoversItsRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		uses := append(drawUses(t), strings.Fields(numbered(pick(t, "n%d.x.test", "n%d.a.x.test:22", "n%d.github.io"), rapid.IntRange(0, 8).Draw(t, "siblings")))...)
		l, e := open("", drawList(t))
		a := Learn(l, learnedFrom(uses...), nil, now)
		if err := a.applyTo(e, now); err != nil {
			t.Fatal(err)
		}
		learned, _ := open("", e.Text())
		before, after := allowlists.NewSet(l.rules()), allowlists.NewSet(learned.rules())
		for _, text := range uses {
			target := use(text).Target
			held := slices.ContainsFunc(a.Held, func(h Held) bool { return must(allowlists.ParsePattern(h.Entry)).Matches(target) })
			if target.Port() != 0 && !held && !after.Decide(allowlists.Query{Target: target, Time: now}).Allowed() {
				t.Fatalf("%s is neither allowed nor held back:\n%s", text, e.Text())
			}
			suspect := strings.HasPrefix(text, "9f86") || strings.HasPrefix(text, "10.") || strings.Contains(text, "github.io")
			if suspect && after.Decide(allowlists.Query{Target: target, Time: now}).Allowed() && !before.Decide(allowlists.Query{Target: target, Time: now}).Allowed() {
				t.Fatalf("%s was let in:\n%s", text, e.Text())
			}
		}
		for _, host := range append(slices.Clone(hosts), "new.x.test", "new.a.x.test") {
			for _, line := range lines {
				for _, port := range []string{":443", ":80", ":22"} {
					if q := parseRequest(host + port + line); q.decide(before, now).Reason == allowlists.ReasonRequest && q.decide(after, now).Allowed() {
						t.Fatalf("a limit on %s%s%s was lifted:\n%s", host, port, line, e.Text())
					}
				}
			}
		}
		if countedElsewhere := Learn(learned, learnedFrom(uses...), nil, now); len(countedElsewhere.Add) > 0 {
			t.Fatalf("then %+v", countedElsewhere.Add)
		}
	})
}
