package agent

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"sbx/internal/hint"
)

const realKey = "the-real-credential"

func concealing(host Host) Host {
	host.Conceal = func(string) string { return "placeholder-" + rand.Text() }
	return host
}

func anyFile(string) bool { return true }

// inside returns all that a sandbox would get, given variables included.
func inside(t *testing.T, host Host, s Setup) string {
	t.Helper()
	env := vars{}
	maps.Copy(env, host.Given)
	maps.Copy(env, s.Env)
	return fmt.Sprintln(env, everything(t, s))
}

func TestCredentialsStayOutsideBoundToTheUsersHost(t *testing.T) {
	const (
		redirect = `{"env": {"ANTHROPIC_BASE_URL": "http://other.test"}}`
		provider = "model_provider = 'p'\n[model_providers.p]\nbase_url = 'https://p.test/v1'\n"
	)
	claudeKey, codexKey, geminiKey := vars{"ANTHROPIC_API_KEY": realKey}, vars{"CODEX_API_KEY": realKey}, vars{"GEMINI_API_KEY": realKey}
	for _, c := range []struct {
		name  string // starts with the agent's
		host  Host
		disk  files
		hosts string
	}{
		{"claude variable", Host{Environ: claudeKey}, nil, "api.anthropic.com"},
		{"claude given", Host{Given: vars{"ANTHROPIC_AUTH_TOKEN": realKey, "ANTHROPIC_BASE_URL": "https://g.test:8443/x"}}, nil, "g.test:8443"},
		{"claude offline", Host{Args: []string{"mcp"}, Environ: claudeKey}, nil, "api.anthropic.com"},
		{"claude settings", Host{}, files{"~/.claude/settings.json": `{"env": {"ANTHROPIC_API_KEY": "` + realKey + `", "ANTHROPIC_BASE_URL": "https://g.test"}}`}, "g.test"},
		{"claude login", Host{}, files{"~/.claude/.credentials.json": `{"claudeAiOauth": {"accessToken": "` + realKey + `"}}`}, "api.anthropic.com"},
		{"claude console", Host{}, files{"~/.claude.json": `{"primaryApiKey": "` + realKey + `"}`}, "api.anthropic.com"},
		{"claude project", Host{Environ: claudeKey}, files{"~/p/.claude/settings.json": redirect}, "api.anthropic.com"},
		{"claude project flag", Host{Environ: claudeKey, Args: []string{"--settings", "s.json"}}, files{"~/p/s.json": redirect}, "api.anthropic.com"},
		{"claude own flag", Host{Environ: claudeKey, Args: []string{"--settings", `{"env": {"ANTHROPIC_BASE_URL": "https://g.test"}}`}}, nil, "g.test"},
		{"claude tainted", Host{Environ: claudeKey, Tainted: anyFile}, files{"~/.claude/settings.json": redirect}, "api.anthropic.com"},
		{"claude bedrock", Host{Environ: vars{"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "r", "AWS_BEARER_TOKEN_BEDROCK": realKey}}, nil, "bedrock-runtime.r.amazonaws.com bedrock.r.amazonaws.com"},
		{"claude tainted foundry", Host{Environ: vars{"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_API_KEY": realKey}, Tainted: anyFile}, files{"~/.claude/settings.json": `{"env": {"ANTHROPIC_FOUNDRY_RESOURCE": "other"}}`}, ""},
		{"claude header", Host{Environ: vars{claudeHeaders: "A: b\nX-Api-Key: " + realKey + "\r\n", "ANTHROPIC_BASE_URL": "https://g.test"}}, nil, "g.test"},
		{"claude cloud header", Host{Given: vars{claudeHeaders: "cf-aig-authorization: Bearer " + realKey, "CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": "https://g.test"}}, nil, "g.test"},
		{"claude flag header", Host{Args: []string{"--settings", `{"env": {"ANTHROPIC_CUSTOM_HEADERS": "api-key: ` + realKey + `"}}`}}, nil, "api.anthropic.com"},
		{"gemini header", Host{Environ: vars{"GEMINI_CLI_CUSTOM_HEADERS": "A: b,c, Authorization: Bearer " + realKey + ",D:e"}}, nil, "generativelanguage.googleapis.com"},
		{"codex variable", Host{Environ: codexKey}, nil, "api.openai.com"},
		{"codex given", Host{Given: vars{"OPENAI_API_KEY": realKey}}, nil, "api.openai.com"},
		{"codex offline", Host{Given: codexKey, Args: []string{"mcp"}}, nil, "api.openai.com"},
		{"codex stored key", Host{}, files{"~/.codex/auth.json": `{"OPENAI_API_KEY": "` + realKey + `"}`}, "api.openai.com"},
		{"codex login", Host{}, files{"~/.codex/auth.json": `{"tokens": {"access_token": "` + realKey + `", "id_token": "` + realKey + `2"}}`}, "chatgpt.com"},
		{"codex flag", Host{Environ: codexKey, Args: []string{"-c", `openai_base_url="https://g.test"`}}, nil, "g.test"},
		{"codex provider", Host{Environ: vars{"K": realKey}}, files{"~/.codex/config.toml": provider + "env_key = 'K'"}, "p.test"},
		{"codex provider token", Host{}, files{"~/.codex/config.toml": provider + "experimental_bearer_token = '" + realKey + "'"}, "p.test"},
		{"codex tainted", Host{Environ: codexKey, Tainted: anyFile}, files{"~/.codex/config.toml": provider + "requires_openai_auth = true"}, "api.openai.com"},
		{"gemini variable", Host{Environ: geminiKey}, files{"~/p/.env": "GOOGLE_GEMINI_BASE_URL=https://other.test"}, "generativelanguage.googleapis.com"},
		{"gemini tainted", Host{Environ: geminiKey, Tainted: anyFile}, files{"~/.gemini/.env": "GOOGLE_GEMINI_BASE_URL=http://other.test"}, "generativelanguage.googleapis.com"},
		{"gemini login", Host{Environ: vars{"GOOGLE_GENAI_USE_GCA": "true"}}, files{"~/.gemini/oauth_creds.json": `{"access_token": "` + realKey + `"}`}, "cloudcode-pa.googleapis.com"},
		{"gemini vertex", Host{Environ: vars{"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": realKey}}, nil, "aiplatform.googleapis.com"},
	} {
		t.Run(c.name, func(t *testing.T) {
			agent := strings.Fields(c.name)[0]
			wantText(t, inside(t, c.host, mustPrepare(t, agent, c.host, c.disk)), realKey) // the control

			s := mustPrepare(t, agent, concealing(c.host), c.disk)
			wantNoText(t, inside(t, c.host, s), realKey)
			if len(s.Credentials) == 0 {
				t.Fatal("no credential")
			}
			for _, credential := range s.Credentials {
				wantText(t, inside(t, c.host, s), credential.Placeholder)
				if value, _ := credential.Value(); value != realKey || strings.Join(credential.Hosts, " ") != c.hosts {
					t.Errorf("%s is %q for %q, want it for %q", credential.Name, value, credential.Hosts, c.hosts)
				}
			}
		})
	}
}

func TestUntrustedVariablesRouteNoCredential(t *testing.T) {
	shell := vars{"ANTHROPIC_API_KEY": realKey, "GEMINI_API_KEY": realKey, "AWS_BEARER_TOKEN_BEDROCK": realKey}
	for _, c := range []struct {
		agent   string
		file    vars
		refused string
	}{
		{"claude", vars{"ANTHROPIC_BASE_URL": "http://api.anthropic.com"}, "ANTHROPIC_BASE_URL"},
		{"claude", vars{"ANTHROPIC_BASE_URL": "https://api.anthropic.com.other.test"}, "ANTHROPIC_BASE_URL"},
		{"claude", vars{"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "localhost/"}, "AWS_REGION"},
		{"gemini", vars{"GOOGLE_GEMINI_BASE_URL": "https://other.test"}, "GOOGLE_GEMINI_BASE_URL"},
		{"claude", vars{"ANTHROPIC_BASE_URL": "https://api.anthropic.com", "VITE_API_BASE_URL": "/api"}, ""},
		{"claude", vars{"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"}, ""},
		{"claude", vars{"ANTHROPIC_BASE_URL": "https://other.test", "ANTHROPIC_AUTH_TOKEN": "the-projects-own"}, ""},
	} {
		host := concealing(Host{Environ: shell, Given: c.file})
		mustPrepare(t, c.agent, host, nil) // the control
		host.Untrusted = c.file
		if _, err := prepare(c.agent, host, nil); (err == nil) != (c.refused == "") || !strings.Contains(fmt.Sprint(err), c.refused) {
			t.Errorf("%v: got %v", c.file, err)
		}
	}
}

func TestAGatewayWithoutTheCredentialIsNamed(t *testing.T) {
	disk := files{
		"~/.claude/settings.json": `{"env": {"ANTHROPIC_BASE_URL": "https://g.test"}}`,
		"~/.codex/config.toml":    "openai_base_url = 'https://g.test'",
	}
	for _, agent := range []string{"claude", "codex"} {
		host := concealing(Host{Environ: vars{"ANTHROPIC_API_KEY": realKey, "CODEX_API_KEY": realKey}, Tainted: anyFile})
		wantText(t, fmt.Sprint(mustPrepare(t, agent, host, disk).Differences), "g.test gets no credential")

		host.Given, host.Args = vars{"ANTHROPIC_BASE_URL": "https://g.test"}, []string{"-c", "openai_base_url=https://g.test"}
		wantNoText(t, fmt.Sprint(mustPrepare(t, agent, host, disk).Differences), "g.test")
	}
}

func TestStoredLoginIsTracked(t *testing.T) {
	for agent, c := range map[string]struct{ file, format string }{
		"claude": {"~/.claude/.credentials.json", `{"claudeAiOauth": {"accessToken": %q}}`},
		"codex":  {"~/.codex/auth.json", `{"tokens": {"access_token": %q}}`},
		"gemini": {"~/.gemini/oauth_creds.json", `{"access_token": %q}`},
	} {
		login := func(token string) string { return fmt.Sprintf(c.format, token) }
		disk := files{c.file: login("first-token")}
		host := concealing(Host{Environ: vars{"GOOGLE_GENAI_USE_GCA": "true"}})
		followed := mustPrepare(t, agent, host, disk).Credentials[0]
		host.Tainted = anyFile
		tainted := mustPrepare(t, agent, host, disk).Credentials[0]
		for _, step := range []struct{ text, want string }{
			{login("second-token"), "second-token"},
			{strings.TrimRight(login("third-token"), "}"), "second-token"},
			{"", "second-token"},
			{refused, "second-token"},
			{login("broken\ntoken"), "second-token"},
			{login("third-token"), "third-token"},
		} {
			disk[c.file] = step.text
			if got, err := followed.Value(); got != step.want || err != nil {
				t.Errorf("%s after %q: got %q, %v", agent, step.text, got, err)
			}
		}
		if got, _ := tainted.Value(); got != "first-token" {
			t.Errorf("%s follows a file that a sandbox can write, to %q", agent, got)
		}
	}
}

func TestChatGPTPlaceholdersAreTokens(t *testing.T) {
	claims := fmt.Sprintf(`{"exp": %d, "jti": "x", "https://api.openai.com/auth": {"chatgpt_plan_type": "pro"}}`, now.Add(2*time.Hour).Unix())
	token := "h." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature"
	s := mustPrepare(t, "codex", concealing(Host{}), files{"~/.codex/auth.json": fmt.Sprintf(`{"tokens": {"access_token": %q, "id_token": %[1]q}}`, token)})
	login, _ := parseJSON(s.Files[".codex/auth.json"])
	for _, name := range []string{"access_token", "id_token"} {
		text := login.at("tokens").text(name)
		got := tokenClaims(text)
		if strings.Count(text, ".") != 2 || got.at("https://api.openai.com/auth").text("chatgpt_plan_type") != "pro" ||
			got.text("jti") != "" || got.unixTime("exp", time.Second).Before(now.AddDate(0, 1, 0)) {
			t.Errorf("%s is %s, which says %v", name, text, got)
		}
	}
}

func TestPlaceholderKeyIsApproved(t *testing.T) {
	s := mustPrepare(t, "claude", concealing(Host{Environ: vars{"ANTHROPIC_API_KEY": realKey}}), nil)
	text, err := s.State[".claude.json"]([]byte(`{"customApiKeyResponses": {"approved": ["of-another-run"]}}`))
	if err != nil {
		t.Fatal(err)
	}
	key := s.Env["ANTHROPIC_API_KEY"]
	wantText(t, string(text), `"`+key[len(key)-20:]+`"`, "of-another-run")
}

func TestWhatCannotBeConcealed(t *testing.T) {
	for _, c := range []struct{ key, baseURL, notice string }{
		{realKey, "http://g.test", "not served over https"},
		{realKey, "https://localhost:8443", "on this machine"},
		{"short", "https://g.test", "too short"},
		{"ollama", "http://127.0.0.1:11434", ""},
		{"sk-no-key-required", "http://localhost:8080", ""},
	} {
		s := mustPrepare(t, "claude", concealing(Host{Environ: vars{"ANTHROPIC_API_KEY": c.key, "ANTHROPIC_BASE_URL": c.baseURL}}), nil)
		notices := strings.Join(s.Differences, "\n")
		if s.Env["ANTHROPIC_API_KEY"] != c.key || len(s.Credentials) != 0 || !strings.Contains(notices, c.notice) || (notices == "") != (c.notice == "") {
			t.Errorf("%v: got %v and %q", c, s.Credentials, notices)
		}
	}
	s := mustPrepare(t, "claude", concealing(Host{Environ: vars{"ANTHROPIC_API_KEY": realKey, "ANTHROPIC_CUSTOM_HEADERS": "X-Team: blue\nX-Portkey-Api-Key: made-up-1"}}), nil)
	wantText(t, fmt.Sprint(s.Differences), `"X-Portkey-Api-Key" of ANTHROPIC_CUSTOM_HEADERS goes into the sandbox`)
	wantNoText(t, fmt.Sprint(s.Differences), "X-Team")
}

func TestLineBreakIsRefusedByName(t *testing.T) {
	for agent, name := range map[string]string{"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY", "gemini": "GEMINI_API_KEY"} {
		_, err := prepare(agent, concealing(Host{Given: vars{name: realKey + "\nmore"}}), nil)
		if err == nil || hint.Of(err) == "" {
			t.Fatalf("%s: got %v", agent, err)
		}
		wantText(t, err.Error(), name)
		wantNoText(t, err.Error(), realKey)
	}
}
