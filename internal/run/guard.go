package run

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/audit"
	"sbx/internal/git"
	"sbx/internal/protect"
	"sbx/internal/statefile"
	"sbx/launcher"
)

// A guard looks after what would run code on the host later.
type guard struct {
	*view
	git      git.User
	layout   git.Layout       // of the project
	known    []git.Repository // from the project's last run
	paths    []protect.Path
	withheld []protect.Path   // as in survey
	changes  []protect.Change // from before the start

	gitFiles gitFiles
}

// prepare adds the project's git folder and the protections to the view.
func (g *guard) prepare(log *audit.DB) (err error) {
	if g.idle() {
		return nil
	}
	if err := os.MkdirAll(g.state, 0o700); err != nil {
		return err
	}
	g.recall()
	if err := g.recoverKilled(log); err != nil {
		return err
	}
	if g.origin == nil {
		if err := g.addGitFolder(); err != nil {
			return err
		}
	}
	if g.spared && g.origin == nil { // before anything is made or set aside in a writable folder
		if err := g.checkWrites(cmp.Or(g.layout.Shared, g.layout.Foreign)); err != nil {
			return err
		}
	}
	found := g.survey()
	if found.makeHookFolders() {
		found = g.survey()
	}
	if found.err != nil {
		return found.err
	}
	for _, path := range found.existing {
		g.mounts = append(g.mounts, launcher.Mount{Kind: launcher.Protected, Path: path})
	}
	if !slices.Equal(found.repositories, g.known) {
		g.known = found.repositories
		data, err := json.Marshal(g.known)
		if err = cmp.Or(err, statefile.Write(g.memory(), data, 0o600)); err != nil {
			return err
		}
	}
	g.paths, g.withheld = found.paths, found.withheld
	g.changes, err = protect.Sweep(g.paths)
	return err
}

// idle reports whether the command can write nothing that the host will use:
// only a checkout of its own.
func (g *guard) idle() bool { return g.origin != nil && len(g.writable) == 1 }

func (g *guard) memory() string { return filepath.Join(g.state, "repositories.json") }

func (g *guard) recall() {
	if data, err := os.ReadFile(g.memory()); err == nil {
		_ = json.Unmarshal(data, &g.known) // the survey finds all that has not been concealed
	}
}

// addGitFolder shows the git folder of a linked worktree or a submodule.
func (g *guard) addGitFolder() error {
	g.layout, _ = g.git.Inspect(g.project, nil) // the survey reports errors
	shared, kind, flag := g.layout.Shared, launcher.Writable, "--write"
	if g.spared {
		kind, flag = launcher.ReadOnly, "--read"
	}
	// A run in a folder above could have written the project's pointer.
	if above := g.ledger.covering(filepath.Dir(g.project)); shared != "" && (above == "" || within(shared, above)) {
		if g.spared {
			g.notice(fmt.Sprintf("git can read but not commit, since its folder %s is outside the project", shared))
		}
		return g.grant(kind, trail{path: shared})
	}
	if folder := cmp.Or(shared, g.layout.Foreign); folder != "" && g.rootOf(folder) == "" {
		g.notice(fmt.Sprintf(".git names %s, which is not proven to be this project's and stays outside; if it is, add its repository with %s", folder, flag))
	}
	return nil
}

// journals returns where this run's record goes, and then where else it settles
// killed runs. A run that spares the project leaves alone those that did not.
func (g *guard) journals() []string {
	direct, sparing := filepath.Join(g.state, "running"), filepath.Join(g.state, "running-apart")
	if g.spared {
		return []string{sparing}
	}
	return []string{direct, sparing}
}

// watch guards the paths until the returned function is called, which reports
// what happened to them. If a path cannot be set aside, it calls abort.
func (g *guard) watch(id audit.RunID, abort func(error)) (finish func() ([]protect.Change, error), err error) {
	if g.idle() {
		return func() ([]protect.Change, error) { return nil, nil }, nil
	}
	record := protect.Record{Run: string(id), Paths: g.paths, Before: protect.Take(g.paths)}
	release, err := protect.Hold(g.journals()[0], record)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	moved := make(chan []protect.Change, 1)
	go func() {
		changes, err := protect.Watch(ctx, g.paths)
		if err != nil {
			abort(err)
		}
		moved <- changes
	}()
	return func() ([]protect.Change, error) {
		stop()
		early := protect.Merge(g.changes, <-moved)
		late, err := g.settle(record)
		if err == nil {
			release()
		}
		return protect.Merge(early, late), err
	}, nil
}

// settle takes the last look, once nothing runs that could change things again.
func (g *guard) settle(r protect.Record) ([]protect.Change, error) {
	changes, err := protect.Sweep(r.Paths)
	// A new repository or submodule brings new paths.
	found := g.survey()
	if found.err != nil {
		g.notice("some protected paths could not be checked: " + found.err.Error())
		changes = append(changes, protect.Change{Path: g.project + "/.git", Kind: protect.Changed})
	}
	// A killed run may have had fewer writable folders than this one.
	paths := slices.DeleteFunc(found.paths, func(p protect.Path) bool {
		return !slices.ContainsFunc(r.Paths, func(old protect.Path) bool { return old.Root == p.Root })
	})
	return protect.Merge(changes, protect.Take(append(paths, r.Paths...)).Since(r.Before)), err
}

// recoverKilled settles the project's runs that could not do so themselves.
func (g *guard) recoverKilled(log *audit.DB) error {
	settle := func(r protect.Record) error {
		changes, err := g.settle(r)
		for _, c := range changes {
			g.notice(fmt.Sprintf("protected path %s since run %s, which was killed: %s", c.Kind, r.Run, c.Path))
		}
		// The log may have been replaced since, and the notice has been given.
		_ = log.RecordTouches(audit.RunID(r.Run), touches(changes))
		return err
	}
	for _, journal := range g.journals() {
		if err := protect.Recover(journal, settle); err != nil {
			return err
		}
	}
	return nil
}

func touches(changes []protect.Change) []audit.Touch {
	list := make([]audit.Touch, len(changes))
	for i, c := range changes {
		list[i] = audit.Touch{Path: c.Path, Change: string(c.Kind), MovedTo: c.MovedTo}
	}
	return list
}
