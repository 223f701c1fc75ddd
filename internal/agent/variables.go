package agent

import "slices"

// SettingVariables returns the names of those in env that choose an agent's provider, base
// URL, region, model and other settings. None is a key, but a URL or a header may hold one.
func SettingVariables(env map[string]string) []string {
	names := slices.Concat(claudeRouting, claudeSafeVariables, geminiSafeVariables, []string{
		"AWS_PROFILE", "OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT", "CODEX_OSS_BASE_URL", "CODEX_OSS_PORT",
		"GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT", "GEMINI_CLI_CUSTOM_HEADERS",
	})
	for _, p := range claudeProviders { // a settings file may switch any on
		names = append(names, p.routing(env)...)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return env[name] == "" })
}
