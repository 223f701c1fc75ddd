package listfile

import (
	"os"
	"testing"

	"sbx/allowlists"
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
		e := must(editorOf(c.before))
		old := e.Rules()
		two := []allowlists.Rule{old[0], old[0]}
		two[0].Pattern, two[1].Pattern = allow("a.x.test").Pattern, allow("b.x.test").Pattern
		if check(t, e.Replace(Replacement{Old: &old[0], New: two}, Replacement{Old: &old[1]})); e.Text() != c.after {
			t.Errorf("%s: got %q\nwant %q", c.name, e.Text(), c.after)
		}
	}
}

func TestReplaceAppendsBesideAnEntryAndFailsWhole(t *testing.T) {
	const want = `allow = [{ host = "a.test", private = true }, "a.test"]`
	e := must(editorOf(`allow = [{ host = "a.test", private = true }]`))
	check(t, e.Replace(Replacement{New: []allowlists.Rule{allow("a.test")}}))
	wantError(t, e.Replace(Replacement{Old: new(allow("b.test"))}), `no rule "b.test"`)
	wantError(t, e.Replace(Replacement{Old: &e.Rules()[0]}, Replacement{New: []allowlists.Rule{allow("*.com")}}), "would break")
	if e.Text() != want {
		t.Errorf("got %s", e.Text())
	}
}

func TestPinnedSurvivesPut(t *testing.T) {
	e := must(editorOf(`allow = [{ host = "a.test", pinned = true }]`))
	must(e.Put(because(allow("a.test"), "r")))
	if want := `allow = [{ host = "a.test", pinned = true, reason = "r" }]`; e.Text() != want {
		t.Errorf("got %s", e.Text())
	}
	wantError(t, e.SetText(`allow = [{ host = "a.test", pinned = "yes" }]`), "default.toml:1", "pinned = true")
	if len(e.Rules()) != 1 || !e.Rules()[0].Pinned {
		t.Errorf("a refused text changed the rules to %v", e.Rules())
	}
}

func TestOpenCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	e := must(Open(dir, "default"))
	check(t, e.Replace(Replacement{New: []allowlists.Rule{allow("a.test")}}))
	if files := must(os.ReadDir(dir)); len(e.Rules()) != 1 || len(files) > 0 {
		t.Errorf("got %q, leaving %v", e.Text(), files)
	}
}
