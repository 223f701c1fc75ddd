package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/BurntSushi/toml"

	"sbx/allowlists"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/statefile"
	"sbx/internal/text/lazy"
)

// Bind gives the project in dir a profile and a list of its own, unless it has them.
// makeList is called first, so that no run finds a profile whose list is missing.
func Bind(paths Paths, dir string, makeList func(name string) error) (b Binding, isNew bool, err error) {
	if err := os.MkdirAll(paths.Config, 0o700); err != nil {
		return b, false, err
	}
	lock, err := statefile.LockWithin(10*time.Second, paths.Config, statefile.Exclusive)
	if err != nil {
		return b, false, fmt.Errorf("cannot lock %s: %w", paths.Config, err)
	}
	defer lock.Unlock()
	c, err := Load(paths.File())
	if err != nil {
		return b, false, err
	}
	dir = RealPath(dir)
	if b = c.BindingAt(paths, dir); b.Profile != "" && fstree.Within(b.root, paths.WorkTreeAt(dir)) {
		if b.List == "" {
			return b, false, hint.With(fmt.Errorf("the profile %q of %s has no list of its own", b.Profile, b.Folder), "add one to its lists, or name one with --list")
		}
		return b, false, makeList(b.List)
	}

	folder, _, _ := inMainWorkTree(dir)
	name := c.freeName(paths, filepath.Base(folder))
	text, err := c.withBinding(paths, name, folder)
	if err == nil {
		err = makeList(name)
	}
	if err == nil {
		err = statefile.Write(paths.File(), []byte(text), 0o600)
	}
	return Binding{Profile: name, Folder: folder, List: name}, true, err
}

var notInName = lazy.Regexp(`[^a-z0-9_]+`)

// freeName returns one that no profile, list or preset has.
func (c *Config) freeName(paths Paths, wanted string) string {
	wanted = strings.Trim(notInName().ReplaceAllString(strings.ToLower(wanted), "-"), "-")
	wanted = cmp.Or(wanted[:min(len(wanted), 40)], "project")
	for name, n := wanted, 2; ; name, n = fmt.Sprint(wanted, "-", n), n+1 {
		_, isProfile := c.profiles[name]
		if _, err := os.Lstat(filepath.Join(paths.Lists(), name+".toml")); err != nil && !isProfile && !slices.Contains(allowlists.Presets(), name) {
			return name
		}
	}
}

// withBinding returns the text of the settings with one more profile.
func (c *Config) withBinding(paths Paths, name, folder string) (string, error) {
	text, err := readText(c.file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	} else if !utf8.ValidString(folder) {
		return "", hint.With(fmt.Errorf("the path %q is not UTF-8, so config.toml cannot name it", folder), "rename the folder, or name a list with --list")
	}
	if below, ok := strings.CutPrefix(folder, RealPath(paths.Home)+"/"); ok {
		folder = "~/" + below
	}
	keys, err := toml.Marshal(map[string][]string{"folders": {folder}, "lists": {name}})
	added := fmt.Sprintf("\n# Any flag of `sbx run` can be a key here, as in hide = [\"**/.env\"] or host-ports = [5432].\n[profile.%s]\n%s", name, keys)
	if text == "" {
		added = added[1:]
	} else if strings.Contains(text, "\r\n") {
		added = strings.ReplaceAll(added, "\n", "\r\n")
	}
	if text += added; err != nil || newConfig(c.file).read(text) != nil {
		return "", hint.With(fmt.Errorf("cannot add a profile in the layout of %s", c.file), "write its profiles as tables, each below a line [profile.NAME]")
	}
	return text, nil
}
