// Package summary sums up the difference between two snapshots for a person: files
// by what happened to them, and git's directories as commits and branches. Start at [Of].
package summary

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/snapshot"
	"sbx/internal/snapshot/history"
	"sbx/internal/text/units"
)

// A Summary is what a run changed. A change of time alone does not count.
type Summary struct {
	Changes      []snapshot.Change // outside git's directories
	Repositories []Repository      // those that changed

	Created, Changed, Moved, Deleted int   // files and links
	Others                           int   // empty directories, caches and special files
	Emptied                          int   // of Changed
	DeletedBytes                     int64 // of Deleted
	Files                            int   // how many there were before

	Gone []string // what was deleted, and had not been saved
}

// Of compares two trees of store. It looks only at the paths that want accepts.
func Of(ctx context.Context, store *snapshot.Store, before, after *snapshot.Tree, want func(path string) bool) Summary {
	var s Summary
	var gitDirs []string
	inGit := map[string][]snapshot.Change{}
	for _, c := range snapshot.Diff(before, after) {
		if c.TimeOnly() || !want(c.Path) {
			continue
		}
		dir := history.GitDirOf(c.Path, before, after)
		if dir == "" {
			s.Changes = append(s.Changes, c)
			continue
		}
		for inner := c.Path; inner != dir; inner = filepath.Dir(inner) { // a submodule's is summed up apart
			if history.IsRepository(before.Find(inner)) || history.IsRepository(after.Find(inner)) {
				dir = inner
				break
			}
		}
		if inGit[dir] = append(inGit[dir], c); len(inGit[dir]) == 1 {
			gitDirs = append(gitDirs, dir)
		}
	}
	for _, dir := range gitDirs {
		r := compare(ctx, history.Snapshot{Store: store, Tree: before}, history.Snapshot{Store: store, Tree: after}, dir, inGit[dir])
		if len(r.Events) > 0 {
			s.Repositories = append(s.Repositories, r)
		}
	}
	s.count()
	if s.Deleted+s.Emptied > 0 {
		for _, root := range before.Roots() {
			s.Files += filesOutsideGit(before.Find(root))
		}
	}
	return s
}

func (s *Summary) count() {
	isLeaf := func(e *snapshot.Entry) bool { return e.IsFile() || e.IsLink() }
	arrived, newCaches := map[snapshot.Sum]int{}, map[uint64]bool{}
	for _, c := range s.Changes {
		if isLeaf(c.After) && !isLeaf(c.Before) {
			s.Created++
			arrived[c.After.Sum]++
		} else if c.Before == nil && c.After.Skipped == snapshot.Rebuildable {
			newCaches[c.After.Inode] = true
		}
	}
	for _, c := range s.Changes {
		switch b, a := c.Before, c.After; {
		case isLeaf(b) && isLeaf(a):
			if s.Changed++; a.Size == 0 && b.Size > 0 {
				s.Emptied++
			}
		case isLeaf(b) && b.Size > 0 && !b.Sum.IsZero() && arrived[b.Sum] > 0:
			arrived[b.Sum]--
			s.Created, s.Moved = s.Created-1, s.Moved+1
		case isLeaf(b):
			s.Deleted, s.DeletedBytes = s.Deleted+1, s.DeletedBytes+b.Size
		case b != nil && !b.IsSaved() && !newCaches[b.Inode] && (a == nil || a.Mode.Type() != b.Mode.Type()):
			s.Gone = append(s.Gone, c.Path)
		case !isLeaf(a) && !ImpliedByEntries(c):
			s.Others++
		}
	}
}

// ImpliedByEntries reports whether c makes or deletes a directory that has entries,
// whose own changes say so.
func ImpliedByEntries(c snapshot.Change) bool {
	return c.Before == nil && len(c.After.Children) > 0 || c.After == nil && len(c.Before.Children) > 0
}

func filesOutsideGit(e *snapshot.Entry) (n int) {
	if !e.IsDir() {
		return e.Files()
	}
	for i := 0; i < len(e.Children) && e.Name != ".git" && !history.IsRepository(e); i++ {
		n += filesOutsideGit(&e.Children[i])
	}
	return n
}

// IsEmpty reports whether nothing changed.
func (s Summary) IsEmpty() bool { return len(s.Changes) == 0 && len(s.Repositories) == 0 }

// Commits returns how many new ones the branches have.
func (s Summary) Commits() (n int) {
	for _, r := range s.Repositories {
		n += r.Commits
	}
	return n
}

// LostHistory reports whether a repository no longer has commits that it had.
func (s Summary) LostHistory() bool {
	return slices.ContainsFunc(s.Repositories, func(r Repository) bool { return r.Lost })
}

// DeletedMuch reports whether the user should be told in so many words.
func (s Summary) DeletedMuch() bool {
	lost := s.Deleted + s.Emptied
	return lost >= 20 || lost > 1 && 2*lost >= s.Files || s.DeletedBytes >= 100<<20 || s.LostHistory()
}

// Loss says what a run that DeletedMuch has deleted.
func (s Summary) Loss() string {
	var parts []string
	if s.Deleted > 0 {
		parts = append(parts, fmt.Sprintf("%d of the project's %s (%s)", s.Deleted, units.Count(s.Files, "file"), units.Bytes(s.DeletedBytes)))
	}
	if s.Emptied > 0 {
		parts = append(parts, "the content of "+units.Count(s.Emptied, "file"))
	}
	if s.LostHistory() {
		parts = append(parts, "git history")
	}
	return strings.Join(parts, ", and ")
}

// Counts says what changed, and names nothing.
func (s Summary) Counts() string {
	var parts []string
	for _, kind := range [...]struct {
		n    int
		verb string
	}{{s.Deleted, "deleted"}, {s.Changed, "changed"}, {s.Moved, "moved"}, {s.Created, "created"}} {
		if kind.n > 0 && parts == nil {
			parts = append(parts, units.Count(kind.n, "file")+" "+kind.verb)
		} else if kind.n > 0 {
			parts = append(parts, fmt.Sprint(kind.n, " ", kind.verb))
		}
	}
	if others := s.Others + len(s.Gone); others > 0 && parts == nil {
		parts = append(parts, units.Count(others, "path")+" changed")
	}
	if commits := s.Commits(); commits > 0 {
		parts = append(parts, units.Count(commits, "new commit"))
	} else if len(s.Repositories) > 0 {
		parts = append(parts, "git's records changed")
	}
	return strings.Join(parts, ", ")
}
