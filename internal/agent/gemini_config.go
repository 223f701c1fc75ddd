package agent

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
)

// loadGeminiSettings merges the user's settings between the system's two files.
// Inside, the client skips those unless they seem to be root's.
func loadGeminiSettings(b *builder, dir string) (settings, system document, err error) {
	settings = document{}
	for _, file := range geminiSettingsFiles(b, dir) {
		if system, err = b.load(file, parseCommentedJSON); err != nil {
			return nil, nil, err
		}
		settings.merge(system)
	}
	return settings, system, nil
}

func geminiSettingsFiles(b *builder, dir string) []string {
	systemFile := b.pathFromEnv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "/etc/gemini-cli/settings.json")
	defaultsFile := b.pathFromEnv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", filepath.Join(filepath.Dir(systemFile), "system-defaults.json"))
	return []string{defaultsFile, filepath.Join(dir, "settings.json"), systemFile}
}

// loadGeminiEnv returns the one .env file that the client would read if the
// project had none: the nearest above it, or else the home's.
func loadGeminiEnv(b *builder, dir string) (file string, env map[string]string, err error) {
	var parents []string
	for parent := b.host.Project; parent != filepath.Dir(parent); {
		parent = filepath.Dir(parent)
		parents = append(parents, parent)
	}
	home := filepath.Join(dir, ".env")
	for _, parent := range append(parents, filepath.Dir(dir)) {
		for _, file := range []string{filepath.Join(parent, ".gemini", ".env"), filepath.Join(parent, ".env")} {
			// Elsewhere, .env may be a directory, such as a Python environment.
			switch text, err := b.read(file); {
			case err != nil && file == home:
				return "", nil, err
			case text != nil && (file == home || !b.tainted(file)):
				return file, parseEnvLines(text), nil
			}
		}
	}
	return home, nil, nil
}

// projectGeminiEnv returns the project's .env file, which the client reads for
// the variables that are unset.
func projectGeminiEnv(b *builder) (name string, env map[string]string) {
	for _, name := range []string{".gemini/.env", ".env"} {
		if text, _ := b.read(b.resolve(name)); len(text) > 0 {
			return name, parseEnvLines(text)
		}
	}
	return "", nil
}

// checkProjectGeminiEnv stops a run whose project chooses another account than
// the one that sbx passes. A sandbox can write that file, so sbx does not follow it.
func checkProjectGeminiEnv(b *builder, userEnv map[string]string, methodChosen bool) error {
	file, env := projectGeminiEnv(b)
	selectors := []string{"GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI"}
	for _, name := range append(selectors, "GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION") {
		if b.offline || env[name] == "" || env[name] == userEnv[name] || cmp.Or(b.host.Environ[name], b.host.Given[name]) != "" {
			continue
		}
		differs := b.Env[name] != ""
		if slices.Contains(selectors, name) {
			differs = !methodChosen && (differs || env[name] == "true")
		}
		if differs {
			return hint.With(fmt.Errorf("the project's %s chooses Gemini CLI's account with %s", file, name), "if that is the one you mean, add --env-file "+file)
		}
	}
	return nil
}

// replaceGeminiSandbox switches off the client's own, which need a container
// engine or a user namespace.
func replaceGeminiSandbox(b *builder, settings, system, project document) error {
	const setting = "toolSandboxing"
	b.passEnv([]string{"GEMINI_SANDBOX"}, map[string]string{"GEMINI_SANDBOX": "false"})
	if b.host.Nested || b.offline {
		return nil
	}
	settings.at("security").remove(setting)
	if isTrue(cmp.Or(system.at("security").text(setting), project.at("security").text(setting))) {
		return hint.With(fmt.Errorf("the project's or the system's settings turn on Gemini CLI's %s, which cannot start inside", setting),
			"move it to your own settings.json, where sbx takes its place; or --nested lets it start, and weakens sbx's sandbox")
	}
	return nil
}

// parseEnvLines reads the one-line assignments of a .env file. Like the client,
// it skips what it does not understand.
func parseEnvLines(text []byte) map[string]string {
	env := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if name, value, ok := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "="); ok {
			value, _, _ = strings.Cut(value, " #")
			env[strings.TrimSpace(name)] = strings.Trim(value, " \t\"'")
		}
	}
	return env
}
