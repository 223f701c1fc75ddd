package tighten

import (
	"strings"
	"testing"

	"sbx/allowlists"
)

// learnedFrom takes "!" before a use for one that got no answer.
func learnedFrom(uses ...string) *Learned {
	l := new(Learned)
	for _, text := range uses {
		text, failed := strings.CutPrefix(text, "!")
		u := use(text)
		if u.Verdict = allowlists.Learned; failed {
			u.BytesDown = 0
		}
		l.Add(u)
	}
	return l
}

func TestLearn(t *testing.T) {
	l, _ := open("", `allow = ["known.test"]`+"\n"+`deny = ["bad.test"]`)
	for _, c := range []struct{ name, uses, add, held string }{
		{"exact", "?a.test a.test a.test:80 a.test:22 known.test", "a.test a.test:22", ""},
		{"a preset that fits", "pypi.org files.pythonhosted.org", "@pypi", ""},
		{"a preset that does not", "github.com api.github.com", "api.github.com github.com", ""},
		{"a preset with a wildcard", "huggingface.co cas.hf.co", "cas.hf.co huggingface.co", ""},
		{"few siblings", numbered("n%d.x.test", 2), "n1.x.test n2.x.test", ""},
		{"many siblings", numbered("n%d.x.test", 6) + "x.test deep.er.x.test n1.x.test:22", "*.x.test n1.x.test:22 x.test", ""},
		{"siblings on a port", numbered("n%d.x.test:22", 6), "*.x.test:22", ""},
		{"a public suffix", numbered("n%d.co.uk", 6), numbered("n%d.co.uk", 6), ""},
		{"an unknown suffix", numbered("n%d.test", 6), numbered("n%d.test", 6), ""},
		{"shared hosting", numbered("n%d.github.io", 6), "", strings.Repeat("shared-hosting ", 6)},
		{"a suspect sibling", numbered("n%d.x.test", 6) + "9f86d081884c7d659a2feaa0c55ad015.x.test", numbered("n%d.x.test", 6), "random-labels"},
		{"held back", "203.0.113.7 bad.test ?looked.test !missing.test pastebin.com", "", "bare-address denied paste-service unconnected unconnected"},
		{"telemetry", "www.google-analytics.com", "", "telemetry"},
	} {
		a := Learn(l, learnedFrom(strings.Fields(c.uses)...), nil, now)
		var add, held []string
		for _, line := range a.Add {
			add = append(add, line.Entry)
		}
		for _, h := range a.Held {
			held = append(held, string(h.Cause))
		}
		if strings.Join(add, " ") != strings.TrimSpace(c.add) || strings.Join(held, " ") != strings.TrimSpace(c.held) {
			t.Errorf("%s: adds %v, holds %v", c.name, add, held)
		}
	}
}

func TestLearnOverwritesNothing(t *testing.T) {
	l, _ := open("", "")
	a := Learn(l, learnedFrom("a.test", "b.test"), nil, now)
	const meanwhile = `{ host = "a.test", expires = 2030-02-01 }`
	_, e := open("", `allow = [`+meanwhile+`, { host = "b.test", private = true, expires = 2020-01-01 }]`)
	if err := a.applyTo(e, now); err != nil || e.Text() != `allow = [`+meanwhile+`, "b.test"]` {
		t.Errorf("got %s, %v", e.Text(), err)
	}
}
