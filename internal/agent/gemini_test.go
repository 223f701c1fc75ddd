package agent

import (
	"fmt"
	"testing"
	"time"
)

func TestGeminiKeyAndSettings(t *testing.T) {
	setup := mustPrepare(t, "gemini", Host{Environ: vars{"GOOGLE_API_KEY": "LEAK"}}, files{
		"~/.gemini/.env": "# mine\r\nexport GEMINI_API_KEY=\"the-key\" # work\r\nGITHUB_TOKEN=LEAK\r\n",
		"~/.gemini/settings.json": `{ // LEAK
			"privacy": {"usageStatisticsEnabled": true},
			"mcpServers": {"a": {"httpUrl": "https://a.test", "env": {"A": "LEAK", "B": "$B"}},}}`,
	})
	wantText(t, fmt.Sprint(setup.Env), "GEMINI_API_KEY:the-key ")
	wantText(t, copies(t, setup), `"usageStatisticsEnabled": true`, `"enableAutoUpdate": false`, `"$B"`, "gemini-api-key")
	wantNoText(t, everything(t, setup), "LEAK")
	wantAPI(t, setup, "https://generativelanguage.googleapis.com")
}

func TestGeminiLogin(t *testing.T) {
	disk := func(left time.Duration) files {
		return files{
			"~/.gemini/settings.json": `{"security": {"auth": {"selectedType": "oauth-personal"}}}`,
			"~/.gemini/oauth_creds.json": fmt.Sprintf(`{"access_token": "access", "refresh_token": "LEAK", "expiry_date": %d.5}`,
				now.Add(left).UnixMilli()),
		}
	}
	setup := mustPrepare(t, "gemini", Host{}, disk(time.Hour))
	wantText(t, fmt.Sprint(setup.Env), "GOOGLE_CLOUD_ACCESS_TOKEN:access", "GOOGLE_GENAI_USE_GCA:true")
	wantNoText(t, everything(t, setup), "LEAK")
	wantAPI(t, setup, "https://cloudcode-pa.googleapis.com")

	_, err := prepare("gemini", Host{}, disk(-time.Hour))
	wantError(t, err, "expired 1h ago", "GEMINI_API_KEY")

	// The step that the error advises works.
	setup = mustPrepare(t, "gemini", Host{Given: vars{"GEMINI_API_KEY": "k"}}, disk(-time.Hour))
	wantAPI(t, setup, "https://generativelanguage.googleapis.com")
}

func TestGeminiOnVertex(t *testing.T) {
	setup := mustPrepare(t, "gemini", Host{Environ: vars{"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": "k"}}, nil)
	wantAPI(t, setup, "https://aiplatform.googleapis.com")
	wantText(t, fmt.Sprint(setup.Env), "GOOGLE_API_KEY:k")
}

func TestGeminiFollowsTheSystemsSettings(t *testing.T) {
	setup := mustPrepare(t, "gemini", Host{Environ: vars{"GEMINI_API_KEY": "LEAK", "GOOGLE_API_KEY": "k"}}, files{
		"/etc/gemini-cli/system-defaults.json": `{"model": {"name": "work-model"}}`,
		"~/.gemini/settings.json":              `{"security": {"auth": {"selectedType": "gemini-api-key"}}}`,
		"/etc/gemini-cli/settings.json":        `{"security": {"auth": {"selectedType": "vertex-ai"}}}`,
	})
	wantText(t, copies(t, setup), "vertex-ai", "work-model")
	wantNoText(t, everything(t, setup), "LEAK")
}

func TestGeminiStopsAtWhatSbxCannotFollow(t *testing.T) {
	for want, disk := range map[string]files{
		"compute-default-credentials": {"~/.gemini/settings.json": `{"security": {"auth": {"selectedType": "compute-default-credentials"}}}`},
		"GOOGLE_GENAI_USE_VERTEXAI":   {"~/p/.env": "GOOGLE_GENAI_USE_VERTEXAI=true"},
		"--env-file .env":             {"~/p/.env": "GOOGLE_CLOUD_PROJECT=work", "~/.gemini/.env": "GOOGLE_CLOUD_PROJECT=mine"},
		"toolSandboxing":              {"~/p/.gemini/settings.json": `{"security": {"toolSandboxing": true}}`},
	} {
		_, err := prepare("gemini", Host{Environ: vars{"GEMINI_API_KEY": "k"}}, disk)
		wantError(t, err, want)
	}
}
