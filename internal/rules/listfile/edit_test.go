package listfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"sbx/allowlists"
	"sbx/internal/text/textfile"
)

type operation func(*Editor) error

func adding(rules ...allowlists.Rule) operation {
	return func(e *Editor) error { _, err := e.Put(rules...); return err }
}

func removing(hosts ...string) operation {
	return func(e *Editor) error {
		_, err := e.Remove(func(r allowlists.Rule) bool { return slices.Contains(hosts, r.Pattern.String()) })
		return err
	}
}

func including(preset string) operation {
	return func(e *Editor) error { _, err := e.Include(preset); return err }
}

func excluding(preset string) operation {
	return func(e *Editor) error { _, err := e.Exclude(preset); return err }
}

var layouts = []struct {
	before string
	op     operation
	after  string
}{
	{"", adding(allow("n"), deny("d")), "allow = [\n  \"n\",\n]\ndeny = [\n  \"d\",\n]\n"},
	{"# mine", adding(allow("n")), "# mine\nallow = [\n  \"n\",\n]\n"},
	{"allow = [] # [x]\n", adding(allow("n")), "allow = [\n  \"n\",\n] # [x]\n"},
	{"allow = [ # none\n]\n", adding(allow("n")), "allow = [ # none\n  \"n\",\n]\n"},
	{"allow = ['a'] # ]\n", adding(allow("n"), allow("m")), "allow = ['a', \"n\", \"m\"] # ]\n"},
	{"allow = [ 'a', ]\n", adding(allow("n")), "allow = [ 'a', \"n\", ]\n"},
	{"allow = [\n\t'a' # one, ]\n\t# 'b',\n]\n", adding(allow("n")), "allow = [\n\t'a', # one, ]\n\t# 'b',\n\t\"n\"\n]\n"},
	{"allow = ['a',\n         'b']\n", adding(allow("n")), "allow = ['a',\n         'b',\n         \"n\"]\n"},
	{"allow = ['a']\n", adding(because(privately(until(allow("n"), epoch)), "a \"b\"\n\\")),
		`allow = ['a', { host = "n", expires = 2030-01-07T00:00:00Z, private = true, reason = "a \"b\"\u000A\\" }]` + "\n"},
	{"# head\n\n# about a\n[[allow]]\nhost = 'a' # x\n", adding(because(allow("n"), "r"), deny("d")),
		"# head\n\ndeny = [\n  \"d\",\n]\n\n# about a\n[[allow]]\nhost = 'a' # x\n\n[[allow]]\nhost = \"n\"\nreason = \"r\"\n"},
	{"deny = [] # x\n[[allow]]\nhost = 'a'\n", including("pypi"), "deny = [] # x\ninclude = [\n  \"@pypi\",\n]\n[[allow]]\nhost = 'a'\n"},
	{"include = ['pypi']\n", including("pypi"), "include = ['pypi']\n"},
	{"include = ['pypi', '@go', '@pypi']\n", excluding("pypi"), "include = ['@go']\n"},

	{"allow = ['A.', 'b'] # x\n", adding(until(allow("a"), epoch)), "allow = [{ host = 'A.', expires = 2030-01-07T00:00:00Z }, 'b'] # x\n"},
	{"allow = [{host='a',expires=2020-01-07}]\n", adding(allow("a")), "allow = ['a']\n"},
	{"allow = [{host='a',private=true,reason='r'}]\n", adding(allow("a")), "allow = [{host='a',private=true,reason='r'}]\n"},
	{"[[allow]]\n  host = 'a' # x\n  expires = 2020-01-07\n  reason = 'old' # y\n", adding(because(privately(allow("a")), "new")),
		"[[allow]]\n  host = 'a' # x\n  private = true\n  reason = \"new\" # y\n"},
	{"allow = [{\n  host = 'a', # x\n  expires = 2020-01-07\n}]\n", adding(privately(allow("a"))), "allow = [{\n  host = 'a', private = true # x\n}]\n"},

	{"allow = ['a', 'b', 'c']\n", removing("a"), "allow = ['b', 'c']\n"},
	{"allow = ['a', 'b', 'c']\n", removing("b"), "allow = ['a', 'c']\n"},
	{"allow = ['a', 'b', 'c']\n", removing("b", "c"), "allow = ['a']\n"},
	{"allow = ['a', 'A']\n", removing("a"), "allow = []\n"},
	{"allow = [\n  # group\n  'a',\n  'b', # why b\n  'c', # why c\n]\n", removing("a", "b"), "allow = [\n  # group\n  # why b\n  'c', # why c\n]\n"},
	{"allow = [\n  'a', # why\n  'b'\n]\n", removing("b"), "allow = [\n  'a' # why\n]\n"},
	{"[[allow]]\nhost = 'a'\n# keep\nprivate = true\n[[allow]]\nhost = 'b'\n", removing("a"), "# keep\n[[allow]]\nhost = 'b'\n"},
}

func TestEditsKeepTheLayout(t *testing.T) {
	for _, c := range layouts {
		for _, newline := range []string{"\n", "\r\n"} {
			before, want := strings.ReplaceAll(c.before, "\n", newline), strings.ReplaceAll(c.after, "\n", newline)
			if !strings.Contains(before, newline) {
				want = c.after
			}
			e := must(editorOf(before))
			if err := c.op(e); err != nil || e.list.Text != want {
				t.Errorf("from %q\n got %q, %v\nwant %q", before, e.list.Text, err, want)
			}
		}
	}
}

