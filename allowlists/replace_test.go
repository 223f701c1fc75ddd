package allowlists

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

func TestReplace(t *testing.T) {
	for _, c := range []struct{ name, before, after string }{
		{
			"lines", "allow = [\n  # why\n  \"*.x.test\", # beside\n  \"old.test\",\n]\n",
			"allow = [\n  # why\n  \"a.x.test\",\n  \"b.x.test\", # beside\n]\n",
		},
		{
			"one line", `allow = [{ host = "*.x.test", private = true }, "old.test"]`,
			`allow = [{ host = "a.x.test", private = true }, { host = "b.x.test", private = true }]`,
		},
		{
			"tables", "[[allow]]\r\nhost = \"*.x.test\" # beside\r\nreason = \"r\"\r\n[[allow]]\r\nhost = \"old.test\"\r\n",
			"[[allow]]\r\nhost = \"a.x.test\" # beside\r\nreason = \"r\"\r\n\r\n[[allow]]\r\nhost = \"b.x.test\"\r\nreason = \"r\"\r\n",
		},
	} {
		e := must(NewEditor("", "default", []byte(c.before)))
		old := e.Rules()
		two := []Rule{old[0], old[0]}
		two[0].Pattern, two[1].Pattern = allow("a.x.test").Pattern, allow("b.x.test").Pattern
		if check(t, e.Replace(Replacement{Old: &old[0], New: two}, Replacement{Old: &old[1]})); e.Text() != c.after {
			t.Errorf("%s: got %q\nwant %q", c.name, e.Text(), c.after)
		}
	}
}

func TestReplaceAppendsBesideAnEntryAndFailsWhole(t *testing.T) {
	const want = `allow = [{ host = "a.test", private = true }, "a.test"]`
	e := must(NewEditor("", "default", []byte(`allow = [{ host = "a.test", private = true }]`)))
	check(t, e.Replace(Replacement{New: []Rule{allow("a.test")}}))
	wantError(t, e.Replace(Replacement{Old: new(allow("b.test"))}), `no rule "b.test"`)
	wantError(t, e.Replace(Replacement{Old: &e.Rules()[0]}, Replacement{New: []Rule{allow("*.com")}}), "would break")
	if e.Text() != want {
		t.Errorf("got %s", e.Text())
	}
}

func TestPinnedSurvivesPut(t *testing.T) {
	e := must(NewEditor("", "default", []byte(`allow = [{ host = "a.test", pinned = true }]`)))
	must(e.Put(allow("a.test").because("r")))
	if want := `allow = [{ host = "a.test", pinned = true, reason = "r" }]`; e.Text() != want {
		t.Errorf("got %s", e.Text())
	}
	wantError(t, e.SetText(`allow = [{ host = "a.test", pinned = "yes" }]`), "default.toml:1", "pinned = true")
	if len(e.Rules()) != 1 || !e.Rules()[0].Pinned {
		t.Errorf("a refused text changed the rules to %v", e.Rules())
	}
}

func TestPreviewCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	before, after, err := Preview(dir, "default", func(e *Editor) error { return e.Replace(Replacement{New: []Rule{allow("a.test")}}) })
	check(t, err)
	if files := must(os.ReadDir(dir)); before != "" || !allows(setOf(after), "a.test") || len(files) > 0 {
		t.Errorf("from %q to %q, leaving %v", before, after, files)
	}
}

func TestCovers(t *testing.T) {
	for pattern, want := range map[string]string{
		"a.test:443": "[a.test:443 a.test a.test:* *.test:443 *.test *.test:*]",
		"a.test:22":  "[a.test:22 a.test:* *.test:22 *.test:*]",
		"*.a.test:*": "[*.a.test:* *.test:*]",
		"64.0.0.0/2": "[64.0.0.0/2 64.0.0.0/2:* 0.0.0.0/1 0.0.0.0/1:* 0.0.0.0/0 0.0.0.0/0:*]",
	} {
		if got := fmt.Sprint(slices.Collect(allow(pattern).Pattern.Covers())); got != want {
			t.Errorf("%s: got %s", pattern, got)
		}
	}
}

func TestSharedHosting(t *testing.T) {
	for host, want := range map[string]bool{
		"github.io": true, "me.github.io": true, "b.s3.amazonaws.com": true, "storage.googleapis.com": true, "googleapis.com": true,
		"oauth2.googleapis.com": false, "example.com": false, "example.co.uk": false, "a.test": false, "notamazonaws.com": false,
	} {
		if SharedHosting(host) != want {
			t.Errorf("%s: want %t", host, want)
		}
	}
}
