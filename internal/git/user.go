package git

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const systemFile = "/etc/gitconfig"

// A User locates the system's and the user's git settings.
type User struct {
	Home   string
	Getenv func(string) string
}

func (u User) configDir() string {
	return filepath.Join(cmp.Or(u.Getenv("XDG_CONFIG_HOME"), filepath.Join(u.Home, ".config")), "git")
}

func (u User) systemFile() string {
	if isTrue(u.Getenv("GIT_CONFIG_NOSYSTEM")) {
		return os.DevNull
	}
	return cmp.Or(u.Getenv("GIT_CONFIG_SYSTEM"), systemFile)
}

// settings reads the system's and the user's files, lowest precedence first.
func (u User) settings(r *configReader) ([]setting, error) {
	files := []string{u.systemFile()}
	if global := u.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		files = append(files, global)
	} else {
		files = append(files, filepath.Join(u.configDir(), "config"), filepath.Join(u.Home, ".gitconfig"))
	}
	var all []setting
	for _, file := range files {
		settings, err := r.read(file, 0)
		if err != nil {
			return nil, err
		}
		all = append(all, settings...)
	}
	return all, nil
}

// An Identity is the part of a user's settings that decides what a commit
// or a checkout holds. It has no credentials.
type Identity struct {
	Name, Email    string
	IgnoreFile     string   // on the host; it may not exist
	AttributesFile string   // likewise
	LFSStorage     string   // where Git LFS keeps objects, if the user chose that
	Files          []string // where all this was looked for
	Logins         []Login
	HooksDir       string // the user's core.hooksPath, unless the repository has its own
	Signing        Signing

	system string    // a file to include
	all    []setting // the user's
	others []setting // the settings that passedKeys lets through
}

// A Login has git answer a host's demand for a password with a variable.
type Login struct {
	Host     string
	Variable string // a name that a shell accepts
}

// Identity returns the identity that the user has in the repository at gitDir.
// modules are the git directories of its submodules.
func (u User) Identity(gitDir string, modules ...string) (Identity, error) {
	id, settings, err := u.identity(gitDir)
	for _, dir := range append([]string{gitDir}, modules...) {
		own, _ := u.readerFor(dir).read(configFile(dir), 0) // git says what is wrong with it
		settings = append(settings, own...)
		if dir == gitDir {
			id.Signing = u.signing(settings)
			if last(own, "core.hookspath") != "" {
				id.HooksDir = ""
			}
		}
	}
	id.others = append(id.others, requireFilters(settings)...)
	return id, err
}

// CloneIdentity is Identity for a clone, which lacks the name and address in the
// repository's own config.
func (u User) CloneIdentity(gitDir string) (Identity, error) {
	id, settings, err := u.identity(gitDir)
	if err != nil {
		return id, err
	}
	own, err := u.readerFor(gitDir).read(filepath.Join(gitDir, "config"), 0)
	id.Name, id.Email = cmp.Or(last(own, "user.name"), id.Name), cmp.Or(last(own, "user.email"), id.Email)
	id.others, id.LFSStorage = append(id.others, requireFilters(settings)...), "" // a clone keeps its own objects
	return id, err
}

// identity also returns all of the user's settings.
func (u User) identity(gitDir string) (Identity, []setting, error) {
	reader := u.readerFor(gitDir)
	settings, err := u.settings(reader)
	id := Identity{
		Name:           last(settings, "user.name"),
		Email:          cmp.Or(last(settings, "user.email"), u.Getenv("EMAIL")),
		IgnoreFile:     absolute(cmp.Or(last(settings, "core.excludesfile"), "ignore"), u.configDir(), u.Home),
		AttributesFile: absolute(cmp.Or(last(settings, "core.attributesfile"), "attributes"), u.configDir(), u.Home),
		LFSStorage:     last(settings, "lfs.storage"),
		Files:          reader.files,
		Signing:        u.signing(settings),
		all:            settings,
	}
	if dir := last(settings, "core.hookspath"); dir != "" {
		id.HooksDir = filepath.Clean(absolute(dir, ".", u.Home))
	}
	if u.systemFile() == systemFile {
		id.system = systemFile
	}
	for _, s := range settings {
		if passes(s.key) {
			id.others = append(id.others, s)
		}
	}
	return id, settings, err
}

