package tighten

import (
	"errors"
	"os"
	"strings"
	"testing"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
)

// historyUnder records uses, each with a method and a path, as the proxy would
// have under l: a tunnel, and a request in it. What l refuses passed by another list.
func historyUnder(l List, uses ...string) *History {
	h, set := historyOf(), allowlists.NewSet(l.rules())
	for _, text := range uses {
		q := parseRequest(text)
		if d := q.decide(set, now); d.Allowed() && q.Target.Port() != 0 {
			tunnel := q.Use
			tunnel.Opaque, tunnel.Requests, q.Requests = 1, set.Decide(allowlists.Query{Target: q.Target, Time: now}).Rule.Requests, d.Rule.Requests
			h.Add(tunnel)
		}
		h.Add(q.Use)
	}
	return h
}

func TestTightenRequestRules(t *testing.T) {
	const (
		a    = `{ host = "a.test", paths = ["/a/*"] }`
		b    = `{ host = "a.test", paths = ["/b/*"] }`
		deep = `{ host = "a.test", methods = ["GET"], paths = ["/a/x/*"] }`
	)
	for _, c := range []struct{ name, before, uses, after string }{
		{"one is unused, though it got the tunnel", a + ", " + b, "a.test GET /b/1", b},
		{"both are used", a + ", " + b, "a.test GET /a/1,a.test GET /b/1", a + ", " + b},
		{"a wildcard", `{ host = "*.x.test", methods = ["GET"] }`, "a.x.test GET /", `{ host = "a.x.test", methods = ["GET"] }`},
		{"passed by a rule that has gone", a + ", " + b, "a.test GET /c", a + ", " + b},
		{"covered by a plain rule", a + `, "a.test"`, "a.test GET /a/1", `"a.test"`},
		{"covered by wider paths", deep + ", " + a, "a.test GET /a/x/1,a.test PUT /a/1", a},
	} {
		l, e := open("", "allow = ["+c.before+"]")
		p := must(Tighten(l, historyUnder(l, strings.Split(c.uses, ",")...), Options{Now: now}))
		if err := p.applyTo(e, now); err != nil {
			t.Fatal(err)
		}
		if want := "allow = [" + c.after + "]"; squeeze(e.Text()) != squeeze(want) {
			t.Errorf("%s: got %s, want %s", c.name, e.Text(), want)
		}
	}
}

func TestCheckRefusesALostLimit(t *testing.T) {
	for _, pair := range [][2]string{
		{`allow = [{ host = "a.test", methods = ["GET"] }]`, `allow = ["a.test"]`},
		{`deny = ["a.test"]`, `deny = [{ host = "a.test", methods = ["PUT"] }]`},
	} {
		before, _ := open("", pair[0])
		after, _ := open("", pair[1])
		if checkNoWider(before.Own, after.Own, now) == nil || checkNoWider(before.Own, before.Own, now) != nil {
			t.Errorf("from %s to %s", pair[0], pair[1])
		}
	}
}

func TestConstraintsHoldTheLimitsOfListsAndProfiles(t *testing.T) {
	home := t.TempDir()
	paths := config.Paths{Home: home, Config: home, State: home}
	for file, text := range map[string]string{
		paths.Lists() + "/work.toml": `allow = ["plain.test", { host = "list.test", methods = ["GET"] }]`,
		paths.File():                 "[profile.p]\n" + `allow = ["@github-readonly"]`,
	} {
		if err := errors.Join(os.MkdirAll(paths.Lists(), 0o700), os.WriteFile(file, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	learned := Learned{Runs: []audit.Summary{{Run: audit.Run{Profile: "p", Lists: []string{"work"}}}}}
	var scopes []string
	for _, r := range learned.Constraints(paths) {
		scopes = append(scopes, r.Scope())
	}
	if got := strings.Join(scopes, ", "); !strings.Contains(got, "api.github.com GET") || !strings.Contains(got, "list.test GET") || strings.Contains(got, "plain") {
		t.Error(got)
	}
}

func TestLearnOverridesNoLimit(t *testing.T) {
	for _, c := range []struct{ host, uses, add string }{
		{"ro.x.test", numbered("n%d.x.test", 6), numbered("n%d.x.test", 6)},
		{"ro.y.test", numbered("n%d.x.test", 6), "*.x.test"},
		{"pypi.org:80", "pypi.org files.pythonhosted.org", "files.pythonhosted.org pypi.org:443"},
	} {
		elsewhere, _ := open("", `allow = [{ host = "`+c.host+`", methods = ["GET"] }]`)
		var add []string
		for _, line := range Learn(List{}, learnedFrom(strings.Fields(c.uses)...), elsewhere.Own, now).Add {
			add = append(add, line.Entry)
		}
		if got := strings.Join(add, " "); got != strings.TrimSpace(c.add) {
			t.Errorf("beside %s: got %s, want %s", c.host, got, c.add)
		}
	}
	l, _ := open("", "")
	_, changed := open("", `allow = [{ host = "a.test", methods = ["GET"] }]`)
	if Learn(l, learnedFrom("a.test"), nil, now).applyTo(changed, now) == nil {
		t.Error("a limit that came meanwhile was lifted")
	}
}
