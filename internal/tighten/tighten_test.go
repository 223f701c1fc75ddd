package tighten

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
)

func numbered(format string, n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format+" ", i+1)
	}
	return b.String()
}

func causes(p *Proposal) string {
	var words []string
	for _, c := range p.Changes {
		words = append(words, string(c.Cause))
	}
	for _, n := range p.Kept {
		words = append(words, "kept:"+string(n.Cause))
	}
	return strings.Join(words, " ")
}

func TestTighten(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "team.toml"), []byte(`allow = ["*.team.test"]`), 0o600); err != nil {
		t.Fatal(err)
	}
	const soon, past = "expires = 2030-02-01T00:00:00Z", "expires = 2030-01-01T00:00:00Z"
	for _, c := range []struct{ name, list, uses, want, causes string }{
		{"unused", `allow = ["a.test", "b.test"]`, "a.test", `allow = ["a.test"]`, "unused"},
		{"a look-up is a use", `allow = ["a.test:22", "*.b.test:*"]`, "?a.test ?x.b.test", `allow = ["a.test:22", "x.b.test"]`, "narrowed"},
		{"a look-up opens no more", `allow = ["a.test:*"]`, "?a.test a.test:22", `allow = ["a.test:22"]`, "narrowed"},
		{"expired", `allow = [{ host = "a.test", ` + past + ` }]`, "a.test", `allow = []`, "expired"},
		{"deny rules", `deny = ["*.a.test", "x.a.test", { host = "b.test", ` + past + ` }]`, "", `deny = ["*.a.test", "x.a.test"]`, "expired"},
		{"a duplicate", `allow = ["a.test", "A.test"]`, "a.test", `allow = ["a.test"]`, "shadowed"},
		{"narrowed before it shadows", `allow = ["a.x.test", "*.x.test"]`, "a.x.test b.x.test", `allow = ["a.x.test", "b.x.test"]`, "narrowed"},
		{"redundant", `allow = ["a.x.test", "*.x.test"]`, "a.x.test", `allow = ["a.x.test"]`, "redundant"},
		{
			"attributes stay", `allow = [{ host = "*.x.test:8080", ` + soon + `, private = true, reason = "r" }]`, "a.x.test:8080",
			`allow = [{ host = "a.x.test:8080", ` + soon + `, private = true, reason = "r" }]`, "narrowed",
		},
		{"nothing ends sooner", `allow = [{ host = "a.x.test", ` + soon + ` }, "*.x.test"]`, "a.x.test", `allow = ["a.x.test"]`, "shadowed narrowed"},
		{"no shadow from a shorter life", `allow = ["a.x.test", { host = "*.x.test", pinned = true, ` + soon + ` }]`, "a.x.test", "", "kept:pinned"},
		{"no shadow without private", `allow = [{ host = "a.x.test", private = true }, { host = "*.x.test", pinned = true }]`, "a.x.test", "", "kept:pinned"},
		{
			"private without the credit", `allow = ["a.x.test", { host = "*.x.test", private = true }]`, "a.x.test=10.0.0.1",
			`allow = [{ host = "a.x.test", private = true }]`, "shadowed narrowed",
		},
		{"an address rule for another list's name", `allow = ["10.0.0.0/8:*", "10.9.9.9"]`, "a.test:22=10.0.0.1", `allow = ["10.0.0.0/8:22"]`, "narrowed unused"},
		{"an embedded address", `allow = ["10.0.0.1"]`, "a.test=64:ff9b::a00:1", "", ""},
		{"what is denied by now", `allow = ["*.x.test"]` + "\n" + `deny = ["b.x.test"]`, "a.x.test b.x.test", `allow = ["a.x.test"] deny = ["b.x.test"]`, "narrowed"},
		{"many names", `allow = ["*.x.test:*"]`, numbered("n%d.x.test", 13), `allow = ["*.x.test"]`, "narrowed kept:changing"},
		{"many ports", `allow = ["a.test:*"]`, numbered("a.test:%d", 13), "", "kept:changing"},
		{"a generated name", `allow = ["*.x.test"]`, "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b.x.test", "", "kept:changing"},
		{"a preset", `include = ["github"]`, "github.com", `include = [] allow = ["github.com"]`, "narrowed"},
		{"a preset in full use", `include = ["@pypi", "@codex"]`, "pypi.org files.pythonhosted.org releases.astral.sh api.openai.com", "", ""},
		{"a preset's sign-in hosts", `include = ["@codex"]`, "", `include = [] allow = ["auth.openai.com", "chatgpt.com"]`, "narrowed"},
		{
			"sign-in hosts keep their limits", `include = ["@claude"]`, "",
			`include = [] allow = [{ host = "platform.claude.com", methods = ["GET", "POST"], paths = ["/v1/oauth/*"] }, ` +
				`{ host = "platform.claude.com", methods = ["GET", "HEAD"], paths = ["/docs/*"] }, ` +
				`{ host = "claude.ai", methods = ["GET", "HEAD"], paths = ["/oauth/*"] }]`, "narrowed",
		},
		{"sign-in hosts", `allow = ["claude.ai", "*.openai.com"]`, "", `allow = ["claude.ai", "auth.openai.com"]`, "narrowed kept:sign-in"},
		{"another list", `include = ["team"]` + "\n" + `allow = ["a.team.test"]`, "a.team.test", `include = ["team"] allow = []`, "shadowed kept:included"},
	} {
		t.Run(c.name, func(t *testing.T) {
			l, e := open(dir, c.list)
			p := must(Tighten(l, historyOf(strings.Fields(c.uses)...), Options{Now: now}))
			if err := p.applyTo(e, now); err != nil {
				t.Fatal(err)
			}
			if c.want == "" {
				c.want = squeeze(c.list)
			}
			if got := squeeze(e.Text()); got != c.want || causes(p) != c.causes {
				t.Errorf("got  %s (%s)\nwant %s (%s)", got, causes(p), c.want, c.causes)
			}
		})
	}
}

