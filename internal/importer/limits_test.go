package importer

import (
	"strings"
	"testing"

	"sbx/internal/rules/listfile"
)

func limitedList(t *testing.T) *listfile.Editor {
	e, err := listfile.Parse(t.TempDir(), "default", []byte(`include = ["@github-readonly"]
		allow = [{ host = "x.a.test", methods = ["GET"] }, "b.test", "c.test"]
		deny = [{ host = "b.test", methods = ["POST"] }]`))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestExportLeavesOutRequestRules(t *testing.T) {
	for _, format := range ExportFormats() {
		text, notes, err := Export(limitedList(t).Rules(), format, now)
		if err != nil || strings.Contains(text, "a.test") || strings.Contains(text, "b.test") || !strings.Contains(text, "c.test") {
			t.Errorf("%s: %v\n%s", format, err, text)
		}
		for _, want := range []string{"left out x.a.test GET", "left out the deny rule b.test POST", "left out b.test: without"} {
			if !strings.Contains(strings.Join(notes, "\n"), want) {
				t.Errorf("%s: want %q in %q", format, want, notes)
			}
		}
	}
}

func TestMergeAddsNoRequestsToALimitedHost(t *testing.T) {
	im := expect(t, kit("allow: [{hosts: [x.a.test, y.a.test], methods: [POST]}]"), Options{}, "x.a.test_POST y.a.test_POST")
	if out, err := im.Merge(limitedList(t), now); err != nil || spelled(out.Rules) != "y.a.test_POST" || len(out.Notes) != 1 {
		t.Errorf("got %+v, %v", out, err)
	}
}

func TestMergeDoesNotWidenARequestEntry(t *testing.T) {
	im := Import{Presets: []string{"vcs", "pypi"}, Rules: parsed(t, "x.a.test *.a.test x.a.test:* github.com x.a.test:22 y.a.test b.test !b.test")}
	out, err := im.Merge(limitedList(t), now)
	if err != nil {
		t.Fatal(err)
	}
	added := out.Presets
	for _, r := range out.Rules {
		added = append(added, r.Scope())
	}
	if got := strings.Join(added, " "); got != "pypi x.a.test:22 y.a.test b.test" || len(out.Notes) != 5 {
		t.Errorf("added %s, with the notes %q", got, out.Notes)
	}
}
