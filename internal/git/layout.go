package git

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxDirs bounds the search through a repository that a sandbox may have
// filled with directories.
const maxDirs = 10_000

// A Layout lists the paths through which a repository makes git run programs.
// The paths need not exist, and may lead through symlinks.
type Layout struct {
	GitDir    string // where the work tree's git directory is, or would be
	Shared    string // a git directory outside the work tree that is proven to belong to it
	Foreign   string // one that the work tree names, without such proof
	Enclosing string // if it has none, the work tree that it is a part of

	Repositories []Repository // its own and its submodules'
	WorkTrees    []string     // theirs, linked ones included
	ControlPaths []string     // what decides which programs git runs: config files, hooks, and pointers to them
	HookScripts  []string     // the files that hook.NAME.command may run
}

// A Repository is a git directory and its main work tree, if that is known.
// Package protect stores it, so its tags must not change.
type Repository struct {
	GitDir string `json:"GitDir"`
	Dir    string `json:"Dir"`
}

// Inspect returns the layout of the repository whose work tree is dir, with its
// submodules and linked worktrees. dir must be free of symlinks. known lists
// the repositories found earlier, since a sandbox can remove what points to them.
// With an error, it also returns what it has found so far.
func (u User) Inspect(dir string, known []Repository) (Layout, error) {
	var in inspection
	// Any condition may come to hold, so every include counts.
	in.reader = configReader{home: u.Home, applies: func(string, string) bool { return true }}
	var err error
	if in.global, err = u.settings(&in.reader); err == nil {
		err = in.top(dir)
	}
	for _, r := range known {
		if err == nil && resolve(r.GitDir, "") == r.GitDir {
			err = in.repository(r.GitDir, r.Dir)
		}
	}
	// Without a valid .git, git takes a directory that has a HEAD for a repository.
	in.ControlPaths = append(append(in.ControlPaths, dir+"/HEAD"), in.reader.files...)
	return in.Layout, err
}

func (in *inspection) top(dir string) error {
	in.GitDir = dir + "/.git"
	switch info, err := os.Lstat(in.GitDir); {
	case err == nil && info.IsDir():
		return in.repository(in.GitDir, dir)
	case err == nil:
		return in.pointer(dir)
	case !isAbsent(err):
		return err
	}
	// A repository further up may take its hooks from here.
	for parent := filepath.Dir(dir); parent != "/"; parent = filepath.Dir(parent) {
		if _, err := os.Lstat(parent + "/.git"); err == nil {
			err = in.top(parent)
			in.Enclosing, in.Shared, in.Foreign = parent, "", ""
			return err
		}
	}
	return nil
}

type inspection struct {
	Layout
	reader  configReader
	global  []setting
	visited int
}

// pointer follows a .git that is a file or a symlink. Anyone who could write
// the work tree could have set its target, so the target must point back.
func (in *inspection) pointer(dir string) error {
	in.ControlPaths = append(in.ControlPaths, dir+"/.git")
	gitDir := follow(dir + "/.git")
	if gitDir == "" {
		return nil
	}
	common := gitDir
	// The commondir file is not trusted, and the directory's path tells the same.
	linked := filepath.Base(filepath.Dir(gitDir)) == "worktrees"
	if linked {
		common = filepath.Dir(filepath.Dir(gitDir))
	}
	// A directory with another name, or around the work tree, holds more than git's files.
	named := strings.Contains(common+"/", ".git/") || strings.Contains(common+"/", "/.bare/")
	switch {
	case strings.HasPrefix(common+"/", dir+"/"):
	case named && !strings.HasPrefix(dir, common+"/") && isRepository(common) && pointsBack(gitDir, linked, dir):
		in.Shared = common
	default:
		in.Foreign = gitDir // still guarded below, in case the user makes it writable
	}
	in.GitDir = gitDir
	if !isRepository(common) {
		return nil
	}
	return in.repository(common, dir)
}

func pointsBack(gitDir string, linked bool, dir string) bool {
	if linked {
		return linkedWorkTree(gitDir) == dir
	}
	text, _ := readFile(gitDir + "/config")
	back := last(parseConfig(text), "core.worktree")
	return back != "" && resolve(back, gitDir) == dir
}

// linkedWorkTree returns the work tree that a directory in "worktrees" names, or "".
func linkedWorkTree(gitDir string) string {
	text, _ := readFile(gitDir + "/gitdir")
	if dir, name := filepath.Split(strings.TrimRight(text, "\r\n")); name == ".git" {
		return resolve(dir, gitDir)
	}
	return ""
}

