package agent

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/hint"
)

// The ways to sign in, as Gemini CLI's settings name them.
const (
	geminiLogin  = "oauth-personal"
	geminiKey    = "gemini-api-key"
	geminiVertex = "vertex-ai"
)

const (
	geminiKeyAPI   = "https://generativelanguage.googleapis.com"
	geminiLoginAPI = "https://cloudcode-pa.googleapis.com"
)

var geminiSafeVariables = []string{
	"GEMINI_MODEL", "GEMINI_CLI_TRUST_WORKSPACE", "GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_PROJECT",
	"GOOGLE_GENAI_API_VERSION", "GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI",
	"GEMINI_API_KEY_AUTH_MECHANISM", "GEMINI_CLI_NO_RELAUNCH", "GEMINI_RESTRICTED_MODE", "GOOGLE_CLOUD_PROJECT_ID", "GOOGLE_CLOUD_QUOTA_PROJECT",
}

func prepareGemini(b *builder) error {
	dir := filepath.Join(b.pathFromEnv("GEMINI_CLI_HOME", b.host.Home), ".gemini")
	settings, system, err := loadGeminiSettings(b, dir)
	if err != nil {
		return err
	}
	envFile, env, err := loadGeminiEnv(b, dir)
	if err != nil {
		return err
	}
	sources := []map[string]string{env, b.host.Environ}
	b.passEnv(geminiSafeVariables, sources...)
	project, _ := b.load(b.resolve(".gemini/settings.json"), parseCommentedJSON) // a sandbox may have broken it

	method := cmp.Or(selectedGeminiMethod(system), geminiMethod(b, settings, sources))
	switch {
	case method == geminiLogin:
		err = useGoogleLogin(b, dir, sources)
	case method == geminiKey:
		err = useGeminiKey(b, sources)
	case method == geminiVertex:
		err = useGeminiOnVertex(b, sources)
	case !b.offline:
		err = hint.With(fmt.Errorf("sbx cannot pass Gemini CLI's login of the kind %q", method), "pass GEMINI_API_KEY with --env")
	}
	err = cmp.Or(err, checkProjectGeminiEnv(b, env, selectedGeminiMethod(settings) != ""), replaceGeminiSandbox(b, settings, system, project))
	if err != nil {
		return err
	}
	if err := concealGemini(b, method, envFile, env); err != nil {
		return err
	}
	if other := selectedGeminiMethod(project); other != "" && other != method {
		b.API = nil
	}

	b.copyInstructions(".gemini", dir, "GEMINI.md")
	b.instruct(".gemini/" + cmp.Or(append(settings.at("context").texts("fileName"), settings.at("context").text("fileName"), "GEMINI.md")...))
	b.copyFiles(".gemini", dir, "trustedFolders.json")
	b.showDirs(".gemini", dir, "agents", "commands", "hooks", "policies", "skills")
	settings.ensure("security", "auth")["selectedType"] = method // the copy cannot save an answer
	settings.ensure("privacy").defaultToFalse("usageStatisticsEnabled")
	settings.ensure("general").defaultToFalse("enableAutoUpdate")
	settings.ensure("general").defaultToFalse("enableAutoUpdateNotification")
	settings.remove("telemetry")
	trusted := !slices.ContainsFunc(geminiSettingsFiles(b, dir), b.tainted)
	b.cleanServers(settings.at("mcpServers"), expandedSyntax, trusted, settings.at("mcp").texts("excluded")...)
	b.addCommands(settings, trusted, nil)
	b.addCommands(project, false, nil)
	if err := addGeminiExtensions(b, dir); err != nil {
		return err
	}
	b.redactHooks(settings)
	b.Files[".gemini/settings.json"], err = settings.encodeJSON()
	return err
}

// concealGemini binds each credential to the API that the user's own variables
// give. settings are those of the user's file. method is "" for another command.
func concealGemini(b *builder, method, file string, settings map[string]string) error {
	if b.tainted(file) {
		settings = nil
	}
	trusted := func(name string) string { return lastValue(name, settings, b.host.Environ, b.host.Given) }
	urls := map[string][]string{
		geminiKey:    {cmp.Or(trusted("GOOGLE_GEMINI_BASE_URL"), geminiKeyAPI)},
		geminiLogin:  {cmp.Or(trusted("CODE_ASSIST_ENDPOINT"), geminiLoginAPI)},
		geminiVertex: vertexKeyURLs(trusted("GOOGLE_VERTEX_BASE_URL"), trusted("GOOGLE_CLOUD_LOCATION")),
	}
	b.warnLoginInURL("GOOGLE_GEMINI_BASE_URL")
	err := cmp.Or(
		b.conceal("GEMINI_API_KEY", urls[geminiKey]...),
		b.conceal("GOOGLE_CLOUD_ACCESS_TOKEN", urls[geminiLogin]...),
		b.conceal("GOOGLE_API_KEY", urls[geminiVertex]...),
	)
	if err != nil || method == "" {
		return err
	}
	return b.concealHeaders("GEMINI_CLI_CUSTOM_HEADERS", ",", urls[method])
}

