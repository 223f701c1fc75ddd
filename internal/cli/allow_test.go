package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/rules"
)

// A listSession runs the list commands in a scratch home.
type listSession struct {
	*testing.T
	config string
}

func newListSession(t *testing.T) listSession {
	home := t.TempDir()
	t.Setenv("SBX_HOME", home)
	return listSession{t, filepath.Join(home, "config")}
}

func (s listSession) save(name, text string) {
	s.Helper()
	path := filepath.Join(s.config, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		s.Fatal(err)
	}
}

// sbx checks the exit code, and looks for each wanted text in the output; one
// that starts with "!" must be absent. It returns stdout.
func (s listSession) sbx(line string, code int, wanted ...string) string {
	s.Helper()
	var stdout, stderr strings.Builder
	got := Main(append([]string{"sbx"}, strings.Fields(line)...), &stdout, &stderr)
	output := stdout.String() + stderr.String()
	if got != code {
		s.Errorf("sbx %s: exit code %d, want %d\n%s", line, got, code, output)
	}
	for _, want := range wanted {
		if text, absent := strings.CutPrefix(want, "!"); strings.Contains(output, text) == absent {
			s.Errorf("sbx %s: want %q in\n%s", line, want, output)
		}
	}
	return stdout.String()
}

func TestAllowAddUpdateRemove(t *testing.T) {
	s := newListSession(t)
	s.sbx("allow list", 0, "every host is denied", "@claude, @codex, @gemini")
	s.sbx("check a.test", 1, "a.test:443 is denied", "to allow it: sbx allow add a.test")
	s.sbx("allow add https://A.test/ --ttl 2h --reason research", 0, "allowed a.test for 2h (default.toml:2)", `is read as "a.test"`, "!not in force")
	s.sbx("check http://a.test/x", 0, `a.test:80 is allowed by "a.test" (default.toml:2) for another 2h: research`)
	s.sbx("check www.a.test", 1, "does not cover names below it")
	s.sbx("allow add a.test --private", 0, "updated a.test (default.toml:2): now permanent, was for 2h; may now resolve to a private address")
	s.sbx("allow add a.test", 0, "a.test is allowed already")
	s.sbx("allow list", 0, "allow   a.test  default.toml:2  never    private; research")
	s.sbx("allow remove a.test b.test", 1, `default.toml has no allow rule "b.test"`)
	s.sbx("check a.test", 0)
	s.sbx("allow remove A.TEST.", 0, "removed a.test from default.toml", "!still")
	s.sbx("check a.test", 1)
}

func TestTTLIsNotRoundedDown(t *testing.T) {
	for ttl, want := range map[string]time.Duration{"2s": 2 * time.Second, "1d": 24 * time.Hour} {
		s := newListSession(t)
		start := time.Now()
		s.sbx("allow add a.test --ttl "+ttl, 0)
		var rule rules.RuleJSON
		if err := json.Unmarshal([]byte(s.sbx("allow list --json", 0)), &rule); err != nil {
			t.Fatal(err)
		}
		if rule.Expires.Before(start.Add(want)) || time.Until(rule.Expires) > want+time.Second {
			t.Errorf("--ttl %s lasts %v", ttl, rule.Expires.Sub(start))
		}
	}
}

func TestEditsSayWhenTheyHaveNoEffect(t *testing.T) {
	s := newListSession(t)
	s.sbx("deny add *.b.test gitlab.com --reason uploads", 0, "denied *.b.test (default.toml:2)")
	s.sbx("allow add x.b.test:22", 0, "x.b.test:22 stays denied", "sbx deny remove '*.b.test'")
	s.sbx("allow add @vcs", 0, "allowed @vcs", "gitlab.com stays denied")
	s.sbx("allow add @github github.com", 0, "!stays denied")
	s.sbx("allow remove github.com", 0, `still allowed by "github.com" (preset github)`, "sbx deny add github.com")
	s.sbx("allow remove github.com", 1, "no allow rule", "(preset github)")
	s.sbx("allow remove @github", 0, "@github is still in force")
	s.sbx("allow remove @github", 1, "does not include @github")
	s.sbx("deny add x.b.test", 0)
	s.sbx("deny remove x.b.test", 0, "x.b.test stays denied")
	s.sbx("deny remove *.b.test", 0, "!stays denied")
	s.sbx("check x.b.test:22", 0)
	s.sbx("allow add *.github.io", 0, "shared hosting")
	s.sbx("allow add c.test --list research", 0, "(research.toml:2)", `"research" is not in force by default`)
}

