package agent

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
)

// addGeminiExtensions attaches those that are enabled in the project.
func addGeminiExtensions(b *builder, dir string) error {
	const enablementFile, installFile = "extension-enablement.json", ".gemini-extension-install.json"
	dir = filepath.Join(dir, "extensions")
	enablement := b.loadOrEmpty(filepath.Join(dir, enablementFile))
	for _, name := range b.list(dir) {
		path, inside := filepath.Join(dir, name), filepath.Join(".gemini/extensions", name)
		install, trusted := b.loadOrEmpty(filepath.Join(path, installFile)), !b.tainted(path)
		attachment := Attachment{Setting: "the extension " + name, Path: path, Inside: filepath.Join(b.host.Home, inside), Trusted: trusted}
		record := filepath.Join(path, installFile)
		if install.text("type") == "link" {
			path, record = filepath.Clean(install.text("source")), filepath.Join(inside, installFile)
			attachment.Path, attachment.Inside = path, path
		}
		manifestFile := filepath.Join(path, "gemini-extension.json")
		manifest := b.loadOrEmpty(manifestFile)
		if len(manifest) == 0 || !isEnabledIn(b.host.Project, enablement.at(manifest.text("name")).texts("overrides")) {
			continue
		}
		trusted = trusted && !b.tainted(path)
		env := map[string]string{"extensionPath": path, "/": "/", "pathSeparator": "/"}
		attachment.Guard = b.addCommands(b.loadOrEmpty(filepath.Join(path, "hooks", "hooks.json")), trusted, env)
		b.cleanServers(manifest.at("mcpServers"), expandedSyntax, trusted)
		b.addCommands(manifest, trusted, env)
		b.Attachments = append(b.Attachments, attachment)
		redactSettings(install)
		for file, doc := range map[string]document{record: install, manifestFile: manifest} {
			if text, err := doc.encodeJSON(); err != nil {
				return err
			} else if len(doc) > 0 && (trusted || !filepath.IsAbs(file)) {
				b.Files[file] = text
			}
		}
	}
	return nil
}

// isEnabledIn goes by the last override that covers dir. One is a path, with "!"
// before it to disable, and "*" after it for the directories below.
func isEnabledIn(dir string, overrides []string) bool {
	for _, rule := range slices.Backward(overrides) {
		rule, disables := strings.CutPrefix(rule, "!")
		rule, below := strings.CutSuffix(rule, "*")
		if rule = filepath.Clean(rule); rule == dir || below && fstree.Within(dir, rule) {
			return !disables
		}
	}
	return true
}
