// Package repo runs git on the host. It makes checkouts for sandboxes, and turns
// the objects that come back into branches. It prints nothing, and never runs
// git in a checkout that a sandbox has used.
//
// The usual order is [Open], [Repo.Start], [Repo.Checkout] and [Repo.Receive].
// Every git process starts in git.go.
package repo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/taint"
)

// A Commit is a commit's full name, in lower-case hexadecimal.
type Commit string

// A Repo is the user's repository, or the clone that sbx keeps of a URL. It is
// safe for concurrent use.
type Repo struct {
	Dir    string // the top of the work tree; GitDir if there is none
	GitDir string // the directory with the objects and branches
	URL    string // without credentials; "" for a path

	program     string
	tainted     taint.History
	env         []string
	headDir     string // holds HEAD; not GitDir in a linked worktree
	bare        bool
	sha256      bool
	filters     map[string]filter // those in the config
	filterCache sync.Map          // the Filters of each Commit
	lfsStorage  string            // lfs.storage
	lfsURL      string            // lfs.url
	lfsPushURL  string            // lfs.pushurl
	hooks       string            // core.hooksPath, from the top of the work tree
	address     address           // of URL
	remoteHead  string            // URL's default branch

	mu       sync.Mutex
	reserved map[string]string // each name that FreeNames returned, to the name that was asked for

	tagsMu sync.Mutex
	tags   *string // nil until they are read
}

// Open finds the repository at a path. For a URL it makes the kept clone, or
// brings it up to date.
func Open(ctx context.Context, paths config.Paths, where string, environ []string) (*Repo, error) {
	history := taint.Open(paths)
	program, err := history.LookPath("git", os.Getenv("PATH"))
	if err != nil {
		return nil, hint.With(err, "install git 2.31 or later")
	}
	r := &Repo{program: program, tainted: history, env: hostEnv(environ), filters: map[string]filter{}, reserved: map[string]string{}}
	if _, err := os.Stat(where); err != nil && isURL(where) {
		if where, err = r.updateClone(ctx, paths, where, environ); err != nil {
			return nil, err
		}
	}
	if err := r.find(ctx, paths, where); err != nil {
		return nil, err
	}
	if err := r.readConfig(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Repo) find(ctx context.Context, paths config.Paths, where string) error {
	const advice = "name a git repository by its folder or its URL"
	if info, err := os.Stat(where); err != nil {
		return hint.With(fmt.Errorf("no repository at %q: %w", where, errors.Unwrap(err)), advice)
	} else if !info.IsDir() {
		return hint.With(fmt.Errorf("%q is not a folder", where), advice)
	}
	dir, err := realPath(where)
	if err != nil {
		return err
	}
	for _, kind := range []string{"fork", "flow"} {
		if kept, err := realPath(filepath.Join(paths.State, kind+"s")); err == nil && strings.HasPrefix(dir, kept+"/") {
			return hint.With(fmt.Errorf("%q was written by a sandbox, so git must not run there", where), "name the repository that holds the "+kind+"'s branch")
		}
	}
	var settings []setting
	if filepath.Dir(dir) == config.RealPath(filepath.Join(paths.State, "clones")) {
		settings = []setting{{"safe.bareRepository", "all"}} // sbx made this one
	}
	out, err := r.run(ctx, command{dir: dir, settings: settings, args: []string{
		"rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir", "--show-object-format", "--is-inside-work-tree",
	}})
	if err != nil {
		return hint.With(fmt.Errorf("%q: %w", where, err), advice)
	}
	lines := strings.Split(out, "\n")
	if strings.HasPrefix(out, "--path-format") { // it would ignore the settings that turn hooks off, too
		return hint.With(errors.New("this git is too old"), "install git 2.31 or later")
	} else if len(lines) != 4 {
		return hint.With(fmt.Errorf("the path of %q has a line break", where), "rename the folder")
	}
	r.headDir, r.GitDir, r.sha256, r.bare = lines[0], lines[1], lines[2] == "sha256", lines[3] != "true"
	if r.Dir = r.GitDir; !r.bare {
		r.Dir, err = r.run(ctx, command{dir: dir, args: []string{"rev-parse", "--show-toplevel"}})
	}
	return err
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// readConfig reads the filters and hooks. It refuses a partial clone before git
// can try to fetch the missing objects.
func (r *Repo) readConfig(ctx context.Context) error {
	out, err := r.git(ctx, "config", "--list", "--show-scope", "-z")
	if err != nil {
		return err
	}
	for fields := strings.Split(out, "\x00"); len(fields) >= 2; fields = fields[2:] {
		key, value, _ := strings.Cut(fields[1], "\n")
		switch section, rest, _ := strings.Cut(key, "."); {
		case fields[0] == "command": // set by run
		case key == "core.hookspath":
			// Husky names .husky/_, whose scripts run those of .husky.
			r.hooks = strings.TrimSuffix(strings.TrimPrefix(filepath.Clean(value), r.Dir+"/"), "/_")
		case section == "filter" && strings.Contains(rest, "."):
			dot := strings.LastIndexByte(rest, '.')
			if r.filters[rest[:dot]] == nil {
				r.filters[rest[:dot]] = filter{}
			}
			r.filters[rest[:dot]][rest[dot+1:]] = filterSetting{value, fields[0] == "local" || fields[0] == "worktree"}
		case key == "lfs.storage":
			r.lfsStorage = value
		case key == "lfs.url":
			r.lfsURL = value
		case key == "lfs.pushurl":
			r.lfsPushURL = value
		case key == "extensions.partialclone", section == "remote" && strings.HasSuffix(rest, ".promisor") && value != "false":
			return hint.With(fmt.Errorf("%q is a partial clone, and a sandbox could not fetch the objects that it lacks", r.Dir),
				"give the repository's URL, or clone it without --filter")
		}
	}
	return nil
}

// Uncommitted lists the changed and untracked paths, which no checkout gets.
func (r *Repo) Uncommitted(ctx context.Context) ([]string, error) {
	if r.bare {
		return nil, nil
	}
	// To look inside a submodule, git would run there, with that one's filters.
	c := command{args: []string{"status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty"}}
	for name := range r.filters {
		key := "filter." + name
		c.settings = append(c.settings, setting{key + ".clean", ""}, setting{key + ".process", ""}, setting{key + ".required", "false"})
	}
	out, err := r.run(ctx, c)
	var paths []string
	for entry := range strings.SplitSeq(out, "\x00") {
		if len(entry) > len("XY ") {
			paths = append(paths, entry[len("XY "):])
		}
	}
	return paths, err
}

// checkCommits keeps options and revision syntax out of git's arguments.
func (r *Repo) checkCommits(commits ...Commit) error {
	digits := 40
	if r.sha256 {
		digits = 64
	}
	for _, c := range commits {
		if len(c) != digits || strings.Trim(string(c), "0123456789abcdef") != "" || strings.Trim(string(c), "0") == "" {
			return fmt.Errorf("%.80q is not the name of a commit", c)
		}
	}
	return nil
}
