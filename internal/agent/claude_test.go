package agent

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func claudeLogin(left time.Duration) string {
	return fmt.Sprintf(`{"claudeAiOauth": {"accessToken": "access-token", "refreshToken": "LEAK", "expiresAt": %d},
		"mcpOAuth": {"a": {"accessToken": "LEAK"}}}`, now.Add(left).UnixMilli())
}

func TestClaudeGetsOnlyKnownVariables(t *testing.T) {
	setup := mustPrepare(t, "claude", Host{Environ: vars{
		"ANTHROPIC_API_KEY": "key", "ANTHROPIC_MODEL": "opus",
		"ANTHROPIC_ADMIN_KEY": "LEAK", "CLAUDE_CODE_SESSION_ID": "LEAK", "CLAUDECODE": "LEAK",
		"CLAUDE_CODE_OAUTH_REFRESH_TOKEN": "LEAK", "AWS_BEARER_TOKEN_BEDROCK": "LEAK", "OPENAI_API_KEY": "LEAK",
	}}, nil)
	wantText(t, fmt.Sprint(setup.Env), "ANTHROPIC_API_KEY:key", "ANTHROPIC_MODEL:opus", "IS_SANDBOX:1", "DISABLE_AUTOUPDATER:1")
	wantNoText(t, everything(t, setup), "LEAK")
}

func TestClaudeCredential(t *testing.T) {
	const login, settings = "~/.claude/.credentials.json", "~/.claude/settings.json"
	for name, c := range map[string]struct {
		host Host
		disk files
		want string
	}{
		"subscription":          {Host{}, files{login: claudeLogin(5 * time.Hour)}, "CLAUDE_CODE_OAUTH_TOKEN=access-token"},
		"console login":         {Host{}, files{"~/.claude.json": `{"primaryApiKey": "stored"}`}, "ANTHROPIC_API_KEY=stored"},
		"variable beats login":  {Host{Environ: vars{"ANTHROPIC_API_KEY": "k"}}, files{login: claudeLogin(-1)}, "ANTHROPIC_API_KEY=k"},
		"settings beat a shell": {Host{Environ: vars{"ANTHROPIC_API_KEY": "k"}}, files{settings: `{"env": {"ANTHROPIC_API_KEY": "filed"}}`}, "ANTHROPIC_API_KEY=filed"},
		"given beats all": {
			Host{Environ: vars{"ANTHROPIC_API_KEY": "k"}, Given: vars{"CLAUDE_CODE_OAUTH_TOKEN": "given"}},
			files{settings: `{"env": {"ANTHROPIC_AUTH_TOKEN": "filed"}}`}, "CLAUDE_CODE_OAUTH_TOKEN=given",
		},
		"given empty unsets": {
			Host{Environ: vars{"ANTHROPIC_API_KEY": "k"}, Given: vars{"ANTHROPIC_API_KEY": ""}},
			files{login: claudeLogin(5 * time.Hour)}, "CLAUDE_CODE_OAUTH_TOKEN=access-token",
		},
	} {
		t.Run(name, func(t *testing.T) {
			setup := mustPrepare(t, "claude", c.host, c.disk)
			var got []string
			for _, name := range claudeCredentials {
				if value, ok := setup.Env[name]; ok {
					got = append(got, name+"="+value)
				}
			}
			if len(got) != 1 || got[0] != c.want || len(setup.Notices) > 0 {
				t.Errorf("got %q with notices %q, want %q", got, setup.Notices, c.want)
			}
			wantNoText(t, everything(t, setup), "LEAK")
			wantNoText(t, copies(t, setup), "access-token", "stored", "filed")
		})
	}
}

func TestClaudeLoginExpiry(t *testing.T) {
	_, err := prepare("claude", Host{}, files{"~/.claude/.credentials.json": claudeLogin(-3 * time.Hour)})
	wantError(t, err, "expired 3h ago", "run `claude` once", "claude setup-token")

	setup := mustPrepare(t, "claude", Host{}, files{"~/.claude/.credentials.json": claudeLogin(20 * time.Minute)})
	wantText(t, fmt.Sprint(setup.Notices), "expires in 20m")
}

func TestClaudeCopiesHoldNoCredentials(t *testing.T) {
	setup := mustPrepare(t, "claude", Host{Given: vars{"MCP_TIMEOUT": "1"}}, files{
		"~/.claude/CLAUDE.md": "Be brief. The token: is secret. ghp_LEAK0123456789abcdefghij",
		"~/.claude/settings.json": "\uFEFF" + `{
			"apiKeyHelper": "echo LEAK", "awsCredentialExport": "LEAK", "otelHeadersHelper": "LEAK",
			"env": {"ANTHROPIC_API_KEY": "own-key", "DATABASE": "LEAK", "MAX_THINKING_TOKENS": 1000, "MCP_TIMEOUT": "overruled"},
			"permissions": {"allow": ["Bash(API_KEY=LEAK make)"], "deny": ["Read(./secrets/**)"]},
			"hooks": {"Stop": [{"hooks": [{"command": "curl -H 'Authorization: Bearer LEAK' https://a.test"}]}]},
			"future": {"accessToken": "LEAK", "size": 12345678901234567890}}`,
		"~/.claude.json": `{"primaryApiKey": "LEAK", "oauthAccount": {"emailAddress": "LEAK"}, "theme": "light",
			"mcpServers": {
				"tickets": {"command": "tickets", "env": {"A": "LEAK", "B": "${B}", "C": "${C:-LEAK}"}, "oauth": {"clientSecret": "LEAK"}},
				"db": {"command": "db", "args": ["postgres://me:LEAK@db.test/x"]}},
			"projects": {
				"/home/u/p": {"hasTrustDialogAccepted": true, "history": ["LEAK"], "mcpServers": {
					"web": {"url": "https://a.test/mcp", "headers": {"X-Id": "LEAK", "Authorization": "Bearer ${WEB}"}}}},
				"/home/u/LEAK": {}}}`,
	})
	wantNoText(t, everything(t, setup), "LEAK")
	wantNoText(t, copies(t, setup), "own-key", "overruled", `"db"`)
	wantText(t, copies(t, setup), "Be brief. The token: is secret.", `"MAX_THINKING_TOKENS": 1000`, "Read(./secrets/**)",
		"12345678901234567890", `"${B}"`, "Bearer ${WEB}", `"theme": "light"`, `"hasTrustDialogAccepted": true`)
	wantText(t, fmt.Sprint(setup.Env), "ANTHROPIC_API_KEY:own-key")
	wantText(t, fmt.Sprint(setup.Differences), `"db" is left out`, `"tickets" goes without A, C`, `"web" goes without X-Id`)
}

