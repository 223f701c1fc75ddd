package agent

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
)

// addClaudePlugins attaches the enabled plugins, with their entries in the client's records.
func addClaudePlugins(b *builder, c claudeConfig) error {
	enabled := document{}
	for _, l := range c.layers {
		enabled.merge(l.settings.at("enabledPlugins"))
	}
	enabled.keepKeys(func(id string) bool { return isTrue(enabled.text(id)) })
	if len(enabled) == 0 {
		return nil
	}
	const installedFile, marketsFile = "plugins/installed_plugins.json", "plugins/known_marketplaces.json"
	trusted := !b.tainted(filepath.Join(c.dir, installedFile)) && !b.tainted(filepath.Join(c.dir, marketsFile))
	installed, markets := b.loadOrEmpty(filepath.Join(c.dir, installedFile)), b.loadOrEmpty(filepath.Join(c.dir, marketsFile))
	installed.at("plugins").keepKeys(func(id string) bool { return enabled[id] != nil })
	used := document{}
	for _, id := range slices.Sorted(maps.Keys(installed.at("plugins"))) {
		attach := func(path string) {
			if !filepath.IsAbs(path) {
				return
			}
			file := filepath.Join(path, "hooks", "hooks.json")
			guard := b.addCommands(b.loadOrEmpty(file), trusted && !b.tainted(file), map[string]string{"CLAUDE_PLUGIN_ROOT": path})
			b.Attachments = append(b.Attachments, Attachment{"the plugin " + id, path, path, trusted, guard})
		}
		for _, install := range installed.at("plugins").tables(id) {
			attach(filepath.Clean(install.text("installPath")))
		}
		name, market, _ := strings.Cut(id, "@")
		used.copyKeys(markets, market)
		dir := markets.at(market).text("installLocation")
		catalog := filepath.Join(dir, ".claude-plugin", "marketplace.json")
		attach(catalog)
		for _, entry := range b.loadOrEmpty(catalog).tables("plugins") {
			if source := filepath.Join(dir, entry.text("source")); entry.text("name") == name && entry.text("source") != "" && fstree.Within(source, dir) {
				attach(source)
			}
		}
	}
	if len(installed.at("plugins")) == 0 {
		return nil
	}
	for name, record := range map[string]document{installedFile: installed, marketsFile: used} {
		redactSettings(record)
		text, err := record.encodeJSON()
		if err != nil {
			return err
		}
		b.Files[".claude/"+name] = text
	}
	return nil
}
