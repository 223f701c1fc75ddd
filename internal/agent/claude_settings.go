package agent

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/text/lazy"
)

const (
	claudeManagedDir = "/etc/claude-code"

	// claudeFlagCopy is where a changed copy of the file of --settings appears.
	claudeFlagCopy = "/.sbx/claude-settings.json"
)

// A claudeLevel ranks a source of variables or settings. The higher one wins.
type claudeLevel int

const (
	claudeShell   claudeLevel = iota
	claudeUser                // ~/.claude.json and ~/.claude/settings.json
	claudeGiven               // --env and --env-file
	claudeProject             // settings.json and settings.local.json
	claudeFlag                // --settings
	claudeManaged
)

// A claudeLayer is one source. Inside, the client reads those above claudeGiven itself.
type claudeLayer struct {
	level    claudeLevel
	name     string // for messages
	file     string // empty if it is not one
	env      map[string]string
	settings document
	trusted  bool // no project or sandbox wrote it
	changed  bool // the client must get settings in place of the original
}

func (l *claudeLayer) set(value any, path ...string) {
	last := len(path) - 1
	l.settings.ensure(path[:last]...)[path[last]], l.changed = value, true
}

// claudeLayers go from the weakest to the strongest.
type claudeLayers []*claudeLayer

func (ls claudeLayers) where(wanted func(*claudeLayer) bool) claudeLayers {
	return slices.DeleteFunc(slices.Clone(ls), func(l *claudeLayer) bool { return !wanted(l) })
}

func (ls claudeLayers) between(low, high claudeLevel) claudeLayers {
	return ls.where(func(l *claudeLayer) bool { return low <= l.level && l.level <= high })
}

func (ls claudeLayers) trusted() claudeLayers {
	return ls.where(func(l *claudeLayer) bool { return l.trusted })
}

// env returns the variables as the client would merge them.
func (ls claudeLayers) env() map[string]string {
	env := map[string]string{}
	for _, l := range ls {
		maps.Copy(env, l.env)
	}
	return env
}

// setting returns the value that counts at a path of keys, and who set it, or nil.
func (ls claudeLayers) setting(path ...string) (string, *claudeLayer) {
	last := len(path) - 1
	for _, l := range slices.Backward(ls) {
		if table := l.settings.at(path[:last]...); table[path[last]] != nil {
			return table.text(path[last]), l
		}
	}
	return "", nil
}

// A claudeConfig is all that Claude Code would read outside.
type claudeConfig struct {
	dir, stateFile  string
	settings, state document // the user's, even if the client is told not to read them
	layers          claudeLayers
	flag            *claudeLayer // exists even without --settings, so that it can override a project
}