// configFile returns the config of gitDir, which may be a linked worktree's.
func configFile(gitDir string) string { return commonDir(gitDir) + "/config" }

func commonDir(gitDir string) string {
	if filepath.Base(filepath.Dir(gitDir)) == "worktrees" {
		return filepath.Dir(filepath.Dir(gitDir))
	}
	return gitDir
}

func (u User) readerFor(gitDir string) *configReader {
	return &configReader{home: u.Home, applies: func(condition, dir string) bool {
		return conditionHolds(condition, dir, u.Home, gitDir)
	}}
}

// Config returns a file for GIT_CONFIG_SYSTEM that adds id to the real one. At
// that level both the repository and `git config --global` can override it. The
// arguments are where the sandbox has the user's files, or are empty.
func (id Identity) Config(ignoreFile, attributesFile string) []byte {
	settings := slices.DeleteFunc([]setting{
		{"include.path", id.system}, {"user.name", id.Name}, {"user.email", id.Email},
		{"core.excludesfile", ignoreFile}, {"core.attributesfile", attributesFile}, {"lfs.storage", id.LFSStorage},
	}, func(s setting) bool { return s.value == "" })
	settings = append(settings, id.others...)
	for _, login := range id.Logins {
		// Forges that take a token as the password accept this user name.
		helper := fmt.Sprintf(`!f() { test "$1" != get || printf 'username=x-access-token\npassword=%%s\n' "$%s"; }; f`, login.Variable)
		settings = append(settings, setting{"credential.https://" + login.Host + ".helper", helper})
	}
	return formatConfig(settings)
}

// conditionHolds evaluates an includeIf condition from a file in dir.
func conditionHolds(condition, dir, home, gitDir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if kind != "hasconfig" && strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	switch kind {
	case "gitdir", "gitdir/i":
		if rest, relative := strings.CutPrefix(pattern, "./"); relative {
			pattern = dir + "/" + rest
		}
		// gitDir has no symlinks, and the home may.
		pattern = absolute(pattern, "**", cmp.Or(resolve(home, ""), home))
		return slices.ContainsFunc([]string{pattern, resolvePattern(pattern)}, func(pattern string) bool {
			return matches(pattern, gitDir) || kind == "gitdir/i" && matches(strings.ToLower(pattern), strings.ToLower(gitDir))
		})
	case "onbranch":
		head, _ := readFile(gitDir + "/HEAD")
		branch, ok := strings.CutPrefix(strings.TrimSpace(head), "ref: refs/heads/")
		return ok && matches(pattern, branch)
	case "hasconfig":
		pattern, ok := strings.CutPrefix(pattern, "remote.*.url:")
		text, _ := readFile(configFile(gitDir))
		return ok && slices.ContainsFunc(RemoteURLs(text), func(url string) bool { return matches(pattern, url) })
	}
	return false
}

// resolvePattern follows the symlinks before the first wildcard, since git also
// tries the path by which the user came to the repository.
func resolvePattern(pattern string) string {
	literal := pattern[:strings.IndexAny(pattern+"*", "*?")]
	dir := literal[:max(0, strings.LastIndexByte(literal, '/'))]
	if !filepath.IsAbs(dir) {
		return pattern
	}
	return cmp.Or(resolve(dir, ""), dir) + pattern[len(dir):]
}

// matches reports whether text matches a pattern with git's wildcards.
func matches(pattern, text string) bool {
	pattern = strings.NewReplacer(`\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`).Replace(regexp.QuoteMeta(pattern))
	matched, _ := regexp.MatchString("^"+pattern+"$", text)
	return matched
}
