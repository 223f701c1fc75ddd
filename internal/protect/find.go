package protect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// A Scope is what one sandbox can write. Its paths are free of symlinks.
type Scope struct {
	Project  string
	Replaced bool // a workspace takes the project's place, so the real one cannot change

	// Holds says that changes to the project's protected paths are held for review
	// after the run, so that the command and git may make them.
	Holds bool

	Writable  []string // the project first; if there are none, nothing needs protecting
	Exempt    []string // named by --write, and so not protected
	Renamable []string // hidden paths that the command could rename, which would uncover them

	Git      git.User
	StateDir string // sbx's directory for the project
}

// Found holds the protected paths of a Scope.
type Found struct {
	Watched  []Path   // on the host
	Staged   []Path   // in a replaced project: kept out of plans, and not watched
	Existing []string // to be mounted read-only, with the symlinks that lead to them

	// With Holds, these lie in the project's work tree.
	Reviewable []string // all whose changes are to be held
	Copied     []string // directories, of which the command is to have a private copy
	GitFiles   []string // what git itself obeys or runs, or would: they are read-only or set aside, unless lifted

	repositories []git.Repository
}

// Find returns the scope's protected paths. It writes nothing. With an error
// comes all that could be found.
func (s Scope) Find() (Found, error) { return s.find(s.knownRepositories()) }

// find also looks at the known repositories, since a sandbox can remove what
// leads to them.
func (s Scope) find(known []git.Repository) (Found, error) {
	f := finder{Scope: s, seen: map[string]bool{}}
	for _, dir := range s.Writable {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() || fstree.WithinAny(dir, s.Exempt) {
			continue
		}
		layout, err := s.Git.Inspect(dir, known)
		if known = nil; err != nil && f.err == nil {
			f.err = hint.With(fmt.Errorf("cannot tell which of git's files to protect: %w", err), "mend or remove that file or folder")
		}
		f.addRepository(dir, layout)
	}
	for _, path := range s.Renamable {
		f.add(path, Report)
	}
	return f.found, f.err
}

type finder struct {
	Scope
	found   Found
	seen    map[string]bool
	gitDirs []string
	err     error // the first; the search goes on
}

func (f *finder) addRepository(dir string, layout git.Layout) {
	for _, r := range layout.Repositories {
		f.gitDirs = append(f.gitDirs, r.GitDir)
	}
	for _, path := range layout.ControlPaths {
		f.addWithLinks(path, forGit)
	}
	for _, path := range layout.HookScripts {
		f.addWithLinks(path, forTool)
	}
	// git never writes this file in a main git directory, but would follow it.
	for _, r := range layout.Repositories {
		if f.add(r.GitDir+"/commondir", Evict) {
			f.found.repositories = append(f.found.repositories, r)
		}
	}
	if !f.seen[dir+"/.git"] { // it is no pointer, but a directory or yet to come
		f.add(dir+"/.git/commondir", Evict)
	}
	// `git init` is allowed, and a pointer to some other git directory is not.
	f.add(dir+"/.git", EvictFile)
	for _, tree := range append(layout.WorkTrees, dir) {
		if fstree.WithinAny(tree, f.Writable) {
			f.addToolSettings(tree)
		}
	}
}

// A use says what takes commands from a path.
type use int

const (
	forGit      use = iota // git, unasked
	forTool                // another tool
	forOpenTool            // one that the user is likely to have open during the run
)

// addToolSettings adds the files from which agents, shells and editors take commands.
func (f *finder) addToolSettings(tree string) {
	use := forTool
	if tree == f.Project {
		use = forOpenTool
	}
	for _, name := range agent.ProjectSettings() {
		f.addWithLinks(tree+"/"+name, use)
		// A protected directory does not protect the targets of its links.
		entries, _ := os.ReadDir(tree + "/" + name)
		for _, entry := range entries {
			if entry.Type() == fs.ModeSymlink {
				f.addWithLinks(filepath.Join(tree, name, entry.Name()), use)
			}
		}
	}
}

// addWithLinks protects path and the symlinks that lead to it.
func (f *finder) addWithLinks(path string, use use) {
	r, err := fstree.Resolve(path)
	for _, link := range r.Links {
		if use != forGit && f.holds(link.Path) {
			f.found.Reviewable = append(f.found.Reviewable, link.Path)
		} else {
			f.addExisting(link.Path)
		}
	}
	held := err == nil && f.holds(r.Path)
	if held {
		f.found.Reviewable = append(f.found.Reviewable, r.Path)
	}
	switch {
	case errors.Is(err, fs.ErrPermission) && fstree.WithinAny(r.Path, f.Writable):
		f.err = cmp.Or(f.err, hint.With(err, "sbx cannot protect what it cannot reach: give yourself access with chmod u+rwx"))
	case err != nil:
	case held && r.IsDir() && use != forTool:
		if f.add(r.Path, Report) { // for what the host does to the real one
			f.found.Copied = append(f.found.Copied, r.Path)
		}
	case held && use != forGit:
	case r.Info == nil && use == forGit:
		if f.add(r.Path, Evict) && held && filepath.Base(r.Path) != "HEAD" {
			f.found.GitFiles = append(f.found.GitFiles, r.Path)
		}
	case r.Info == nil:
		f.add(r.Path, Report)
	case f.addExisting(r.Path) && held:
		f.found.GitFiles = append(f.found.GitFiles, r.Path)
	}
}

func (f *finder) addExisting(path string) bool {
	added := f.add(path, Report)
	if added {
		f.found.Existing = append(f.found.Existing, path)
	}
	return added
}

// holds reports whether a change to path is held. Git's own directories stay read-only.
func (f *finder) holds(path string) bool {
	return f.Holds && path != f.Project && fstree.Within(path, f.Project) && !fstree.WithinAny(path, f.Exempt) &&
		!strings.Contains(path[len(f.Project):]+"/", "/.git/") && !fstree.WithinAny(path, f.gitDirs)
}

// add reports false for a path that is out of the command's reach, is meant to
// be written, or has been added before.
func (f *finder) add(path string, policy Policy) bool {
	root := fstree.Outermost(path, f.Writable)
	if root == "" || f.seen[path] || fstree.WithinAny(path, f.Exempt) || slices.Contains(f.Writable, path) {
		return false
	}
	f.seen[path] = true
	p := Path{Root: root, Name: strings.TrimPrefix(path, root+"/"), Policy: policy}
	if f.isReplaced(path) {
		f.found.Staged = append(f.found.Staged, p)
	} else {
		f.found.Watched = append(f.found.Watched, p)
	}
	return true
}

func (s Scope) isReplaced(path string) bool { return s.Replaced && fstree.Within(path, s.Project) }

func (s Scope) repositoriesFile() string { return filepath.Join(s.StateDir, "repositories.json") }

// knownRepositories returns those that the project's last run found.
func (s Scope) knownRepositories() []git.Repository {
	// Without the file, find misses only what a sandbox has concealed.
	known, _ := statefile.ReadJSON[[]git.Repository](s.repositoriesFile(), 0)
	return known
}
