package allowlists

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func loadDefault(dir string) (*Set, error) { return Load(Source{Dir: dir, Lists: []string{"default"}}) }

func TestEmptyListsDenyEverything(t *testing.T) {
	for _, pairs := range [][]string{nil, {"default", ""}, {"default", "# nothing\n"}, {"default", "allow = []"}} {
		if s := must(loadDefault(listsIn(t, pairs...))); allows(s, "a.test") || len(s.Rules()) > 0 {
			t.Errorf("%q allows something", pairs)
		}
	}
}

func TestRulesKnowTheirLines(t *testing.T) {
	s := setOf(`# a comment with [brackets], "quotes" and a comma
"deny" = [ 'd1.test', # ] not the end
  """d2.test""" ,
  { reason = """two "" ]
lines\"""", host = "d3.test" }, { host = 'd4.test', reason = 'c:\' }
]

[[allow]] # a table
expires = 2030-01-07 12:00:00Z # with a space
host = "a1.test"

[[ 'allow' ]]
"h\u006fst" = "a2.test"
expires = "2030-01-07"
private = true
`)
	var got []string
	for _, r := range s.Rules() {
		got = append(got, fmt.Sprint(r.Pattern, " ", r.Origin.Line))
	}
	if want := []string{"a1.test 10", "a2.test 13", "d1.test 2", "d2.test 3", "d3.test 5", "d4.test 5"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDeadlines(t *testing.T) {
	for value, want := range map[string]time.Time{
		`2030-01-07T01:00:00+01:00`: epoch,
		`"2030-01-07T00:00:00Z"`:    epoch,
		`2030-07-07`:                time.Date(2030, 7, 7, 0, 0, 0, 0, time.Local),
		`2030-01-07T18:00:00`:       time.Date(2030, 1, 7, 18, 0, 0, 0, time.Local),
		`'2030-01-07 18:00'`:        time.Date(2030, 1, 7, 18, 0, 0, 0, time.Local),
	} {
		if got := setOf(`allow = [{ host = "a.test", expires = ` + value + ` }]`).Rules()[0].Expires; !got.Equal(want) {
			t.Errorf("%s is read as %v, want %v", value, got, want)
		}
	}
}

func TestBadListsGetTheLineAndAHint(t *testing.T) {
	for text, want := range map[string][]string{
		"allow = [\n\"a.test\",\n\"https://pypi.org/simple\"]":      {`default.toml:3: "https://pypi.org/simple" has a path`, `hint: write "pypi.org"`},
		"allow = [\n\"a.test\"\n\"b.test\"]":                        {"default.toml:3:", "commas"},
		"allow = [“a.test”]":                                        {"default.toml:1:", "curly quotes"},
		"```toml\nallow = []\n```":                                  {"default.toml:1:", "Markdown"},
		"allow = []\rdeny = []\r":                                   {"default.toml:1:", "carriage return"},
		"a.test\nb.test\n":                                          {"default.toml:1:", "allow = ["},
		"allow = [\"a.test\",":                                      {"default.toml:1:"},
		"allow = []\nDeny = []":                                     {`default.toml:2: unknown key "Deny"`, `write "deny"`},
		"\n[network]\nallow = []":                                   {`default.toml:2: unknown key "network"`, "include, allow, deny"},
		"deny = [\"a.test\"]\ndeny = []":                            {"default.toml:2:", "merge the two"},
		"deny = [\"a.test\"]\n\"d\\u0065ny\" = []":                  {"default.toml:2:", "merge the two"},
		"deny = [\"a.test\"]\n[[deny]]\nhost = \"b.test\"":          {"default.toml:2:", "merge the two"},
		"[[allow]]\nhost = \"a.test\"\ndeny = [\"b.test\"]":         {"default.toml:3:", "top of the file"},
		"\nallow = \"a.test\"":                                      {"default.toml:2: allow is not an array"},
		"[allow]\nhost = \"a.test\"":                                {"default.toml:1: allow is not an array"},
		"allow = [\n443]":                                           {"default.toml:2: the rule has no host"},
		"allow = [{ reason = \"x\" }]":                              {"the rule has no host"},
		"allow = [{ host = \"a.test\", ttl = 30 }]":                 {`unknown key "ttl"`, "expires ="},
		"allow = [{ host = \"a.test\", expires = 30 }]":             {"expires has the wrong kind", "2027-01-07"},
		"allow = [{ host = \"a.test\", expires = 18:00:00 }]":       {"expires has the wrong kind"},
		"allow = [{ host = \"a.test\", expires = \"01/02/2030\" }]": {"expires has the wrong kind"},
		"allow = [{ host = \"a.test\", private = \"yes\" }]":        {"private = true"},
		"deny = [{ host = \"a.test\", private = true }]":            {`unknown key "private"`},
		"\ninclude = [\"nope\"]":                                    {`default.toml:2: there is no list or preset "nope"`, "package-managers"},
		"include = [\"@nope\"]":                                     {`default.toml:1: there is no preset "nope"`},
		"include = [\"../other\"]":                                  {"not the name of a list"},
		"include = [\"default\"]":                                   {"default -> default"},
		"allow = " + strings.Repeat("[", 1<<20):                     {"nested too deeply"},
		strings.Repeat("a.", 1<<20) + "a = 1":                       {"too long"},
		"# caf\xe9\n":                                               {"default.toml: line 1 is not UTF-8"},
	} {
		_, err := loadDefault(listsIn(t, "default", text))
		wantError(t, err, want...)
	}
}

func TestOddFilesAreRefused(t *testing.T) {
	for want, create := range map[string]func(path string) error{
		"which does not exist": func(path string) error { return os.Symlink("gone", path) },
		"not a regular file":   func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"limit of 32 MiB":      func(path string) error { save(t, path, ""); return os.Truncate(path, maxFileSize+1) },
	} {
		dir := t.TempDir()
		check(t, create(listPath(dir, "default")))
		_, err := loadDefault(dir)
		wantError(t, err, want)
	}
}

func TestIncludes(t *testing.T) {
	dir := listsIn(t,
		"default", `include = ["left", "right.toml", "vcs"]`,
		"left", `include = ["base"]`,
		"right", "include = [\"base\"]\ndeny = [\"gitlab.com\"]",
		"base", `allow = ["https://a.test/"]`)
	s := must(loadDefault(dir))
	if want := []string{"default", "left", "base", "right", "@vcs", "@github", "@gitlab"}; !slices.Equal(s.Lists(), want) {
		t.Errorf("read %q, want %q", s.Lists(), want)
	}
	if !allows(s, "a.test") || allows(s, "gitlab.com") || s.Decide(Query{Target: target("github.com"), Time: epoch}).Rule.Origin.String() != "preset github" {
		t.Errorf("wrong rules: %v", s.Rules())
	}
	if want := []string{`base.toml:1: "https://a.test/" is read as "a.test"`}; !slices.Equal(s.Notices(), want) {
		t.Errorf("notices %q, want %q", s.Notices(), want)
	}

	save(t, listPath(dir, "base"), "\ninclude = [\"left\"]")
	_, err := loadDefault(dir)
	wantError(t, err, "base.toml:2:", "left -> base -> left")
}

func TestIncludeDepth(t *testing.T) {
	dir := listsIn(t, "l0", `allow = ["a.test"]`)
	for i := range maxIncludeDepth + 1 {
		save(t, listPath(dir, fmt.Sprint("l", i+1)), fmt.Sprintf(`include = ["l%d"]`, i))
	}
	if !allows(must(Load(Source{Dir: dir, Lists: []string{"l16"}})), "a.test") {
		t.Error("the deepest list was not read")
	}
	_, err := Load(Source{Dir: dir, Lists: []string{"l17"}})
	wantError(t, err, "limit of 16")
}

func TestAFileDoesNotChangeAPreset(t *testing.T) {
	dir := listsIn(t, "github", `allow = ["mine.test"]`, "pypi", "include = [\"pypi\"]\nallow = [\"mine.test\"]")
	for _, c := range []struct {
		list, host   string
		preset, mine bool
		notices      int
	}{
		{"@github", "github.com", true, false, 0},
		{"vcs", "github.com", true, false, 0},
		{"github", "github.com", false, true, 1},
		{"pypi", "pypi.org", true, true, 0},
	} {
		s := must(Load(Source{Dir: dir, Lists: []string{c.list}}))
		if allows(s, c.host) != c.preset || allows(s, "mine.test") != c.mine || len(s.Notices()) != c.notices {
			t.Errorf("%s gives %v, with notices %q", c.list, s.Rules(), s.Notices())
		}
	}
}

func TestNoticesAreCapped(t *testing.T) {
	s := must(loadDefault(listsIn(t, "default", "allow = ["+strings.Repeat(`"*.github.io",`, 25)+`{ host = "*.github.io", reason = "meant" }]`)))
	if n := s.Notices(); len(n) != maxNotices+1 || n[maxNotices] != "and 5 more like these" {
		t.Errorf("notices: %q", n)
	}
}
