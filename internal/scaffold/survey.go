// Package scaffold makes what `sbx init` sets up. [Survey] finds the presets that
// a project needs, [Init] puts them in a list, and [Cron] builds a crontab line
// that runs an agent in the project.
package scaffold

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/git"
	"sbx/internal/hint"
	"sbx/internal/text/lazy"
	"sbx/internal/text/textfile"
)

// A sandbox may have filled the project, so the search is bounded.
const (
	maxDepth         = 2
	maxDirs          = 2000
	maxDirEntries    = 5000
	maxGitConfigSize = 1 << 20
)

// A Need is a preset that a project needs. A sandbox may have written the project,
// so its files can only choose among the presets named here, and never add a host.
type Need struct {
	Preset   string   // without "@"
	Evidence string   // a path in the project, as found there
	Push     []string // for a remote on GitHub, the arguments of `sbx allow add` that allow a push to it alone
	SSH      string   // for a remote over SSH, the rule that the preset lacks
}

// Survey looks at the names of a project's files, and at its git remotes. It
// runs nothing, and follows no link out of dir or its main worktree.
func Survey(dir string) ([]Need, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, hint.With(err, "name the project's folder with --dir")
	}
	defer root.Close()
	repo, err := os.OpenRoot(cmp.Or(git.MainWorkTree(dir), dir))
	if err != nil {
		return nil, err
	}
	defer repo.Close()
	var needs []Need
	for _, n := range append(manifests(root), forges(repo)...) {
		if !slices.ContainsFunc(needs, func(had Need) bool { return had.Preset == n.Preset }) {
			needs = append(needs, n)
		}
	}
	return needs, nil
}

// manifests goes level by level, so that the shallowest evidence comes first.
func manifests(root *os.Root) (needs []Need) {
	dirs := []string{"."}
	for i := 0; i < len(dirs); i++ {
		for _, e := range entries(root, dirs[i]) {
			name := path.Join(dirs[i], e.Name())
			if e.IsDir() {
				if strings.Count(name, "/") < maxDepth && len(dirs) < maxDirs && !isVendored(e.Name()) {
					dirs = append(dirs, name)
				}
			} else if preset := presetFor(e.Name()); preset != "" {
				if info, err := root.Stat(name); err == nil && info.Mode().IsRegular() {
					needs = append(needs, Need{Preset: preset, Evidence: name})
				}
			}
		}
	}
	return needs
}

// entries returns what it can read of a directory, sorted.
func entries(root *os.Root, dir string) []os.DirEntry {
	f, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	found, _ := f.ReadDir(maxDirEntries)
	slices.SortFunc(found, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return found
}

// isVendored reports whether a directory holds other people's manifests, or copies.
func isVendored(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{
		"node_modules", "vendor", "third_party", "venv", "site-packages", "target", "dist", "testdata", "fixtures",
	}, name)
}

func presetFor(file string) string {
	switch file {
	case "package.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock":
		return "npm"
	case "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "uv.lock", "poetry.lock":
		return "pypi"
	case "go.mod", "go.work":
		return "go"
	case "Cargo.toml":
		return "cargo"
	case "pom.xml", "build.sbt":
		return "maven"
	case "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts":
		return "gradle"
	case "playwright.config.ts", "playwright.config.js":
		return "playwright"
	case "Gemfile":
		return "rubygems"
	case "environment.yml", "environment.yaml", "pixi.toml":
		return "conda"
	}
	switch extension := path.Ext(file); {
	case strings.HasPrefix(file, "requirements") && (extension == ".txt" || extension == ".in"):
		return "pypi"
	case extension == ".gemspec":
		return "rubygems"
	}
	return ""
}

func forges(root *os.Root) (needs []Need) {
	const config = ".git/config"
	f, err := root.OpenFile(config, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	text, _ := textfile.ReadOpen(f, maxGitConfigSize) // one that cannot be read names no forge
	for _, url := range git.RemoteURLs(string(text)) {
		host, ssh := remoteHost(url)
		if host != "github.com" && host != "gitlab.com" {
			continue
		}
		need := Need{Preset: strings.TrimSuffix(host, ".com"), Evidence: config}
		if ssh {
			need.SSH = host + ":22"
		}
		if host == "github.com" { // with @github, an agent can push to anybody's repository
			need.Preset = "github-readonly"
			if repo := repoPath().FindStringSubmatch(url); repo != nil && !ssh {
				need.Push = []string{host, "--methods", "POST", "--paths", fmt.Sprintf("/%s.git/*,/%[1]s/git-receive-pack", repo[1])}
			}
		}
		needs = append(needs, need)
	}
	return needs
}

var repoPath = lazy.Regexp(`//[^/]+/([\w-]+/[\w.-]+?)(?:\.git)?/?$`)

// remoteHost reads SCHEME://[USER@]HOST[:PORT]/PATH and [USER@]HOST:PATH.
func remoteHost(url string) (host string, ssh bool) {
	scheme, rest, isURL := strings.Cut(url, "://")
	if !isURL {
		scheme, rest = "ssh", url
	}
	authority, _, _ := strings.Cut(rest, "/")
	host, _, hasColon := strings.Cut(authority[strings.LastIndexByte(authority, '@')+1:], ":")
	if !isURL && !hasColon {
		return "", false // a local path
	}
	return strings.ToLower(host), strings.Contains(scheme, "ssh")
}