func loadClaudeConfig(b *builder) (c claudeConfig, err error) {
	c.dir = b.pathFromEnv("CLAUDE_CONFIG_DIR", filepath.Join(b.host.Home, ".claude"))
	settingsFile := filepath.Join(c.dir, "settings.json")
	stateFile := filepath.Join(b.pathFromEnv("CLAUDE_CONFIG_DIR", b.host.Home), ".claude.json")
	c.stateFile = stateFile
	if c.settings, err = b.load(settingsFile, parseJSON); err != nil {
		return c, err
	}
	if c.state, err = b.load(stateFile, parseJSON); err != nil {
		return c, err
	}

	add := func(level claudeLevel, name, file string, settings document) *claudeLayer {
		l := &claudeLayer{level: level, name: name, file: file, env: settings.at("env").variables(), settings: settings}
		l.trusted = file == "" || !b.tainted(file)
		c.layers = append(c.layers, l)
		return l
	}
	addFile := func(level claudeLevel, name string) *claudeLayer {
		return add(level, name, b.resolve(name), b.loadOrEmpty(b.resolve(name)))
	}
	add(claudeShell, "your shell", "", nil).env = b.host.Environ
	add(claudeUser, stateFile, stateFile, document{"env": c.state["env"]})
	if claudeReads(b.host.Args, "user") {
		add(claudeUser, settingsFile, settingsFile, c.settings)
	} else if b.host.KeepAccount {
		add(claudeUser, settingsFile, settingsFile, document{"env": c.settings["env"], "apiKeyHelper": c.settings["apiKeyHelper"]})
	}
	add(claudeGiven, "--env", "", nil).env = b.host.Given
	if claudeReads(b.host.Args, "project") {
		addFile(claudeProject, ".claude/settings.json")
	}
	if claudeReads(b.host.Args, "local") {
		addFile(claudeProject, ".claude/settings.local.json")
	}
	value, _ := lastFlagValue(b.host.Args, "--settings")
	if inline, err := parseJSON([]byte(value)); err == nil {
		c.flag = add(claudeFlag, "--settings", "", inline)
	} else if c.flag = addFile(claudeFlag, value); c.flag.settings == nil {
		c.flag.settings = document{}
	}
	addFile(claudeManaged, claudeManagedDir+"/managed-settings.json")
	for _, name := range b.list(claudeManagedDir + "/managed-settings.d") {
		if strings.HasSuffix(name, ".json") && !strings.HasPrefix(name, ".") {
			addFile(claudeManaged, claudeManagedDir+"/managed-settings.d/"+name)
		}
	}
	return c, nil
}

// claudeReads reports whether the client will read the settings of a source:
// "user", "project" or "local".
func claudeReads(args []string, source string) bool {
	sources, limited := lastFlagValue(args, "--setting-sources")
	return !limited || slices.Contains(strings.Split(strings.ReplaceAll(sources, " ", ""), ","), source)
}

// override gives a setting a value that counts inside. A project's files stay as
// they are, or git would see a change.
func (c claudeConfig) override(value any, path ...string) {
	c.flag.set(value, path...)
	for _, l := range c.layers.between(claudeManaged, claudeManaged) {
		if _, by := (claudeLayers{l}).setting(path...); by != nil {
			l.set(value, path...)
		}
	}
}

// passChanges hands the client the layers that were changed.
func (c claudeConfig) passChanges(b *builder) error {
	for _, l := range c.layers.where(func(l *claudeLayer) bool { return l.changed }) {
		if l == c.flag && l.file != "" {
			anchorClaudeRules(l.settings.at("permissions"), filepath.Dir(l.file))
		}
		text, err := l.settings.encodeJSON()
		switch {
		case err != nil:
			return err
		case l != c.flag:
			b.Files[l.file] = text
		case l.file == "":
			b.Args = withFlag(b.host.Args, "--settings", string(text))
		default:
			b.Files[claudeFlagCopy], b.Args = text, withFlag(b.host.Args, "--settings", claudeFlagCopy)
		}
	}
	return nil
}

// anchoredRule matches a rule whose path starts at the directory of its settings file.
var anchoredRule = lazy.Regexp(`^((?:Read|Edit|Write)\()(/[^/].*)$`)

// anchorClaudeRules makes such paths absolute, for a copy in another directory.
func anchorClaudeRules(permissions document, dir string) {
	permissions.rewrite(nil, func(_, rule string) string {
		if parts := anchoredRule().FindStringSubmatch(rule); parts != nil {
			return parts[1] + "/" + dir + parts[2]
		}
		return rule
	})
}

// applyAPIOverrides moves the API as the layers that the client reads inside will.
func (c claudeConfig) applyAPIOverrides(b *builder) {
	for _, l := range slices.Backward(c.layers.between(claudeProject, claudeManaged)) {
		if base, ok := l.env["ANTHROPIC_BASE_URL"]; ok {
			b.redirectAPI(l.name, cmp.Or(base, claudeAPI))
			break
		}
	}
	if len(claudeProvidersOf(c.layers.env())) > 0 {
		b.API = nil
	}
}
