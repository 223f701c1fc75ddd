package git

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A User is where git's settings outside any repository are.
type User struct {
	Home   string
	Getenv func(string) string
}

func (u User) folder() string {
	return filepath.Join(cmp.Or(u.Getenv("XDG_CONFIG_HOME"), filepath.Join(u.Home, ".config")), "git")
}

// settings reads the system's and the user's files, lowest precedence first.
func (u User) settings(r *configReader) ([]setting, error) {
	files := []string{cmp.Or(u.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")}
	if global := u.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		files = append(files, global)
	} else {
		files = append(files, filepath.Join(u.folder(), "config"), filepath.Join(u.Home, ".gitconfig"))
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
	Name, Email string
	IgnoreFile  string // on the host; it may not exist
	Logins      []Login
	others      []setting
}

// A Login has git answer a host's demand for a password with a variable.
type Login struct {
	Host     string
	Variable string // a name that a shell accepts
}

// Identity returns the identity that the user has in the repository at gitDir.
func (u User) Identity(gitDir string) (Identity, error) {
	settings, err := u.settings(u.readerFor(gitDir))
	id := Identity{
		Name:       last(settings, "user.name"),
		Email:      cmp.Or(last(settings, "user.email"), u.Getenv("EMAIL")),
		IgnoreFile: absolute(cmp.Or(last(settings, "core.excludesfile"), "ignore"), u.folder(), u.Home),
	}
	for _, s := range settings {
		if passes(s.key) {
			id.others = append(id.others, s)
		}
	}
	return id, err
}

// CloneIdentity is Identity for a clone, which lacks the name and address in the
// repository's own config.
func (u User) CloneIdentity(gitDir string) (Identity, error) {
	id, err := u.Identity(gitDir)
	if err != nil {
		return id, err
	}
	own, err := u.readerFor(gitDir).read(filepath.Join(gitDir, "config"), 0)
	id.Name, id.Email = cmp.Or(last(own, "user.name"), id.Name), cmp.Or(last(own, "user.email"), id.Email)
	return id, err
}

func (u User) readerFor(gitDir string) *configReader {
	return &configReader{home: u.Home, applies: func(condition, dir string) bool {
		return matchesGitDir(condition, dir, u.Home, gitDir)
	}}
}

// Config returns a file for GIT_CONFIG_SYSTEM that adds id to the real one. At
// that level both the repository and `git config --global` can override it.
func (id Identity) Config(ignoreFile string) []byte {
	settings := slices.DeleteFunc([]setting{
		{"include.path", "/etc/gitconfig"}, {"user.name", id.Name}, {"user.email", id.Email}, {"core.excludesfile", ignoreFile},
	}, func(s setting) bool { return s.value == "" })
	settings = append(settings, id.others...)
	for _, login := range id.Logins {
		// Forges that take a token as the password accept this user name.
		helper := fmt.Sprintf(`!f() { test "$1" != get || printf 'username=x-access-token\npassword=%%s\n' "$%s"; }; f`, login.Variable)
		settings = append(settings, setting{"credential.https://" + login.Host + ".helper", helper})
	}
	return formatConfig(settings)
}

// matchesGitDir evaluates an includeIf condition of the kind "gitdir:PATTERN",
// from a file in dir. Other kinds do not match.
func matchesGitDir(condition, dir, home, gitDir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	flags, ok := map[string]string{"gitdir": "", "gitdir/i": "(?i)"}[kind]
	if !ok {
		return false
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	if rest, relative := strings.CutPrefix(pattern, "./"); relative {
		pattern = dir + "/" + rest
	}
	pattern = absolute(pattern, "**", home)
	pattern = strings.NewReplacer(`\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`).Replace(regexp.QuoteMeta(pattern))
	matched, _ := regexp.MatchString(flags+"^"+pattern+"$", gitDir)
	return matched
}
