package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/tomlfile"
)

const maxFileSize = 1 << 20

// A Config is the content of config.toml.
type Config struct {
	Proxy   Proxy
	Parent  Parent
	Notify  Notify
	Secrets map[string]Secret
	Log     Log
	Plan    Plan
	Keep    Keep

	file     string
	places   map[string]Place
	profiles map[string]Profile
	keys     map[string][]tomlfile.Item // of each profile, to apply it on top of another
	folders  map[string]string          // the profile that is bound to each, as it was written
}

func newConfig(file string) *Config {
	return &Config{
		Proxy: Proxy{Drain: DefaultDrain}, Log: defaultLog, Plan: defaultPlan(), Keep: defaultKeep,
		file: file, profiles: map[string]Profile{Default: newProfile(Default)}, keys: map[string][]tomlfile.Item{}, folders: map[string]string{},
	}
}

// Load reads and checks the whole file. A missing file is an empty one.
func Load(file string) (*Config, error) {
	c := newConfig(file)
	text, err := readText(file)
	if errors.Is(err, fs.ErrNotExist) && !isLink(file) {
		return c, nil
	} else if err != nil {
		return nil, err
	}
	if err := c.read(text); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) read(text string) error {
	file := c.file
	doc := document{name: filepath.Base(file)}
	top, err := doc.parse(text)
	if err != nil {
		return err
	}
	for _, e := range top {
		switch e.Key {
		case "profile":
			err = c.readProfiles(&doc, e)
		case "proxy":
			err = doc.readSettings(e, c.Proxy.settings(filepath.Dir(file)))
		case "log":
			err = doc.readSettings(e, c.Log.settings())
		case "keep":
			err = doc.readSettings(e, c.Keep.settings())
		case "notify":
			err = doc.readSettings(e, c.Notify.settings(filepath.Dir(file)))
		case "plan":
			err = c.Plan.read(&doc, e)
		case "place":
			err = c.readPlaces(&doc, e)
		case "secret":
			err = c.readSecrets(&doc, e)
		case "parent":
			err = doc.readSettings(e, c.Parent.settings(filepath.Dir(file)))
		default:
			err = doc.errorAt(e, hint.With(fmt.Errorf("unknown key %q", e.Key),
				"the settings of a run go below [profile.default] or [profile.NAME]; the other tables are [keep], [log], [notify], [parent], [place.NAME], [plan], [proxy] and [secret.NAME]"))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// SecretFiles returns the files that hold the settings' passwords and secrets.
func (c *Config) SecretFiles(home string) []string {
	files := []string{c.Proxy.Password.File(home), c.Parent.Password.File(home), c.Notify.Password.File(home)}
	for _, s := range c.Secrets {
		files = append(files, c.SecretFile(s, home))
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// ProfileNames returns the name of every profile, sorted.
func (c *Config) ProfileNames() []string { return slices.Sorted(maps.Keys(c.profiles)) }

func (c *Config) readProfiles(doc *document, section tomlfile.Item) error {
	profiles, err := doc.table(section, "[profile.NAME]")
	if err != nil {
		return err
	}
	for _, named := range profiles {
		keys, err := doc.table(named, "[profile.NAME]")
		if err != nil {
			return err
		}
		p := newProfile(named.Key)
		for _, e := range keys {
			if keyMeans(e.Key, "folder", Many) && !doc.project {
				err = c.readFolders(p.ID, e)
			} else {
				err = p.setKey(doc, p.ID, e, "")
				c.keys[p.ID] = append(c.keys[p.ID], e)
			}
			if err != nil {
				return doc.errorAt(e, err)
			}
		}
		c.profiles[named.Key] = p
	}
	return nil
}

// setKey applies a key of the profile called name. If dir is set, relative paths start there.
func (p *Profile) setKey(doc *document, name string, e tomlfile.Item, dir string) error {
	origin := allowlists.Origin{List: "profile " + name, File: doc.name, Line: e.Line}
	option, err := findOption(p.options(origin), e.Key)
	if err != nil {
		return err
	}
	items, err := flagValues(e, option.Arity)
	if err != nil {
		return err
	}
	if option.Name == "list" && p.Lists == nil {
		p.Lists = []string{} // an empty array means no list, not the default one
	}
	for _, value := range items {
		if doc.project {
			err = checkForProject(option, value)
		}
		if option.Path && dir != "" && !isFullPath(value) {
			value = filepath.Join(dir, value)
		}
		if err = cmp.Or(err, option.apply(value)); err != nil {
			return fmt.Errorf("%s: %w", e.Key, err)
		}
	}
	return nil
}

func findOption(options []Option, key string) (Option, error) {
	var names []string
	for _, o := range options {
		if keyMeans(key, o.Name, o.Arity) {
			return o, nil
		}
		names = append(names, o.Name)
	}
	return Option{}, hint.With(fmt.Errorf("unknown key %q", key),
		"a profile's keys are folders, and the flags of `sbx run`: "+strings.Join(names, ", "))
}

// isLink tells a broken link, behind which settings may be missing, from no file.
func isLink(file string) bool {
	_, err := os.Readlink(file)
	return err == nil
}

func readText(file string) (string, error) {
	raw, err := textfile.Read(file, maxFileSize)
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	return text, nil
}
