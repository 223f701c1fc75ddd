package agent

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"
)

func codexLogin(left time.Duration) string {
	claims := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, now.Add(left).Unix()))
	return `{"OPENAI_API_KEY": null, "tokens": {"id_token": "id", "access_token": "access.` + claims + `.x", "refresh_token": "LEAK"}}`
}

func TestCodexLogin(t *testing.T) {
	host := Host{Environ: vars{"CODEX_HOME": "/cfg", "OPENAI_API_KEY": "LEAK", "OPENAI_ADMIN_KEY": "LEAK"}}
	setup := mustPrepare(t, "codex", host, files{"/cfg/auth.json": codexLogin(48 * time.Hour)})
	wantText(t, string(setup.Files[".codex/auth.json"]), `"access_token": "access.`, `"refresh_token": ""`)
	wantNoText(t, everything(t, setup), "LEAK")
	wantAPI(t, setup, "https://chatgpt.com/backend-api/codex")

	_, err := prepare("codex", host, files{"/cfg/auth.json": codexLogin(-time.Hour)})
	wantError(t, err, "expired 1h ago", "run `codex` once")
}

func TestCodexKey(t *testing.T) {
	exec := []string{"exec", "go"}
	for _, setup := range []Setup{
		mustPrepare(t, "codex", Host{Args: exec, Environ: vars{"CODEX_API_KEY": "the-key"}}, files{"~/.codex/auth.json": codexLogin(-1)}),
		mustPrepare(t, "codex", Host{Args: exec, Environ: vars{"OPENAI_API_KEY": "the-key"}}, nil),
		mustPrepare(t, "codex", Host{Args: exec}, files{"~/.codex/auth.json": `{"OPENAI_API_KEY": "the-key"}`}),
	} {
		wantText(t, fmt.Sprint(setup.Env), "CODEX_API_KEY:the-key")
		wantNoText(t, copies(t, setup), "the-key")
		wantAPI(t, setup, "https://api.openai.com/v1")
	}
	interactive := mustPrepare(t, "codex", Host{Environ: vars{"CODEX_API_KEY": "the-key"}}, nil)
	wantText(t, string(interactive.Files[".codex/auth.json"]), "the-key")
}

const codexProviders = `
model_provider = "corp"
model_context_window = 200000
[model_providers.corp]
base_url = "https://corp.test/v1"
env_key = "CORP_KEY"
http_headers = { X-Team = "blue" }
env_http_headers = { X-Api-Key = "SOME_VARIABLE" }
query_params = { api-version = "7", api-key = "LEAK" }
[model_providers.other]
base_url = "https://other.test"
experimental_bearer_token = "other-token"
http_headers = { X-Id = "other-id" }
[profiles.night]
model_provider = "other"
[shell_environment_policy]
set = { A = "LEAK" }
[mcp_servers.docs]
command = "docs"
bearer_token = "LEAK"
env = { A = "LEAK" }
[[skills.config]]
path = "https://me:LEAK@a.test"
`

func TestCodexProviders(t *testing.T) {
	disk := files{"~/.codex/config.toml": codexProviders}
	host := Host{Environ: vars{"CORP_KEY": "corp-key", "CODEX_API_KEY": "LEAK"}}
	setup := mustPrepare(t, "codex", host, disk)
	wantAPI(t, setup, "https://corp.test/v1")
	wantText(t, fmt.Sprint(setup.Env), "CORP_KEY:corp-key")
	wantNoText(t, everything(t, setup), "LEAK", "other-token", "other-id")
	wantText(t, copies(t, setup), "model_context_window = 200000\n", `env_key = "CORP_KEY"`, "SOME_VARIABLE", `X-Team = "blue"`,
		`api-version = "7"`, `command = "docs"`, "check_for_update_on_startup = false")

	host.Args = []string{"exec", "-p", "night"}
	setup = mustPrepare(t, "codex", host, disk)
	wantAPI(t, setup, "https://other.test")
	wantText(t, fmt.Sprint(setup.Env), "CODEX_PROVIDER_TOKEN:other-token")
	wantNoText(t, copies(t, setup), "other-token")

	host.Args = []string{"-c", "model_provider=ollama"}
	wantAPI(t, mustPrepare(t, "codex", host, disk), "http://localhost:11434/v1")
}

func TestATaintedConfigChoosesNoVariable(t *testing.T) {
	for _, tainted := range []bool{false, true} {
		host := Host{Environ: vars{"CORP_KEY": "key"}, Tainted: func(string) bool { return tainted }}
		if setup := mustPrepare(t, "codex", host, files{"~/.codex/config.toml": codexProviders}); (setup.Env["CORP_KEY"] == "") != tainted {
			t.Errorf("tainted %v: got %v", tainted, setup.Env)
		}
	}
}

