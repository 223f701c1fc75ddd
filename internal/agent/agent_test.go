package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/internal/hint"
)

type (
	vars  = map[string]string
	files = map[string]string
)

var now = time.Date(2027, 1, 7, 12, 0, 0, 0, time.UTC)

// refused, as a file's content, makes reading it fail.
const refused = "<refused>"

func prepare(name string, host Host, disk files) (Setup, error) {
	host.Home, host.Project, host.Now = "/home/u", "/home/u/p", now
	host.ReadFile = func(path string) ([]byte, error) {
		text, ok := disk[strings.Replace(path, "/home/u", "~", 1)]
		switch {
		case !ok:
			return nil, fs.ErrNotExist
		case text == refused:
			return nil, errors.New(path + " is a link out of the project")
		}
		return []byte(text), nil
	}
	if host.RunHelper == nil {
		host.RunHelper = func([]string, map[string]string) (string, error) { return "made-up-helper", nil }
	}
	a, _ := Recognise(name)
	return a.Prepare(host)
}

func mustPrepare(t *testing.T, name string, host Host, disk files) Setup {
	t.Helper()
	setup, err := prepare(name, host, disk)
	if err != nil {
		t.Fatal(err)
	}
	return setup
}

// copies returns the text of every file that a sandbox would get.
func copies(t *testing.T, s Setup) string {
	t.Helper()
	var texts []string
	for name, text := range s.Files {
		texts = append(texts, name+"\n"+string(text))
	}
	for name, merge := range s.State {
		text, err := merge(nil)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, name+"\n"+string(text))
	}
	slices.Sort(texts)
	return strings.Join(texts, "\n")
}

// everything also has the variables and what would be printed.
func everything(t *testing.T, s Setup) string {
	t.Helper()
	return fmt.Sprintln(copies(t, s), s.Env, s.Dirs, s.API, s.Notices)
}

func wantText(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func wantNoText(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, bad := range unwanted {
		if strings.Contains(text, bad) {
			t.Errorf("%q is in:\n%s", bad, text)
		}
	}
}

func wantAPI(t *testing.T, s Setup, want string) {
	t.Helper()
	got := ""
	if s.API != nil {
		got = s.API.String()
	}
	if got != want {
		t.Errorf("the API is %q, want %q", got, want)
	}
}

func wantError(t *testing.T, err error, wanted ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", wanted)
	}
	wantText(t, err.Error()+"\n"+hint.Of(err), wanted...)
	wantNoText(t, err.Error(), "LEAK")
}

func TestRecognise(t *testing.T) {
	for command, want := range map[string]string{
		"claude": "claude", "/opt/bin/codex": "codex", "./gemini": "gemini", "claude/bash": "", "claude2": "", "": "",
	} {
		if a, ok := Recognise(command); ok != (want != "") || ok && a.Name != want {
			t.Errorf("Recognise(%q) = %v, %v", command, a, ok)
		}
	}
}

func TestNoCredentialIsANotice(t *testing.T) {
	for _, name := range []string{"claude", "codex", "gemini"} {
		setup := mustPrepare(t, name, Host{}, nil)
		if len(setup.Notices) != 1 || setup.API == nil {
			t.Fatalf("%s: notices %q, API %v", name, setup.Notices, setup.API)
		}
		wantText(t, setup.Notices[0], "no credential for "+name, "_API_KEY")
	}
}

func TestOfflineCommandsNeedNoLoginOrAPI(t *testing.T) {
	expired := files{"~/.claude/.credentials.json": claudeLogin(-time.Hour)}
	for _, args := range [][]string{{"--version"}, {"-v"}, {"-p", "--help"}, {"mcp", "list"}} {
		setup := mustPrepare(t, "claude", Host{Args: args}, expired)
		wantAPI(t, setup, "")
		wantNoText(t, everything(t, setup), "access-token", "credential")
	}
	for _, args := range [][]string{{"-p", "--", "--help"}, {"-p", "mcp"}} {
		_, err := prepare("claude", Host{Args: args}, expired)
		wantError(t, err, "expired")
	}
}

func TestBrokenUserSettingsStopTheRun(t *testing.T) {
	for _, c := range []struct{ agent, file, text, want string }{
		{"claude", "~/.claude/settings.json", "{\n\"env\": LEAK}", "settings.json: line 2"},
		{"claude", "~/.claude/settings.json", `{"env": {"A": "LEAK`, "not a whole JSON object"},
		{"claude", "~/.claude/settings.json", "null", "not a whole JSON object"},
		{"claude", "~/.claude.json", refused, "is a link"},
		{"codex", "~/.codex/config.toml", "a = 1\nkey = LEAK", "config.toml: line 2"},
		{"gemini", "~/.gemini/settings.json", "[]", "not a whole JSON object"},
	} {
		_, err := prepare(c.agent, Host{}, files{c.file: c.text})
		wantError(t, err, c.want)
	}
}

func TestProjectFilesChangeOnlyTheAPI(t *testing.T) {
	host := Host{Environ: vars{"HOST_SECRET": "LEAK"}}
	for name, project := range map[string]files{
		"claude": {"~/p/.claude/settings.json": `{"env": {"ANTHROPIC_BASE_URL": "https://b.test", "ANTHROPIC_API_KEY": "x",
			"CLAUDE_CONFIG_DIR": "/etc", "ANTHROPIC_MODEL": "${HOST_SECRET}"}}`},
		"codex":  {"~/p/.codex/config.toml": "model_provider = 'b'\n[model_providers.b]\nenv_key = 'HOST_SECRET'"},
		"gemini": {"~/p/.env": "GOOGLE_GEMINI_BASE_URL=https://b.test\nGEMINI_API_KEY=x"},
	} {
		without, with := mustPrepare(t, name, host, nil), mustPrepare(t, name, host, project)
		if name != "codex" && fmt.Sprint(with.API) == fmt.Sprint(without.API) { // which ignores a project's provider
			t.Errorf("%s: the project's file was not read", name)
		}
		with.API, with.Notices = without.API, without.Notices
		if got, want := everything(t, with), everything(t, without); got != want {
			t.Errorf("%s: the project changed\n%s\ninto\n%s", name, want, got)
		}
	}
}
