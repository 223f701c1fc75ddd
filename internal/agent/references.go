package agent

import (
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/text/lazy"
	"sbx/internal/text/shell"
)

// A Command is one that an agent's settings start, such as a hook.
type Command struct {
	Setting string     // for messages, such as "a PreToolUse hook"
	Words   [][]string // of each simple command, not expanded
	Dir     string     // where it starts, if that is not the project

	// Env holds the variables that it has outside, besides the host's.
	Env map[string]string

	Trusted bool // no sandbox could write the settings that name it
	Guard   bool // it can refuse an action, which is allowed if it fails to start
}

// An Attachment is a file or directory that settings take in.
type Attachment struct {
	Setting string // for messages
	Path    string // on the host
	Inside  string // where the agent looks for it

	Trusted, Guard bool // as for a Command
}

// A GuardURL is where a guard asks a service, and is passed over if that cannot be reached.
type GuardURL struct {
	Setting string
	URL     *url.URL
}

// guardEvents are those at which a hook can refuse an action, in any of the agents.
var guardEvents = []string{"PreToolUse", "PermissionRequest", "UserPromptSubmit", "BeforeTool", "BeforeAgent", "BeforeModel", "BeforeToolSelection"}

// addCommands notes what settings start: hooks, a status line, a notifier and MCP
// servers. It reports whether one is a guard that counts in this run.
func (b *builder) addCommands(settings document, trusted bool, env map[string]string) (hasGuard bool) {
	add := func(setting string, guard bool, dir string, words ...[]string) {
		if len(words) > 0 && len(words[0]) > 0 {
			b.Commands = append(b.Commands, Command{setting, words, dir, env, trusted, guard})
		}
	}
	hooks := settings.at("hooks")
	for _, event := range slices.Sorted(maps.Keys(hooks)) {
		for _, matcher := range hooks.tables(event) {
			for _, hook := range matcher.tables("hooks") {
				words := shell.Commands(hook.text("command"))
				if args := hook.texts("args"); len(args) > 0 {
					words = [][]string{append([]string{hook.text("command")}, args...)}
				}
				setting, guard := "the "+event+" hook", slices.Contains(guardEvents, event)
				add(setting, guard, "", words...)
				if u := parseBaseURL(hook.text("url")); guard && u != nil {
					b.GuardURLs = append(b.GuardURLs, GuardURL{setting, u})
				}
				hasGuard = hasGuard || guard && !b.offline
			}
		}
	}
	for _, key := range []string{"statusLine", "fileSuggestion"} {
		add(key, false, "", shell.Commands(settings.at(key).text("command"))...)
	}
	add("notify", false, "", settings.texts("notify"))
	for _, key := range []string{"mcpServers", "mcp_servers"} {
		for _, name := range slices.Sorted(maps.Keys(settings.at(key))) {
			if server := settings.at(key, name); !b.noServers && server.text("command") != "" && server.text("enabled") != "false" {
				add(fmt.Sprintf("MCP server %q", name), false, server.text("cwd"), append([]string{server.text("command")}, server.texts("args")...))
			}
		}
	}
	b.guarded = b.guarded || hasGuard
	return hasGuard
}

// redactHooks is redactSettings for a file with hooks. A guard that it changes would
// fail or check less, and the agent would go ahead.
func (b *builder) redactHooks(settings document) {
	guards := func() (texts []string) {
		for _, event := range guardEvents {
			texts = append(texts, fmt.Sprint(settings.at("hooks")[event]))
		}
		return texts
	}
	before := guards()
	redactSettings(settings)
	for i, text := range guards() {
		if text != before[i] && b.guarded {
			b.brokenGuard = hint.With(fmt.Errorf("the %s hook seems to spell out a credential, and would guard nothing without it", guardEvents[i]),
				"take that from a variable, and pass it with --secret; if it is no credential, move the command into a script")
		}
	}
}

// maxImportDepth is Claude Code's limit.
const maxImportDepth = 5

var importedFile = lazy.Regexp("(?:^|\\s)@([^\\s`]+\\.(?:md|mdc|markdown|txt))\\b")

// addImports attaches the documents that a file of instructions imports with @PATH.
func (b *builder) addImports(file Attachment, depth int) {
	if depth == maxImportDepth || b.tainted(file.Path) {
		return
	}
	text, _ := b.read(file.Path) // showing it reports what is wrong
	for _, match := range importedFile().FindAllStringSubmatch(string(text), -1) {
		from := func(importer string) string {
			if rest, ok := strings.CutPrefix(match[1], "~/"); ok {
				return filepath.Join(b.host.Home, rest)
			} else if filepath.IsAbs(match[1]) {
				return filepath.Clean(match[1])
			}
			return filepath.Join(filepath.Dir(importer), match[1])
		}
		imported := Attachment{Setting: file.Setting, Path: from(file.Path), Inside: from(file.Inside), Trusted: true}
		if _, copied := b.Files[strings.TrimPrefix(imported.Inside, b.host.Home+"/")]; !copied && !slices.Contains(b.Attachments, imported) {
			b.Attachments = append(b.Attachments, imported)
			b.addImports(imported, depth+1)
		}
	}
}

// copyInstructions copies a file of dir to the directory named by inside, with its imports.
func (b *builder) copyInstructions(inside, dir, name string) {
	b.copyFiles(inside, dir, name)
	b.addImports(Attachment{Setting: name, Path: filepath.Join(dir, name), Inside: filepath.Join(b.host.Home, inside, name)}, 0)
}
