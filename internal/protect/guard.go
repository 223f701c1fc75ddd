package protect

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/statefile"
)

// A Guard watches the protected paths of one run: Prepare, Start, Finish.
type Guard struct {
	Found

	// Blocked, after Finish, has the config files that git tried to replace and could not.
	Blocked []string

	scope   Scope
	notice  func(string)
	changes []Change
	stop    func() ([]Change, error) // nil until Start
}

// Prepare finds the scope's protected paths, and sets aside those that must not exist.
func Prepare(s Scope, notice func(string)) (*Guard, error) {
	g := &Guard{scope: s, notice: notice}
	if len(s.Writable) == 0 {
		return g, nil
	}
	if err := os.MkdirAll(s.StateDir, 0o700); err != nil {
		return nil, err
	}
	known := s.knownRepositories()
	found, err := s.find(known)
	if s.makeHookDirs(found.repositories) {
		found, err = s.find(known)
	}
	if err == nil && !slices.Equal(found.repositories, known) {
		err = statefile.WriteJSON(s.repositoriesFile(), found.repositories)
	}
	if err != nil {
		return nil, err
	}
	g.Found = found
	g.changes, err = Sweep(found.Watched)
	return g, err
}

// makeHookDirs makes the empty directory that `git init` usually does, so that
// there is something to mount read-only. It reports whether any was missing.
func (s Scope) makeHookDirs(repositories []git.Repository) (made bool) {
	for _, r := range repositories {
		hooks := r.GitDir + "/hooks"
		if s.isReplaced(hooks) {
			continue
		}
		if root, err := os.OpenRoot(fstree.Outermost(hooks, s.Writable)); err == nil {
			made = root.Mkdir(strings.TrimPrefix(hooks, root.Name()+"/"), 0o755) == nil || made
			_ = root.Close()
		}
	}
	return made
}

// Lift leaves one of the GitFiles to be held, like any other of Reviewable.
func (g *Guard) Lift(path string) {
	g.Existing = slices.DeleteFunc(g.Existing, func(existing string) bool { return existing == path })
	g.Watched = slices.DeleteFunc(g.Watched, func(p Path) bool { return p.full() == path })
}

// Start watches the paths until Finish. If one cannot be set aside, it calls abort.
func (g *Guard) Start(run string, abort func(error)) error {
	if len(g.scope.Writable) == 0 {
		return nil
	}
	before := record{Run: run, Paths: g.Watched, Before: takeSnapshot(g.Watched), Holds: g.scope.Holds}
	release, err := holdRecord(g.scope.journals()[0], before)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	setAside := make(chan []Change, 1)
	w := newWatcher(g.Watched)
	go func() {
		changes, err := w.watch(ctx)
		if err != nil {
			abort(err)
		}
		setAside <- changes
	}()
	g.stop = func() ([]Change, error) {
		cancel()
		during := <-setAside
		after, err := g.scope.compare(before, g.repositories, g.notice)
		if err == nil {
			release()
		}
		g.Blocked = slices.DeleteFunc(w.locked, func(config string) bool {
			return !slices.Contains(g.Existing, config) || slices.ContainsFunc(after, func(c Change) bool { return c.Path == config })
		})
		return merge(during, after), err
	}
	return nil
}

// Finish returns what happened to the paths since Prepare. The sandbox must be gone.
func (g *Guard) Finish() ([]Change, error) {
	if g.stop == nil {
		return g.changes, nil
	}
	changes, err := g.stop()
	return merge(g.changes, changes), err
}

// RecoverKilled does what Finish would have done for the project's runs that
// were killed, and reports each one's changes.
func RecoverKilled(s Scope, notice func(string), report func(run string, changes []Change)) error {
	if len(s.Writable) == 0 {
		return nil
	}
	for _, journal := range s.journals() {
		err := recoverRecords(journal, func(r record) error {
			changes, err := s.compare(r, s.knownRepositories(), notice)
			report(r.Run, changes)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// journals returns the directories in which a run looks for killed ones, its own
// first. A run with a workspace must not change the project, so it leaves the
// others' records alone.
func (s Scope) journals() []string {
	inPlace, replaced := filepath.Join(s.StateDir, "running"), filepath.Join(s.StateDir, "running-apart")
	if s.Replaced {
		return []string{replaced}
	}
	return []string{inPlace, replaced}
}

// compare sweeps a last time, and returns what has changed since r was made.
func (s Scope) compare(r record, known []git.Repository, notice func(string)) ([]Change, error) {
	changes, err := Sweep(r.Paths)
	// A new repository or submodule brings new paths.
	found, findErr := s.find(known)
	if findErr != nil {
		notice("some protected paths could not be checked: " + findErr.Error())
		changes = append(changes, Change{Path: s.Project + "/.git", Kind: Changed})
	}
	// What is new in a project is held, if the run holds. A killed run may have had
	// fewer writable directories than this one.
	paths := slices.DeleteFunc(found.Watched, func(p Path) bool {
		return r.Holds && p.Root == s.Project || !slices.ContainsFunc(r.Paths, func(old Path) bool { return old.Root == p.Root })
	})
	return merge(changes, takeSnapshot(append(paths, r.Paths...)).since(r.Before)), err
}