// repository adds the git directory gitDir, whose work tree is dir if it has one.
func (in *inspection) repository(gitDir, dir string) error {
	if slices.ContainsFunc(in.Repositories, func(r Repository) bool { return r.GitDir == gitDir }) {
		return nil
	}
	in.Repositories = append(in.Repositories, Repository{gitDir, dir})
	in.ControlPaths = append(in.ControlPaths, gitDir+"/config", gitDir+"/hooks")
	linked, err := subdirs(gitDir + "/worktrees")
	if err != nil {
		return err
	}
	configs, workTrees := []string{gitDir + "/config", gitDir + "/config.worktree"}, []string{dir}
	for _, subdir := range linked {
		configs = append(configs, subdir+"/config.worktree")
		in.ControlPaths = append(in.ControlPaths, subdir+"/commondir", subdir+"/gitdir")
		workTrees = append(workTrees, linkedWorkTree(subdir))
	}
	settings := slices.Clone(in.global)
	for _, file := range configs {
		more, err := in.reader.read(file, 0)
		if err != nil {
			return err
		}
		settings = append(settings, more...)
	}
	if back := last(settings, "core.worktree"); back != "" {
		workTrees = append(workTrees, resolve(back, gitDir))
	}
	workTrees = slices.DeleteFunc(workTrees, func(dir string) bool { return dir == "" })
	err = in.hooks(gitDir, workTrees, settings)
	for _, parent := range append(linked, gitDir) {
		err = cmp.Or(err, in.modules(parent+"/modules"))
	}
	for _, dir := range workTrees {
		err = cmp.Or(err, in.workTree(dir))
	}
	return err
}

func (in *inspection) hooks(gitDir string, workTrees []string, settings []setting) error {
	dirs := []string{gitDir + "/hooks"}
	for _, s := range settings {
		for _, dir := range append([]string{gitDir}, workTrees...) {
			if s.key == "core.hookspath" && s.value != "" {
				// husky's stubs in .husky/_ run the scripts one level up.
				dirs = append(dirs, strings.TrimSuffix(absolute(s.value, dir, in.reader.home), "/_"))
			}
		}
		if section, _, name := splitKey(s.key); section == "hook" && name == "command" {
			in.addHookScripts(s.value, workTrees)
		}
	}
	for _, dir := range dirs {
		in.ControlPaths = append(in.ControlPaths, dir)
		entries, err := os.ReadDir(dir)
		if err != nil && !isAbsent(err) {
			return err
		}
		for _, entry := range entries {
			if entry.Type() == os.ModeSymlink { // the script itself is elsewhere
				in.ControlPaths = append(in.ControlPaths, dir+"/"+entry.Name())
			}
		}
	}
	return nil
}

func (in *inspection) addHookScripts(command string, workTrees []string) {
	for _, script := range scriptsOf(command) {
		for _, dir := range workTrees {
			if path := absolute(script, dir, in.reader.home); !isDir(path) {
				in.HookScripts = append(in.HookScripts, path)
			}
		}
	}
}

// modules adds the submodules' git directories below dir. Their names may hold slashes.
func (in *inspection) modules(dir string) error {
	dirs, err := subdirs(dir)
	for _, subdir := range dirs {
		if in.visited++; in.visited > maxDirs {
			return fmt.Errorf("%s holds more than %d folders", dir, maxDirs)
		}
		if _, statErr := os.Lstat(subdir + "/config"); statErr == nil && !isDir(subdir+"/config") {
			err = in.repository(subdir, "")
		} else {
			err = in.modules(subdir)
		}
		if err != nil {
			break
		}
	}
	return err
}

// workTree adds the pointer of a work tree, and the submodules that keep their
// git directories in it.
func (in *inspection) workTree(dir string) error {
	if slices.Contains(in.WorkTrees, dir) {
		return nil
	}
	in.WorkTrees = append(in.WorkTrees, dir)
	if info, err := os.Lstat(dir + "/.git"); err == nil && !info.IsDir() {
		in.ControlPaths = append(in.ControlPaths, dir+"/.git")
	}
	text, err := readFile(dir + "/.gitmodules")
	for _, s := range parseConfig(text) {
		if err != nil || !strings.HasSuffix(s.key, ".path") || !filepath.IsLocal(s.value) {
			continue
		}
		if sub := filepath.Join(dir, s.value); resolve(".git", sub) == sub+"/.git" && isDir(sub+"/.git") {
			err = in.repository(sub+"/.git", sub)
		}
	}
	return err
}

// MainWorkTree returns the work tree of which dir is a linked one, or "". Each must
// point to the other, since whoever can write dir can make it point anywhere.
func MainWorkTree(dir string) string {
	gitDir := follow(dir + "/.git")
	if filepath.Base(filepath.Dir(gitDir)) != "worktrees" || linkedWorkTree(gitDir) != dir {
		return ""
	}
	common := filepath.Dir(filepath.Dir(gitDir))
	if name := filepath.Base(common); name == ".git" || name == ".bare" {
		return filepath.Dir(common)
	}
	return common // a bare repository stands for its work trees
}
