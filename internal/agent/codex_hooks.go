package agent

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/config"
)

// addCodexHooks copies hooks.json, and notes what it and the project's hooks start.
func addCodexHooks(b *builder, c *codexConfig) (err error) {
	if c.merged.at("features").text("hooks") == "false" {
		return nil
	}
	b.addCommands(b.loadOrEmpty(b.resolve(".codex/hooks.json")), false, nil)
	file := filepath.Join(c.dir, "hooks.json")
	hooks, err := b.load(file, parseJSON)
	if len(hooks) == 0 {
		return err
	}
	b.addCommands(hooks, !b.tainted(file), nil)
	b.redactHooks(hooks)
	b.Files[".codex/hooks.json"], err = hooks.encodeJSON()
	return err
}

// moveHookTrust is needed because Codex skips a hook that it has no consent for, and
// keeps that under the path of the hook's file.
func moveHookTrust(file document, from, to string) {
	state := file.at("hooks", "state")
	for _, key := range slices.Sorted(maps.Keys(state)) {
		for _, dir := range []string{from, config.RealPath(from)} {
			if rest, ok := strings.CutPrefix(key, dir+"/"); ok {
				state[to+"/"+rest] = state[key]
			}
		}
	}
}

// addCodexPlugins attaches the installed versions of the enabled plugins.
func addCodexPlugins(b *builder, c *codexConfig) {
	for _, id := range slices.Sorted(maps.Keys(c.merged.at("plugins"))) {
		name, market, _ := strings.Cut(id, "@")
		if c.merged.at("plugins", id).text("enabled") == "false" || !filepath.IsLocal(market) || !filepath.IsLocal(name) {
			continue
		}
		if source := c.merged.at("marketplaces", market); source != nil {
			dir, inside := source.text("source"), source.text("source")
			if source.text("source_type") != "local" {
				dir, inside = filepath.Join(c.dir, ".tmp/marketplaces", market), filepath.Join(b.host.Home, ".codex/.tmp/marketplaces", market)
			}
			for _, catalog := range []string{"/.agents/plugins/marketplace.json", "/.claude-plugin/marketplace.json"} {
				b.Attachments = append(b.Attachments, Attachment{Setting: "the plugin " + id, Path: dir + catalog, Inside: inside + catalog, Trusted: c.tainted == ""})
			}
		}
		cache := filepath.Join("plugins", "cache", market, name)
		plugin := Attachment{Setting: "the plugin " + id, Path: filepath.Join(c.dir, cache), Inside: filepath.Join(b.host.Home, ".codex", cache)}
		plugin.Trusted = !b.tainted(plugin.Path)
		for _, version := range b.list(plugin.Path) {
			root := filepath.Join(plugin.Path, version)
			env := map[string]string{"PLUGIN_ROOT": root, "CLAUDE_PLUGIN_ROOT": root}
			plugin.Guard = b.addCommands(b.loadOrEmpty(filepath.Join(root, "hooks", "hooks.json")), plugin.Trusted, env) || plugin.Guard
		}
		b.Attachments = append(b.Attachments, plugin)
	}
}