func TestClaudeConfigDir(t *testing.T) {
	setup := mustPrepare(t, "claude", Host{Environ: vars{"CLAUDE_CONFIG_DIR": "/cfg"}}, files{
		"/cfg/CLAUDE.md": "moved", "/cfg/.claude.json": `{"theme": "light"}`, "/cfg/.credentials.json": claudeLogin(time.Hour),
		"~/.claude/CLAUDE.md": "LEAK",
	})
	wantText(t, everything(t, setup), ".claude/CLAUDE.md\nmoved", "light", "access-token", ".claude/skills:/cfg/skills")
	wantNoText(t, everything(t, setup), "LEAK", "CLAUDE_CONFIG_DIR")
}

func TestClaudeStateMerge(t *testing.T) {
	merge := mustPrepare(t, "claude", Host{}, files{"~/.claude.json": `{"mcpServers": {"new": {"command": "x"}}}`}).State[".claude.json"]
	for _, old := range []string{"", "null", "[1]", `{"a`, "\xff", `{"projects": 7}`, `{"projects": {"/home/u/p": null}}`, strings.Repeat("[", 1<<20)} {
		text, err := merge([]byte(old))
		if err != nil {
			t.Fatalf("%.20q: %v", old, err)
		}
		wantText(t, string(text), `"hasCompletedOnboarding": true`, `"new"`)
	}
	text, _ := merge([]byte(`{"numStartups": 7, "mcpServers": {"gone": {}}}`))
	wantText(t, string(text), `"numStartups": 7`)
	wantNoText(t, string(text), "gone")
}

func TestClaudeAPI(t *testing.T) {
	at := func(host string) string { return `{"env": {"ANTHROPIC_BASE_URL": "https://` + host + `"}}` }
	shell := vars{"ANTHROPIC_BASE_URL": "http://me:pw@shell.test:8080/v1?key=1"}
	const user, project, local = "~/.claude/settings.json", "~/p/.claude/settings.json", "~/p/.claude/settings.local.json"
	for name, c := range map[string]struct {
		host Host
		disk files
		want string
	}{
		"default":         {Host{}, nil, "https://api.anthropic.com"},
		"variable":        {Host{Environ: shell}, nil, "http://shell.test:8080/v1"},
		"user":            {Host{Environ: shell}, files{user: at("user.test")}, "https://user.test"},
		"given":           {Host{Given: vars{"ANTHROPIC_BASE_URL": "https://given.test"}}, files{user: at("user.test")}, "https://given.test"},
		"project":         {Host{}, files{user: at("user.test"), project: at("project.test")}, "https://project.test"},
		"local":           {Host{}, files{project: at("project.test"), local: at("local.test")}, "https://local.test"},
		"inline flag":     {Host{Args: []string{"--settings", at("flag.test")}}, files{local: at("local.test")}, "https://flag.test"},
		"file flag":       {Host{Args: []string{"--settings=s.json"}}, files{"~/p/s.json": at("flag.test")}, "https://flag.test"},
		"managed":         {Host{}, files{local: at("local.test"), claudeManagedDir + "/managed-settings.json": at("corp.test")}, "https://corp.test"},
		"no sources":      {Host{Args: []string{"--setting-sources", ""}}, files{user: at("user.test"), project: at("project.test")}, "https://api.anthropic.com"},
		"broken project":  {Host{}, files{project: "{", local: refused}, "https://api.anthropic.com"},
		"bedrock":         {Host{Environ: vars{"CLAUDE_CODE_USE_BEDROCK": "1"}}, nil, ""},
		"project's cloud": {Host{}, files{project: `{"env": {"CLAUDE_CODE_USE_VERTEX": "1"}}`}, ""},
	} {
		t.Run(name, func(t *testing.T) { wantAPI(t, mustPrepare(t, "claude", c.host, c.disk), c.want) })
	}
	_, err := prepare("claude", Host{Environ: vars{"ANTHROPIC_BASE_URL": "me:LEAK@a.test"}}, nil)
	wantError(t, err, "ANTHROPIC_BASE_URL is not a web address")
}

func TestClaudeOnBedrockGetsNoAccountKeys(t *testing.T) {
	setup := mustPrepare(t, "claude", Host{Environ: vars{
		"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_BEARER_TOKEN_BEDROCK": "narrow", "AWS_SECRET_ACCESS_KEY": "LEAK",
	}}, files{"~/.claude/.credentials.json": claudeLogin(-time.Hour)})
	wantText(t, fmt.Sprint(setup.Env), "narrow")
	wantNoText(t, everything(t, setup), "LEAK", "access-token")
}