func TestCheckAndListFollowProfiles(t *testing.T) {
	s := newListSession(t)
	s.save("config.toml", "[profile.nightly]\nlists = ['research']\ndeny = ['b.test']\n")
	s.sbx("allow add a.test b.test --list research", 0)
	s.sbx("check a.test", 1)
	s.sbx("check a.test --list research", 0, "research.toml:2")
	s.sbx("check b.test --profile nightly", 1, `denied by "b.test" (config.toml:3)`, "!sbx allow add", "!deny remove")
	s.sbx("check c.test --profile nightly", 1, "sbx allow add c.test --list research")
	s.sbx("check c.test --list @pypi", 1, "start it with --allow c.test")
	s.sbx("check pypi.org", 1, "the preset @pypi covers it")
	s.sbx("check api.anthropic.com", 1, "`sbx run -- claude` allows it by itself")
	s.sbx("check c.test --json", 1, `{"host":"c.test","port":443,"verdict":"denied","reason":"unlisted","command":"sbx allow add c.test"}`)
	s.sbx("check a.test --json --profile nightly", 0, `"verdict":"allowed"`, `"origin":"research.toml:2"`, `"line":2`)
	s.sbx("allow list --profile nightly", 0, "deny    b.test  config.toml:3")
	s.sbx("allow list --list @pypi --json", 0, `{"action":"allow","pattern":"pypi.org","origin":"preset pypi","list":"@pypi"}`)
}

func TestANewListSaysThatItIncludesItsPreset(t *testing.T) {
	s := newListSession(t)
	s.sbx("allow add a.test --list containers", 0, "including the preset")
	s.sbx("allow add b.test --list containers", 0, "!including the preset")
	s.sbx("allow remove @containers --list containers", 0)
	s.sbx("check ghcr.io --list containers", 1)
}

func TestAFlagThatWouldBeDroppedIsRefused(t *testing.T) {
	s := newListSession(t)
	s.sbx("deny add a.test --list one --list two", 2, "only once")
	s.sbx("check a.test --profile=", 2, "empty")
}

func TestPrune(t *testing.T) {
	s := newListSession(t)
	s.save("allowlists/default.toml", "allow = [{ host = 'old.test', expires = 2020-01-07 }, { host = 'new.test', expires = 2200-01-07 }]")
	s.sbx("check old.test", 1, "(default.toml:1) expired")
	s.sbx("allow list", 0, "new.test", "!old.test", "1 expired rule")
	s.sbx("allow prune", 0, "removed old.test", "!new.test")
	s.sbx("allow prune", 0, "nothing in default.toml has expired")
	s.sbx("check new.test", 0)
}

func TestListCommandsRefuseBadInput(t *testing.T) {
	s := newListSession(t)
	for line, want := range map[string]string{
		"allow add":                         "name at least one host",
		"allow add a.test *.com":            "hint: name one domain",
		"allow add a.test --ttl 30":         "not a duration",
		"allow add a.test --ttl=":           "not a duration",
		"allow add a.test --until 2020-1-1": "not a time",
		"allow add a --until 2020-01-01":    "has passed",
		"allow add a --ttl 1h --until 2200": "not both",
		"allow add @pypi --ttl 1h":          "sbx run --allow @pypi",
		"deny add @pypi":                    "can only be allowed",
		"deny add a.test --private":         "no flag --private",
		"allow list research":               "--list names a list",
		"check":                             "name one host",
		"check 0x7f.1":                      "neither a name nor an address",
	} {
		s.sbx(line, exitUsage, want)
	}
	s.sbx("allow add a.test @nope", 1, `no preset "nope"`)
	s.sbx("check a.test", 1)

	s.save("allowlists/default.toml", "allow = [\n'https://pypi.org/simple']")
	for _, line := range []string{"allow add a.test", "allow list", "check a.test"} {
		s.sbx(line, 1, "sbx: default.toml:2: \"https://pypi.org/simple\" has a path, but a rule names a host\nsbx: hint: write \"pypi.org\"\n")
	}
}

func TestListCommandsHaveExamples(t *testing.T) {
	s := newListSession(t)
	for _, command := range []string{"allow", "allow add", "allow remove", "allow list", "allow prune", "deny", "deny add", "deny remove", "check"} {
		s.sbx(command+" --help", 0, "Example")
	}
}