func selectedGeminiMethod(settings document) string {
	return settings.at("security", "auth").text("selectedType")
}

// geminiMethod follows the client, in which settings override variables, except
// that a key given to sbx overrides both.
func geminiMethod(b *builder, settings document, sources []map[string]string) string {
	switch chosen := selectedGeminiMethod(settings); {
	case b.host.Given["GEMINI_API_KEY"] != "":
		return geminiKey
	case chosen != "":
		return chosen
	case b.Env["GOOGLE_GENAI_USE_GCA"] == "true":
		return geminiLogin
	case b.Env["GOOGLE_GENAI_USE_VERTEXAI"] == "true":
		return geminiVertex
	case lastValue("GEMINI_API_KEY", sources...) == "" && lastValue("GEMINI_CLI_USE_COMPUTE_ADC", sources...) == "true":
		return "compute-default-credentials"
	}
	return geminiKey
}

func useGeminiKey(b *builder, sources []map[string]string) error {
	const baseURL = "GOOGLE_GEMINI_BASE_URL"
	b.passEnv([]string{"GEMINI_API_KEY", "GEMINI_CLI_CUSTOM_HEADERS", baseURL}, sources...)
	if b.Env["GEMINI_API_KEY"] == "" {
		b.noCredentialf("found no credential for gemini: set GEMINI_API_KEY, or log in by running `gemini` outside sbx")
	}
	if b.Env[baseURL] != "" {
		return b.setAPI(baseURL, b.Env[baseURL])
	}
	b.API = parseBaseURL(geminiKeyAPI)
	if file, env := projectGeminiEnv(b); env[baseURL] != "" {
		b.redirectAPI(file, env[baseURL])
	}
	return nil
}

func useGeminiOnVertex(b *builder, sources []map[string]string) error {
	b.passEnv([]string{"GOOGLE_API_KEY", "GOOGLE_VERTEX_BASE_URL", "GEMINI_CLI_CUSTOM_HEADERS"}, sources...)
	if b.Env["GOOGLE_API_KEY"] == "" {
		b.differencef("found no GOOGLE_API_KEY for gemini; other Google Cloud credentials need --env and --read")
		return nil
	}
	return b.setAPI("GOOGLE_VERTEX_BASE_URL", vertexKeyURLs(b.Env["GOOGLE_VERTEX_BASE_URL"], b.Env["GOOGLE_CLOUD_LOCATION"])[0])
}

// vertexKeyURLs returns where a key goes. The client uses the first; Google's
// libraries, in other programs, may use a region's.
func vertexKeyURLs(baseURL, location string) []string {
	const global = "https://aiplatform.googleapis.com"
	switch {
	case baseURL != "":
		return []string{baseURL}
	case location == "eu" || location == "us":
		return []string{"https://aiplatform." + location + ".rep.googleapis.com"}
	case location == "" || location == "global":
		return []string{global}
	}
	return []string{global, "https://" + location + "-aiplatform.googleapis.com"}
}

func useGoogleLogin(b *builder, dir string, sources []map[string]string) error {
	const token = "GOOGLE_CLOUD_ACCESS_TOKEN"
	b.passEnv([]string{token, "CODE_ASSIST_ENDPOINT"}, sources...)
	b.Env["GOOGLE_GENAI_USE_GCA"] = "true" // or it ignores the token
	if b.Env[token] == "" && !b.offline {
		file := filepath.Join(dir, "oauth_creds.json")
		stored, err := b.load(file, parseJSON)
		if err != nil {
			return err
		}
		b.passEnv([]string{token}, map[string]string{token: stored.text("access_token")})
		b.trackLogin(token, file, stored, func(d document) string { return d.text("access_token") })
		if b.Env[token] == "" {
			b.noCredentialf("found no stored login for gemini: pass GEMINI_API_KEY with --env, or log in by running `gemini` outside sbx")
		}
		if err := b.checkLogin("Google", stored.unixTime("expiry_date", time.Millisecond),
			"run `gemini` once outside sbx to refresh it; for scheduled jobs, pass GEMINI_API_KEY with --env"); err != nil {
			return err
		}
	}
	return b.setAPI("CODE_ASSIST_ENDPOINT", cmp.Or(b.Env["CODE_ASSIST_ENDPOINT"], geminiLoginAPI))
}

// SendsItself reports whether an agent sends a secret's placeholder to host at each
// start. Gemini CLI asks for its account's address so, and does without the answer.
func SendsItself(secret, host string) bool {
	return secret == "GOOGLE_CLOUD_ACCESS_TOKEN" && host == "www.googleapis.com"
}