// Every edit checks its own result, so success means that the rules are right.
func TestEditsSucceedInAnyLayout(t *testing.T) {
	host := rapid.SampledFrom([]string{"a", "b", "c", "d"})
	rule := rapid.Custom(func(t *rapid.T) allowlists.Rule {
		r := because(allow(host.Draw(t, "host")), rapid.SampledFrom([]string{"", "r", "\"] ,\n"}).Draw(t, "reason"))
		r.Deny = rapid.Bool().Draw(t, "deny")
		r.Private = !r.Deny && rapid.Bool().Draw(t, "private")
		return until(r, rapid.SampledFrom([]time.Time{{}, epoch}).Draw(t, "expires"))
	})
	rapid.Check(t, func(t *rapid.T) {
		pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "pick") }
		gap := func() string { return pick("", " ", "\n", "\n\t", " # [\",\n", "\n# ]\n  ") }
		var arrays, tables string
		for _, key := range []string{keyDeny, keyAllow} {
			rules := rapid.SliceOfN(rule, 0, 4).Draw(t, key)
			if rapid.Bool().Draw(t, "tables") {
				for _, r := range rules {
					r.Private = false
					tables += "\n[[" + key + "]]" + pick("\n", " # h\n") + strings.Join(pairs(quote(r.Pattern.String()), r), pick("\n", " # f\n\n"))
				}
				continue
			}
			var elements []string
			for _, r := range rules {
				r.Private = false
				elements = append(elements, gap()+strings.ReplaceAll(element(quote(r.Pattern.String()), r), `", `, `",`+pick(" ", "\n"))+gap())
			}
			if len(elements) > 0 && rapid.Bool().Draw(t, "comma") {
				elements = append(elements, gap())
			}
			arrays += pick("\n", " # k\n") + key + " = [" + strings.Join(elements, ",") + "]"
		}
		text := strings.ReplaceAll(arrays+tables+pick("", "\n"), "\n", pick("\n", "\r\n"))
		e := must(editorOf(text))
		for range 4 {
			before := e.list.Text
			op := rapid.SampledFrom([]operation{
				adding(rapid.SliceOfN(rule, 1, 3).Draw(t, "add")...), removing(rapid.SliceOfN(host, 1, 3).Draw(t, "remove")...), including("go"), excluding("go"),
			}).Draw(t, "operation")
			if err := op(e); err != nil || strings.Count(e.list.Text, "#") != strings.Count(text, "#") {
				t.Fatalf("%q became %q: %v", before, e.list.Text, err)
			}
		}
	})
}

func FuzzEdit(f *testing.F) {
	for _, c := range layouts {
		f.Add(c.before)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := textfile.Decode([]byte(text)); err != nil || strings.HasPrefix(text, "\uFEFF") {
			return
		}
		e, err := editorOf(text)
		if err != nil {
			return
		}
		for _, op := range []operation{adding(until(allow("a"), epoch), allow("n"), deny("d")), including("go"), removing("a", "c"), excluding("go")} {
			if err := op(e); err != nil {
				t.Fatalf("%q: %v", e.list.Text, err)
			}
		}
	})
}

func TestEditWritesUTF8AndKeepsLineEndsLinkAndMode(t *testing.T) {
	t.Parallel()
	for _, saved := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		dir, dotfile := t.TempDir(), filepath.Join(t.TempDir(), "list")
		check(t, os.WriteFile(dotfile, []byte(must(saved.NewEncoder().String("# é\r\nallow = ['a']\r\n"))), 0o600))
		check(t, errors.Join(os.Chmod(dotfile, 0o640), os.Symlink(dotfile, filepath.Join(dir, "default.toml"))))
		check(t, Edit(dir, "default", adding(allow("n"))))
		if got, want := string(must(os.ReadFile(dotfile))), "# é\r\nallow = ['a', \"n\"]\r\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if must(os.Readlink(filepath.Join(dir, "default.toml"))) != dotfile || must(os.Stat(dotfile)).Mode() != 0o640 {
			t.Error("the link or the mode is lost")
		}
	}
}

func TestEditRefusesWhatWouldNotLoad(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	wantError(t, Edit(dir, "default", adding(allow("*.com"))), "would break the list")
	wantError(t, Edit(dir, "../default", adding(allow("n"))), "not the name of a list")
	wantError(t, Edit(dir, "@pypi", adding(allow("n"))), "cannot be edited")
	wantError(t, Edit(dir, "default", including("nope")), "no preset")
	if _, err := os.Stat(filepath.Join(dir, "default.toml")); err == nil {
		t.Error("a list was written")
	}
}

func TestEditorKeepsRequestEntriesApart(t *testing.T) {
	read, write := allow("a.test"), allow("a.test")
	read.Requests = must(allowlists.ParseRequests([]string{"HEAD", "GET"}, []string{"/a/*", "/b"}))
	write.Requests = must(allowlists.ParseRequests([]string{"POST"}, nil))
	for _, text := range []string{
		`allow = [{ host = "a.test", methods = ["GET", "HEAD"], paths = ["/a/*", "/b"] },]`,
		"[[allow]]\nhost = 'a.test'\npaths = [\n  '/b', # why\n  '/a/*',\n]\nmethods = ['head', 'get']\n",
	} {
		e := must(editorOf(text))
		want := []allowlists.Rule{until(read, epoch), write, allow("a.test")}
		changes := must(e.Put(want...))
		if !slices.EqualFunc(e.Rules(), want, sameRule) || changes[0].Old == nil || changes[1].Old != nil {
			t.Errorf("%+v in\n%s", changes, e.Text())
		}
		must(e.Remove(func(r allowlists.Rule) bool { return r.Requests == read.Requests }))
		if !slices.EqualFunc(e.Rules(), want[1:], sameRule) {
			t.Errorf("after a removal:\n%s", e.Text())
		}
	}
}
