package importer

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
)

// parsed is the reverse of spelled.
func parsed(t *testing.T, words string) (rules []allowlists.Rule) {
	for word := range strings.FieldsSeq(words) {
		word, denied := strings.CutPrefix(word, "!")
		word, deadline, _ := strings.Cut(word, "<")
		r, _, err := allowlists.ParseRule(word, denied, allowlists.Origin{})
		if err != nil {
			t.Fatal(err)
		}
		r.Expires, _ = time.Parse(time.DateOnly, deadline)
		rules = append(rules, r)
	}
	return rules
}

func TestExportThenImport(t *testing.T) {
	for _, c := range []struct {
		format             Format
		rules, back, noted string
	}{
		{Plain, "*.a.test 2001:db8::/32 203.0.113.0/24 [2001:db8::1]:22 a.test:* b.test:22 wiki", "", ""},
		{Claude, "!x.a.test !y.a.test:22 *.a.test 203.0.113.7 b.test:22", "", "every port"},
		{Plain, "!x.a.test *.a.test b.test", "b.test", "left out *.a.test: without the deny rule x.a.test"},
		{Plain, "!a.test:22 a.test", "a.test", "left out the deny rule"},
		{Claude, "a.test<2030-01-01 b.test c.test<2020-01-01", "b.test", "would never expire"},
		{Claude, "!203.0.113.0/24 203.0.113.7 198.51.100.0/24 b.test", "b.test", "may resolve to the denied"},
	} {
		text, notes, err := Export(parsed(t, c.rules), c.format, now)
		if noted := strings.Join(notes, "\n"); err != nil || !strings.Contains(noted, c.noted) || c.noted == "" && noted != "" {
			t.Errorf("%s: notes %q, error %v", c.rules, notes, err)
		}
		if c.back == "" {
			c.back = c.rules
		}
		expect(t, text, Options{}, c.back)
	}
}

func TestExportNeverWidens(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	allowed := 0
	for range 300 {
		var words string
		for range 5 {
			words += pick("", "", "!") + pick("a.test", "*.a.test", "x.a.test", "*.x.a.test", "203.0.113.0/24", "203.0.113.7") +
				pick("", "", ":22", ":443", ":*") + pick(" ", " ", " ", "<2028-01-01 ")
		}
		rules := parsed(t, words)
		for _, format := range ExportFormats() {
			text, _, _ := Export(rules, format, now)
			im, _ := Read(strings.NewReader(text), Options{Format: format, Now: now})
			before, after := allowlists.NewSet(rules), allowlists.NewSet(im.Rules)
			for range 40 {
				target, _ := allowlists.ParseTargetOrURL(pick("a.test", "x.a.test", "y.a.test", "z.x.a.test", "203.0.113.7", "203.0.113.8") + pick(":22", ":80", ":443", ":9"))
				when := now.AddDate(2*random.IntN(2), 0, 0)
				if after.Decide(allowlists.Query{Target: target, Time: when}).Allowed() {
					if allowed++; !before.Decide(allowlists.Query{Target: target, Time: when}).Allowed() {
						t.Fatalf("%s as %s allows %s:\n%s", words, format, target, text)
					}
				}
			}
		}
	}
	if allowed < 1000 {
		t.Errorf("only %d requests were allowed", allowed)
	}
}