func TestWildcardWithNewNamesEachDay(t *testing.T) {
	l, _ := open("", `allow = ["*.x.test"]`)
	for format, want := range map[string]string{"n%d.x.test": "kept:changing", "same.x.test:%d0": "narrowed"} {
		h := historyOf("www.x.test")
		for i, text := range strings.Fields(numbered(format, 5)) {
			u := use(text)
			u.Day = now.AddDate(0, 0, -i)
			h.Add(u)
		}
		if got := causes(must(Tighten(l, h, Options{Now: now}))); got != want {
			t.Errorf("%s: got %s", format, got)
		}
	}
}

func TestPresetLeavesItsDenyRules(t *testing.T) {
	_, e := open("", `allow = ["*.x.test"]`+"\n"+`deny = ["b.x.test"]`)
	l := List{Name: "default", Includes: []Include{{"@some", e.Rules()}}}
	into := must(Tighten(l, historyOf("a.x.test"), Options{Now: now})).Changes[0].Into
	if len(into) != 2 || into[0].Entry != "a.x.test" || into[1].Entry != "b.x.test" || !into[1].Deny {
		t.Errorf("got %+v", into)
	}
}

func TestHistoryNeeded(t *testing.T) {
	l, _ := open("", `allow = ["a.test", "b.test", "b.test", { host = "c.test", expires = 2020-01-01 }]`)
	elsewhere := []audit.Summary{
		{Run: audit.Run{ID: "r", Lists: []string{"other"}, Start: now.Add(-20 * day)}},
		{Run: audit.Run{ID: "s", Lists: []string{"default"}, Mode: "off", Start: now.Add(-20 * day)}},
	}
	for name, c := range map[string]struct {
		h    *History
		o    Options
		want string
	}{
		"enough":    {historyOf("b.test"), Options{MinHistory: 7 * day}, "unused shadowed expired"},
		"too short": {historyOf("b.test"), Options{MinHistory: 21 * day}, "shadowed expired"},
		"too new":   {historyOf("b.test"), Options{MinHistory: day, RecentEntries: map[string]bool{"a.test": true}}, "shadowed expired kept:too-new"},
		"no run":    {NewHistory("default", now.Add(-30*day), elsewhere, elsewhere), Options{}, "shadowed expired"},
	} {
		c.o.Now = now
		if got := causes(must(Tighten(l, c.h, c.o))); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestApplyAfterAnotherEdit(t *testing.T) {
	l, _ := open("", `allow = ["old.test", "a.x.test", { host = "*.x.test", pinned = true }, "used.test", "*.test.test"]`)
	p := must(Tighten(l, historyOf("used.test"), Options{Now: now}))
	const wildcard = `{ host = "*.x.test", pinned = true }`
	for meanwhile, want := range map[string]string{
		`"new.test", "old.test", "a.x.test", ` + wildcard + `, "*.test.test"`:               `allow = ["new.test", ` + wildcard + `]`,
		`{ host = "old.test", pinned = true }, "a.x.test", ` + wildcard + `, "*.test.test"`: "old.test was changed",
		`"old.test", "a.x.test", "*.test.test"`:                                             "a.x.test is no longer shadowed",
	} {
		_, e := open("", "allow = ["+meanwhile+"]")
		err := p.applyTo(e, now)
		if err == nil && e.Text() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %s, %v\nwant %s", e.Text(), err, want)
		}
	}
}

// The last line of defence must catch what the draft should never produce.
func TestCheckRefuses(t *testing.T) {
	const deny = "\ndeny = [\"b.test\"]"
	const needed = `{ host = "a.test", private = true }, "10.1.0.0/16"`
	old, _ := open("", `allow = [`+needed+`, { host = "t.test", expires = 2031-01-01 }]`+deny)
	h := historyOf("a.test=10.0.0.1", "elsewhere.test=10.1.0.1")
	for text, want := range map[string]string{
		`allow = [` + needed + `]` + deny:              "",
		`allow = [` + needed + `]`:                     "lifted",
		`allow = [` + needed + `, "t.test"]` + deny:    "allow more",
		`allow = [` + needed + `, "a.test:22"]` + deny: "allow more",
		`allow = [` + needed + `, { host = "t.test", private = true, expires = 2031-01-01 }]` + deny: "allow more",
		`allow = ["a.test", "10.1.0.0/16"]` + deny:                                                   "would be denied",
		`allow = [{ host = "a.test", private = true }]` + deny:                                       "would be denied",
		`allow = [{ host = "a.test", private = true, expires = 2031-01-01 }, "10.1.0.0/16"]` + deny:  "would lose",
	} {
		l, _ := open("", text)
		_, err := check(old.Own, l.Own, h, h.needs(old.Own, now), now)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestRecentEntries(t *testing.T) {
	type change struct {
		daysAgo       int
		before, after string
	}
	list := func(names string) []byte {
		return []byte(`allow = ["` + strings.Join(strings.Fields(names), `", "`) + `"]`)
	}
	for name, c := range map[string]struct {
		written int // days ago
		changes []change
		want    string
	}{
		"an old file":             {10, nil, "map[]"},
		"a new file":              {1, nil, "map[a:true b:true]"},
		"added to an old file":    {1, []change{{1, "a seen", "a b seen"}}, "map[b:true]"},
		"by hand, after a change": {1, []change{{10, "seen", "a seen"}}, "map[b:true]"},
		"gone and back":           {1, []change{{10, "a", "a b seen"}, {2, "a b seen", "b seen"}, {1, "b seen", "a b seen"}}, "map[a:true]"},
	} {
		dir := t.TempDir()
		file, written := filepath.Join(dir, "default.toml"), now.AddDate(0, 0, -c.written)
		if os.WriteFile(file, list("a b seen"), 0o600) != nil || os.Chtimes(file, written, written) != nil {
			t.Fatal("cannot write", file)
		}
		db := must(audit.Open(filepath.Join(dir, "sbx.db")))
		for _, ch := range c.changes {
			must(db.RecordListChange(audit.ListChange{Time: now.AddDate(0, 0, -ch.daysAgo), List: "default", Before: list(ch.before), After: list(ch.after)}))
		}
		h, u := historyOf(), use("seen")
		u.Rule, u.Origin, u.First = "seen", allowlists.Origin{List: "default", File: file}, now.Add(-15*day)
		h.Add(u)
		if got := fmt.Sprint(must(RecentEntries(db, must(Read(dir, "default")), h, now.Add(-7*day)))); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
		db.Close()
	}
}

func BenchmarkTighten(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		text := "allow = [\n" + numbered("\"*.n%d.test\",\n", n) + "]"
		l, _ := open("", text)
		h := historyOf(strings.Fields(numbered("www.n%d.test", n/2))...)
		b.Run(fmt.Sprint("propose/", n), func(b *testing.B) {
			for b.Loop() {
				must(Tighten(l, h, Options{Now: now, MinHistory: time.Hour}))
			}
		})
		b.Run(fmt.Sprint("apply/", n), func(b *testing.B) {
			p := must(Tighten(l, h, Options{Now: now}))
			for b.Loop() {
				if _, e := open("", text); p.applyTo(e, now) != nil {
					b.Fatal("not applied")
				}
			}
		})
	}
}
