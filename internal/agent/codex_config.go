package agent

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
)

const (
	codexUserConfig   = ".codex/config.toml"
	codexSystemConfig = "/etc/codex/config.toml"
	codexManaged      = "/etc/codex/managed_config.toml"
	codexRequirements = "/etc/codex/requirements.toml"
)

// A codexConfig is Codex's configuration, merged as the client does it. A
// project's is left out: the client lets it choose no provider or address.
type codexConfig struct {
	dir   string              // CODEX_HOME on the host
	args  []string            // with each short flag apart from its value
	files map[string]document // by their paths inside

	overrides document // of the -c flags
	merged    document
	trusted   document // merged without the files that a sandbox could write
	tainted   string   // one of those files, or ""
}

func loadCodexConfig(b *builder) (*codexConfig, error) {
	c := &codexConfig{
		dir:   b.pathFromEnv("CODEX_HOME", filepath.Join(b.host.Home, ".codex")),
		args:  splitShortFlags(b.host.Args, "cops"),
		files: map[string]document{}, merged: document{}, trusted: document{},
	}
	c.overrides = parseCodexOverrides(flagValues(c.args, "--config", "-c"))
	lower := []string{codexSystemConfig, codexUserConfig}
	profile, chosen := lastFlagValue(c.args, "--profile", "-p")
	if strings.Contains(profile, "/") {
		return nil, hint.With(fmt.Errorf("%q is not the name of a Codex profile", profile), "give the NAME of NAME.config.toml")
	} else if chosen {
		lower = append(lower, ".codex/"+profile+".config.toml")
	}
	if err := c.addFiles(b, lower...); err != nil {
		return nil, err
	}
	// Older clients keep profiles in tables.
	for _, config := range []document{c.merged, c.trusted} {
		config.merge(config.at("profiles", cmp.Or(profile, config.text("profile"))))
		config.merge(c.overrides)
	}
	return c, c.addFiles(b, codexManaged, codexRequirements)
}

// addFiles merges files, by their paths inside, over what is there.
func (c *codexConfig) addFiles(b *builder, paths ...string) error {
	for _, inside := range paths {
		path, user := inside, !filepath.IsAbs(inside)
		if user {
			path = filepath.Join(c.dir, filepath.Base(inside))
		}
		file, err := b.load(path, parseTOML)
		if err != nil {
			return err
		}
		c.files[inside] = file
		if len(file) == 0 || user && hasFlag(c.args, "--ignore-user-config") {
			continue
		}
		if c.merged.merge(file); b.tainted(path) {
			c.tainted = path
		} else {
			c.trusted.merge(file)
		}
	}
	return nil
}

// parseCodexOverrides reads DOTTED.KEY=VALUE, where a value that is not TOML is text.
func parseCodexOverrides(values []string) document {
	overrides := document{}
	for _, flag := range values {
		key, text, _ := strings.Cut(flag, "=")
		var value any = strings.Trim(text, ` "'`)
		if parsed, err := parseTOML([]byte("value = " + text)); err == nil {
			value = parsed["value"]
		}
		path := strings.Split(strings.TrimSpace(key), ".")
		overrides.ensure(path[:len(path)-1]...)[path[len(path)-1]] = value
	}
	return overrides
}

// splitShortFlags writes -pNAME and -p=NAME as -p NAME, for the given letters.
func splitShortFlags(args []string, letters string) []string {
	var split []string
	for _, arg := range flags(args) {
		if len(arg) > 2 && arg[0] == '-' && strings.Contains(letters, arg[1:2]) {
			split = append(split, arg[:2], strings.TrimPrefix(arg[2:], "="))
		} else {
			split = append(split, arg)
		}
	}
	return slices.Concat(split, args[len(flags(args)):])
}

// variablesOf returns the host's variables, unless a sandbox could have written the configuration.
func (c *codexConfig) variablesOf(b *builder) map[string]string {
	if c.tainted != "" {
		return nil
	}
	return b.host.Environ
}
