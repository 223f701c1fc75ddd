// Package history reads the git repositories in a snapshot. The real ones will not
// do: a sandbox may have forged their objects, or named a program in their config.
// Start at [Snapshot].
package history

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/repo"
	"sbx/internal/snapshot"
)

// A Snapshot is a tree and the store of its files. It implements git.Files.
type Snapshot struct {
	Store *snapshot.Store
	*snapshot.Tree
}

// ReadFile returns a saved file of up to git.MaxIndexSize.
func (s Snapshot) ReadFile(path string) ([]byte, error) { return s.Read(s.Find(path)) }

// Read is ReadFile for an entry of any tree in the store.
func (s Snapshot) Read(e *snapshot.Entry) ([]byte, error) {
	if !e.IsFile() || !e.IsSaved() || e.Size > git.MaxIndexSize {
		return nil, fs.ErrNotExist
	}
	return s.Store.Read(e.Sum)
}

// Readlink returns the target of a link.
func (s Snapshot) Readlink(path string) (string, error) {
	if e := s.Find(path); e.IsLink() {
		return e.Target, nil
	}
	return "", fs.ErrNotExist
}

// IsRepository reports whether e is a git directory with objects of its own.
func IsRepository(e *snapshot.Entry) bool { return e.Child("HEAD") != nil && e.Child("objects") != nil }

// GitDirOf returns the outermost git directory that is or holds path, or "". A directory
// counts as it was before, so that no command can pass the user's files off as git's.
func GitDirOf(path string, before, after *snapshot.Tree) string {
	root := fstree.Outermost(path, before.Roots())
	b, a, end := before.Find(root), after.Find(root), len(root)
	for {
		was := b
		if was == nil {
			was = a
		}
		if was.IsDir() && (strings.HasSuffix(path[:end], "/.git") || IsRepository(was)) {
			return path[:end]
		} else if end == len(path) {
			return ""
		}
		name, _, _ := strings.Cut(path[end+1:], "/")
		b, a, end = b.Child(name), a.Child(name), end+1+len(name)
	}
}

// SameIndex reports whether two entries at path are git indexes that stage the same,
// as they do before and after a `git status`.
func (s Snapshot) SameIndex(path string, a, b *snapshot.Entry) bool {
	sum := func(e *snapshot.Entry) string {
		data, _ := s.Read(e)
		return git.IndexSum(strings.NewReader(string(data)), func(name string) ([]byte, error) {
			return s.ReadFile(filepath.Dir(path) + "/" + name)
		})
	}
	if filepath.Base(path) != "index" {
		return false
	}
	first := sum(a)
	return first != "" && first == sum(b)
}

// A Repository is one of a snapshot, which git can be asked about until Close.
type Repository struct {
	repo.History
	git.Format
	dir string
}

// Open links the commits and refs of gitDir into a directory of their own.
func (s Snapshot) Open(gitDir string) (*Repository, error) { return s.open(gitDir, true) }

// OpenCurrent is a quicker Open, for a snapshot of the files as they still are.
func (s Snapshot) OpenCurrent(gitDir string) (*Repository, error) { return s.open(gitDir, false) }

func (s Snapshot) open(gitDir string, linkObjects bool) (_ *Repository, err error) {
	e := s.Find(gitDir)
	if !IsRepository(e) {
		return nil, errors.New(gitDir + " is no repository")
	}
	config, _ := s.Read(e.Child("config")) // git needs none
	r := &Repository{Format: git.FormatOf(string(config))}
	if r.dir, err = s.Store.TempDir(); err != nil {
		return nil, err
	}
	names := []string{"HEAD", "packed-refs", "shallow", "refs", "reftable", "logs", "worktrees"}
	// What is left out for its size was read-only.
	if objects := e.Child("objects"); objects.IsDir() && linkObjects {
		names = append(names, "objects")
	} else if objects.Mode.IsDir() {
		err = os.Symlink(gitDir+"/objects", r.dir+"/objects")
	}
	for _, name := range names {
		err = errors.Join(err, s.link(e.Child(name), r.dir+"/"+name))
	}
	err = errors.Join(err, os.MkdirAll(r.dir+"/refs", 0o700), os.WriteFile(r.dir+"/config", r.Config(), 0o600))
	if err == nil {
		r.History, err = repo.OpenHistory(s.Store.Paths, r.dir)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// link makes the directories and saved files of e at path.
func (s Snapshot) link(e *snapshot.Entry, path string) error {
	if e.IsFile() && e.IsSaved() {
		return s.Store.Link(e.Sum, path)
	} else if !e.IsDir() {
		return nil
	}
	err := os.Mkdir(path, 0o700)
	for i := 0; i < len(e.Children) && err == nil; i++ {
		err = s.link(&e.Children[i], path+"/"+e.Children[i].Name)
	}
	return err
}

// Close removes the repository's directory. It does nothing to a nil one.
func (r *Repository) Close() {
	if r != nil {
		_ = fstree.Remove(r.dir) // or pruning does
	}
}

// CommonDir returns the directory with the objects of gitDir, which may be a linked
// work tree's, and git's name there for its HEAD.
func CommonDir(gitDir string) (dir, head string) {
	if parent := filepath.Dir(gitDir); filepath.Base(parent) == "worktrees" {
		return filepath.Dir(parent), "worktrees/" + filepath.Base(gitDir) + "/HEAD"
	}
	return gitDir, "HEAD"
}
