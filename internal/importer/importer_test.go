package importer

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/rules/listfile"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// spelled writes a preset with "@", a deny with "!" a deadline after "<",
// and methods and paths after "_".
func spelled(rules []allowlists.Rule, presets ...string) string {
	var words []string
	for _, preset := range presets {
		words = append(words, "@"+preset)
	}
	for _, r := range rules {
		word := strings.ReplaceAll(r.Scope(), " ", "_")
		if r.Deny {
			word = "!" + word
		}
		if !r.Expires.IsZero() {
			word += "<" + r.Expires.UTC().Format(time.DateOnly)
		}
		words = append(words, word)
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

// nothing is an import that succeeds without a rule.
const nothing = "nothing"

// expect checks the rules, where "" means an error, and what is said of them.
func expect(t *testing.T, text string, o Options, want string, noted ...string) Import {
	t.Helper()
	o.Name, o.Now = "file", now
	im, err := Read(strings.NewReader(text), o)
	output := fmt.Sprintln(strings.Join(im.Notes, "\n"), err, hint.Of(err))
	if got := spelled(im.Rules, im.Presets...); got != strings.TrimPrefix(want, nothing) || (err != nil) != (want == "") {
		t.Errorf("%.300s\n got %.300q\nwant %q\n%s", text, got, want, output)
	}
	for _, s := range noted {
		if !strings.Contains(output, s) {
			t.Errorf("%.300s\nno %q in\n%s", text, s, output)
		}
	}
	return im
}

func TestSamples(t *testing.T) {
	for _, c := range []struct {
		file, role string
		format     Format
		want       string
		noted      []string
	}{
		{"claude-settings.json", "", Claude,
			"!paste.example !stats.pkg.example *.pkg.example *.search.example<2099-01-07 @vcs docs.example git.example:22 pkg.example",
			[]string{`line 15: skipped "localhost"`, "--host-port", "without a port now means ports 80 and 443"}},
		{"srt-settings.json", "", SRT, "!ads.cdn.example *.cdn.example api.example", []string{"file rules were not imported"}},
		{"fence.jsonc", "", Fence, "api.example", []string{`the rules of the template "code" are not in this file`, "allowLocalBinding"}},
		{"smokescreen.yaml", "", Smokescreen, "", []string{"--role: build, crawler"}},
		{"smokescreen.yaml", "build", Smokescreen, "!bad.example pkg.example status.example",
			[]string{`"bad.example" was allowed there, where a role's allow beats the global deny`}},
		{"smokescreen.yaml", "crawler", Smokescreen, "!bad.example status.example", []string{"--mode learn"}},
		{"smokescreen.yaml", "biuld", Smokescreen, "", []string{`no role "biuld" with rules`}},
		{"codex.toml", "", Codex, "!old.example !stats.pkg.example *.cdn.example *.pkg.example pkg.example", nil},
		{"codex.toml", "base", Codex, "!stats.pkg.example *.pkg.example old.example pkg.example", nil},
		{"docker-kit.yaml", "", Docker, "!*.pkg.example_PUT !stats.pkg.example *.pkg.example api.example_GET,HEAD_/v1/* git.example:22",
			[]string{"rules for installing", `line 12: skipped: "*.cdn.example" covers one label`}},
		{"openshell.yaml", "", OpenShell,
			"!api.example:443_/teams/payroll/* api.example:443_GET_/teams/* api.example:443_POST_/teams/*/notes git.example:22 git.example:443",
			[]string{"every program in the sandbox"}},
		{"gh-aw.md", "", AgenticWorkflow, "!*.beta.api.example !beta.api.example *.api.example *.cdn.example:443 @cargo api.example",
			[]string{`line 5: skipped: sbx does not have the hosts of the ecosystem "defaults"`}},
		{"harden-runner.yml", "", HardenRunner, "*.pkg.example:80 api.example:443 git.example:443", nil},
		{"init-firewall.sh", "", Devcontainer, "!203.0.113.0/24 api.example docs.example pkg.example", []string{"read, not run"}},
		{"squid-domains.txt", "", Squid, "*.git.example git.example pkg.example", []string{"a leading dot"}},
		{"plain.txt", "", Plain, "a.example api.example b.example docs.example mirror.example pkg.example:8443",
			[]string{`line 8: skipped: ^cdn[0-9]+\.example$ is a pattern that sbx cannot import`}},
	} {
		raw, err := os.ReadFile(filepath.Join("testdata", c.file))
		if err != nil {
			t.Fatal(err)
		}
		text := strings.ReplaceAll(string(raw), "\r\n", "\n")
		var wide []byte
		for _, code := range utf16.Encode([]rune("\uFEFF" + text)) {
			wide = append(wide, byte(code), byte(code>>8))
		}
		for _, saved := range []string{string(raw), text, "\uFEFF" + text, string(wide), strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r")} {
			if im := expect(t, saved, Options{Role: c.role}, c.want, c.noted...); im.Format != c.format {
				t.Errorf("%s is read as %s", c.file, im.Format)
			}
		}
	}
}

func TestADenyThatCannotBeImportedStopsTheImport(t *testing.T) {
	const squid = "acl good dstdomain a.test\nacl bad %s\nhttp_access deny bad\nhttp_access allow good"
	for _, c := range []struct{ form, good, bad string }{
		{`{"network": {"allowedDomains": ["a.test"], "deniedDomains": [%s]}}`, `"b.test"`, `"ads*.b.test"`},
		{`{"network": {"allowedDomains": ["a.test"], "deniedDomains": [%s]}}`, `"b.test"`, `"*:ssh"`},
		{`{"network": {"allowedDomains": ["a.test"], "deniedDomains": [%s]}}`, `"b.test"`, `{"host": "b.test"}`},
		{`{"network": {"allowedDomains": ["a.test"], "%s": ["b.test"]}}`, "deniedDomains", "blockedDomains"},
		{`{"network": {"allowedDomains": ["a.test"], "deniedDomains": ["b.test"]%s}}`, "", `, "deniedDomains": []`},
		{`{"permissions": {"allow": ["WebFetch(domain:a.test)"], "deny": ["WebFetch(%s)"]}}`, "domain:b.test", "https://b.test/x"},
		{"global_allow_list: [a.test]\nglobal_deny_list: [%s]", "b.test", "b.*.test"},
		{"global_allow_list: [a.test]\n%sglobal_deny_list: [b.test]", "", "---\n"},
		{"global_allow_list: [a.test]\n%s: [b.test]", "global_deny_list", "global_denylist"},
		{squid, "dstdomain b.test", `dstdomain "/nowhere/bad.txt"`},
		{squid, `dstdom_regex -i ^b\.test$`, "dstdom_regex ^b.test$"},
		{squid, "dstdomain b.test", "url_regex secret"},
		{squid, "dstdomain b.test", "dstdomain b.test\ninclude /nowhere/*.conf"},
	} {
		expect(t, fmt.Sprintf(c.form, c.good), Options{}, "!b.test a.test")
		expect(t, fmt.Sprintf(c.form, c.bad), Options{}, "")
	}
	for _, line := range []string{"!b.test", "-b.test", "deny b.test", "b.test,blocked", "[deny]\nb.test", "0.0.0.0 b.test", `deny = ["b.test"]`,
		"denied_hosts:\n  - b.test", "blockedDomains = [\n'b.test']", "Forbidden:\nb.test", "# blocked\nb.test", "## Never allow\n- b.test"} {
		expect(t, "a.test\n"+line, Options{Format: Plain}, "", "line 2", "seems to deny")
		expect(t, "a.test\n"+line, Options{}, "", "line 2")
	}
}

func TestReadings(t *testing.T) {
	const sites = "acl sites dstdomain -n a.test \\\n  b.test # ours\nacl lan src 10.0.0.0/8\n"
	for _, c := range []struct{ text, want, noted string }{
		{"Allowed hosts\n- a.test\n1. \"B.test.\";\nnever c.test\n", "a.test b.test", `skipped "never c.test"`},
		{"# Blockchain APIs\nblock.test:443\n# blocked by the firewall until May\na.test\n", "a.test block.test:443", ""},
		{"a.test\nhttps://b.test/only/this\n", "a.test", "has a path"},
		{"a.test\n.com\n*\n", "a.test", "every domain"},
		{`(^|\.)a\.test$`, "*.a.test a.test", "is read as"},
		{"a.test\n^b\\.test\n", "a.test", "cannot import"},
		{"*.github.io", "*.github.io", "shared hosting"},
		{"\n", "", "it is empty"},
		{"# nothing\n", "", "no rule"},
		{`{“network”: {}}`, "", "curly quotes"},
		{`{"network": {"temporaryAllowlist": {"a.test": "soon", "b.test": "2020-01-01", "c.test": "2030-01-01", "d.test": "0001-01-01T00:00:00Z"}}}`, "c.test<2030-01-01", "has expired"},
		{`{"permissions": {"allow": ["WebFetch(domain:*.a.test)", "WebFetch(domain:b.test)", "WebFetch"], "ask": ["WebFetch(domain:x.a.test)"]}}`, "b.test", "asks about"},
		{`{"permissions": {"allow": ["WebFetch(domain:a.test)"], "deny": ["WebFetch"]}}`, nothing, "whole WebFetch tool"},
		{"default:\n  action: enforce\n  allowed_domains: &all ['*.a.test']\nglobal_deny_list: [x.a.test]", "!x.a.test *.a.test", "was allowed there"},
		{sites, "", "no http_access line"},
		{sites + "http_access allow lan sites", "a.test b.test", "the condition lan is dropped"},
		{sites + "http_access deny sites\nhttp_access allow lan", "!a.test !b.test", "names no host to allow"},
		{sites + "http_access deny !sites\nhttp_access allow all", "a.test b.test", "80 and 443"},
		{sites + "acl more dstdomain c.test\nhttp_access deny !sites !more\nhttp_access allow all", "a.test b.test c.test", ""},
		{sites + "acl more dstdomain c.test\nhttp_access deny !sites\nhttp_access allow more", "", "several acls"},
		{sites + "http_access deny all\nhttp_access allow sites", "", "never gets past"},
		{sites + "acl one dstdomain b.test\nhttp_access allow sites !one", "!b.test a.test", "exception"},
		{sites + "acl ssh port 22\nhttp_access allow CONNECT ssh sites", "a.test:22 b.test:22", ""},
		{sites + "acl lunch time 12:00-13:00\nhttp_access allow sites lunch", "", "cannot depend on lunch"},
		{sites + "acl spare dstdomain c.test\nhttp_access allow sites", "a.test b.test", `skipped the acl "spare"`},
	} {
		expect(t, c.text, Options{}, c.want, c.noted)
	}
}

func TestSquidReadsOnlyItsOwnDirectory(t *testing.T) {
	outside := t.TempDir()
	dir := filepath.Join(outside, "squid")
	for name, text := range map[string]string{
		"secret": "secret.test", "squid/sites": "# ours\n.a.test", "squid/conf.d/bad.conf": "acl bad dstdomain x.a.test\nhttp_access deny bad",
		"squid/loop": "include loop",
	} {
		path := filepath.Join(outside, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	if err := os.Symlink("../secret", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	for _, other := range []string{outside + "/secret", "../secret", "link"} {
		conf := fmt.Sprintf("include %s/conf.d/*.conf\nacl sites dstdomain \"%[1]s/sites\" %q\nhttp_access allow sites", dir, other)
		expect(t, conf, Options{Dir: dir}, "!x.a.test *.a.test a.test", "line 2: skipped")
	}
	expect(t, "http_port 3128\ninclude loop", Options{Dir: dir}, "", "limit of 100")
}

func TestLimits(t *testing.T) {
	expect(t, strings.Repeat("a.test\n", maxSize/7+1), Options{}, "", "limit of 4 MiB")
	expect(t, strings.Repeat("[", maxContainers+1), Options{Format: SRT}, "", "limit of 50000")
	var hosts strings.Builder
	for i := range maxRules + 1 {
		fmt.Fprintf(&hosts, "h%d.test\n", i)
	}
	expect(t, hosts.String(), Options{Format: Plain}, "", "limit of 100000")
}

func TestMergeNeverWidensAnEntry(t *testing.T) {
	const list = `allow = [{ host = "a.test", expires = 2028-01-01T00:00:00Z }, { host = "old.test", private = true, expires = 2020-01-01T00:00:00Z }, "b.test"]
deny = [{ host = "c.test", expires = 2028-01-01T00:00:00Z }, "d.test"]`
	im := expect(t, `{"network": {"allowedDomains": ["a.test", "old.test", "new.test", "d.test"], "deniedDomains": ["c.test"], "temporaryAllowlist": {"b.test": "2030-01-01"}}}`,
		Options{}, "!c.test a.test b.test<2030-01-01 d.test new.test old.test")
	err := listfile.Edit(t.TempDir(), "default", func(e *listfile.Editor) error {
		if err := e.SetText(list); err != nil {
			return err
		}
		out, err := im.Merge(e, now)
		if got, want := spelled(e.Rules()), "!c.test !d.test a.test<2028-01-01 b.test d.test new.test old.test<2020-01-01"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if notes := strings.Join(out.Notes, "\n"); strings.Count(notes, "keeps its deadline") != 2 || !strings.Contains(notes, "d.test stays denied") || out.Present != 3 {
			t.Errorf("got %+v", out)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func FuzzRead(f *testing.F) {
	files, _ := filepath.Glob("testdata/*.*")
	for _, file := range files {
		raw, _ := os.ReadFile(file)
		f.Add(raw, "")
		f.Add(raw, "build")
	}
	f.Add([]byte("acl a dstdomain .a.test\nacl b dst 203.0.113.0/24\nacl p port 22\nhttp_access deny !a\nhttp_access allow a p !b"), "")
	f.Fuzz(func(t *testing.T, raw []byte, role string) {
		im, err := Read(bytes.NewReader(raw), Options{Role: role, Now: now})
		if some := len(im.Rules)+len(im.Presets) > 0; err != nil && some || err == nil && !some && !im.Format.isSettings() {
			t.Fatalf("%d rules with the error %v", len(im.Rules), err)
		}
		for _, r := range im.Rules {
			if again, _, err := allowlists.ParseRule(r.Pattern.String(), r.Deny, allowlists.Origin{}); err != nil || again.Pattern != r.Pattern || r.Private {
				t.Fatalf("a list would not take %+v: %v", r, err)
			}
		}
	})
}
