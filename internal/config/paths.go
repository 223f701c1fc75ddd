package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"sbx/internal/hint"
)

// Paths are the absolute directories in which sbx keeps its files. They need not exist.
type Paths struct {
	Home   string // the user's real home
	Config string // settings and allowlists
	State  string // the log and the private homes
}

// Locate finds the paths from the environment. It uses only variables that
// cron and a login shell agree on.
func Locate() (Paths, error) {
	home := os.Getenv("HOME")
	if home == "" {
		if u, err := user.Current(); err == nil {
			home = u.HomeDir
		}
	}
	if !filepath.IsAbs(home) {
		return Paths{}, hint.With(errors.New("cannot tell where your home folder is"), "set HOME to its full path")
	}
	p := Paths{Home: filepath.Clean(home)}
	if root := os.Getenv("SBX_HOME"); root != "" {
		root, err := filepath.Abs(p.Expand(root))
		p.Config, p.State = filepath.Join(root, "config"), filepath.Join(root, "state")
		return p, err
	}
	p.Config = p.xdg("XDG_CONFIG_HOME", ".config")
	p.State = p.xdg("XDG_STATE_HOME", ".local/state")
	return p, nil
}

// xdg ignores a relative value, as the XDG Base Directory Specification asks.
func (p Paths) xdg(variable, fallback string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "sbx")
	}
	return filepath.Join(p.Home, fallback, "sbx")
}

// File is the settings file.
func (p Paths) File() string { return filepath.Join(p.Config, "config.toml") }

// Lists is the directory of allowlists.
func (p Paths) Lists() string { return filepath.Join(p.Config, "allowlists") }

// Log is the SQLite file.
func (p Paths) Log() string { return filepath.Join(p.State, "sbx.db") }

// ProjectKey returns the name of a project's own directories in the state.
func ProjectKey(project string) string {
	sum := sha256.Sum256([]byte(project))
	return fmt.Sprintf("%.40s-%x", url.PathEscape(filepath.Base(project)), sum[:12])
}

// Projects is the directory that has the private homes, below each ProjectKey.
func (p Paths) Projects() string { return filepath.Join(p.State, "projects") }

// Expand replaces a leading ~ or $HOME, which no shell has done for a path in
// a file or after "--flag=".
func (p Paths) Expand(path string) string {
	switch first, rest, _ := strings.Cut(path, "/"); first {
	case "~", "$HOME", "${HOME}":
		return filepath.Join(p.Home, rest)
	}
	return path
}

// fullPath returns the file that a settings file in dir means by path.
func fullPath(path, dir, home string) string {
	if path = (Paths{Home: home}).Expand(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func isFullPath(path string) bool { return filepath.IsAbs(Paths{Home: "/"}.Expand(path)) }