func TestCodexHomeInTheProjectChoosesNoVariable(t *testing.T) {
	setup := mustPrepare(t, "codex", Host{Environ: vars{"CODEX_HOME": "cfg", "CORP_KEY": "LEAK"}}, files{"~/p/cfg/config.toml": codexProviders})
	wantNoText(t, everything(t, setup), "LEAK")
	wantText(t, fmt.Sprint(setup.Notices), "pass CORP_KEY with --env")
}

func TestCodexSandboxIsReplaced(t *testing.T) {
	const off, readOnly, user = "--sandbox danger-full-access ", "sandbox_mode = 'read-only'", "~/.codex/config.toml"
	for _, c := range []struct {
		args     string
		disk     files
		want     string
		readOnly bool
	}{
		{"", nil, strings.TrimSpace(off), false},
		{"exec --sandbox=workspace-write -- -s", files{user: readOnly}, off + "exec -- -s", false},
		{"exec --full-auto", files{user: readOnly}, off + "exec", false},
		{"--approve-for-me", nil, off + "-c approvals_reviewer=auto_review -c approval_policy=on-request", false},
		{"exec --yolo", files{user: readOnly}, "exec --yolo", false},
		{"mcp list", files{user: readOnly}, "mcp list", false},
		{"-s read-only resume", nil, off + "resume", true},
		{"-c sandbox_mode=read-only", nil, off + "-c sandbox_mode=read-only", true},
		{"exec", files{user: "default_permissions = ':read-only'"}, off + "exec", true},
		{"exec", files{"~/p/.codex/config.toml": readOnly}, off + "exec", true},
		{"exec", files{user: readOnly, "~/p/.codex/config.toml": "sandbox_mode = 'workspace-write'"}, off + "exec", true},
	} {
		setup := mustPrepare(t, "codex", Host{Args: strings.Fields(c.args)}, c.disk)
		if got := strings.Join(setup.Args, " "); got != c.want || setup.ReadOnly != c.readOnly {
			t.Errorf("%+v: got %q, read-only %v", c, got, setup.ReadOnly)
		}
	}
	if args := mustPrepare(t, "codex", Host{Args: []string{"exec"}, Nested: true}, nil).Args; len(args) != 1 {
		t.Errorf("with --nested, got %q", args)
	}
}

func TestCodexStopsAtWhatSbxCannotFollow(t *testing.T) {
	const user, provider = "~/.codex/config.toml", "model_provider = 'p'\n[model_providers.p]\nbase_url = 'https://p.test'\n"
	for _, c := range []struct {
		want string
		host Host
		disk files
	}{
		{`provider "new"`, Host{Args: []string{"-c", "model_provider=new"}}, nil},
		{"CODEX_ACCESS_TOKEN", Host{Environ: vars{"CODEX_ACCESS_TOKEN": "t"}}, files{"~/.codex/auth.json": codexLogin(time.Hour)}},
		{"OPENAI_FEDERATION_RULE_ID", Host{Environ: vars{"OPENAI_FEDERATION_RULE_ID": "r", "CODEX_API_KEY": "k"}}, nil},
		{"keyring", Host{Environ: vars{"OPENAI_API_KEY": "k"}}, files{user: "cli_auth_credentials_store = 'keyring'"}},
		{"kind of login", Host{Environ: vars{"OPENAI_API_KEY": "k"}}, files{"~/.codex/auth.json": `{"auth_mode": "new"}`}},
		{"gateway_oauth", Host{}, files{user: provider + "gateway_oauth = {}"}},
		{"X-Corp-Auth", concealing(Host{}), files{user: provider + "http_headers = { X-Corp-Auth = 'LEAK' }"}},
		{"a sandbox could write", Host{Tainted: func(string) bool { return true }}, files{user: provider + "auth = { command = 'x' }"}},
		{"could write /home/u/p/x", Host{}, files{user: provider + "auth = { command = 'sh', args = ['p/x'], cwd = '~' }"}},
		{`permissions "mine"`, Host{}, files{user: "default_permissions = 'mine'"}},
		{"requirements.toml", Host{}, files{codexRequirements: "allowed_sandbox_modes = ['read-only']"}},
		{"redirect stdout", Host{Args: []string{"exec", "-s", "read-only", "-o", "review.md"}}, nil},
	} {
		_, err := prepare("codex", c.host, c.disk)
		wantError(t, err, c.want)
	}
}

func TestAnotherHostsKeyIsNotCodexs(t *testing.T) {
	setup := mustPrepare(t, "codex", Host{Environ: vars{"OPENAI_API_KEY": "LEAK", "OPENAI_BASE_URL": "https://g.test"}}, nil)
	wantNoText(t, everything(t, setup), "LEAK")
}
