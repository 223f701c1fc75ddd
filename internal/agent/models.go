package agent

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Models returns the names of the models that the agent may ask for. The Host is
// the sandbox as the agent will find it, with all its variables in Environ.
func (a *Agent) Models(inside Host) []string {
	b := newBuilder(inside)
	models := flagValues(inside.Args, "--model", "-m")
	overridden := len(models) > 0
	add := func(key, text string) string {
		main := key == "model" || key == "ANTHROPIC_MODEL"
		if strings.Contains(strings.ToLower(key), "model") && key != "model_provider" && (!main || !overridden) {
			models = append(models, text)
		}
		return text
	}
	if a.Name == "claude" {
		for _, name := range slices.Sorted(maps.Keys(inside.Environ)) {
			add(name, inside.Environ[name])
		}
		files := []string{filepath.Join(inside.Home, ".claude/settings.json"), claudeManagedDir + "/managed-settings.json"}
		for _, name := range b.list(claudeManagedDir + "/managed-settings.d") {
			files = append(files, claudeManagedDir+"/managed-settings.d/"+name)
		}
		for _, file := range files {
			settings := b.loadOrEmpty(file)
			settings.rewrite([]string{"availableModels"}, add)
			models = slices.AppendSeq(models, maps.Values(settings.at("modelOverrides").variables()))
		}
		return models
	}
	for _, file := range []string{filepath.Join(inside.Home, codexUserConfig), b.resolve(codexUserConfig), codexSystemConfig, codexManaged} {
		config, _ := b.load(file, parseTOML) // Codex does not start with one that is broken
		config.rewrite([]string{"profiles"}, add)
		config.at("profiles", config.text("profile")).rewrite(nil, add)
	}
	return models
}
