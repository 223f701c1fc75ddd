package apply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan"
)

// ErrNoBackups is the cause when a plan's backups were dropped.
var ErrNoBackups = errors.New("the plan's backups were pruned, so it cannot be rolled back")

// A Conflict lists the later edits that a rollback would overwrite.
type Conflict struct {
	Paths    []string
	Replaced bool // the one path is the root, which is another directory by now
}

func (c *Conflict) Error() string {
	if c.Replaced {
		return fmt.Sprintf("%q is not the folder that the plan was applied to", c.Paths[0])
	}
	const most = 10
	var names []string
	for _, path := range c.Paths[:min(most, len(c.Paths))] {
		names = append(names, inTree(path).String())
	}
	if more := len(c.Paths) - most; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return "changed since the plan was applied: " + strings.Join(names, ", ")
}

// Rollback takes back all of an applied plan or none of it. If later edits are
// in the way it returns a *Conflict, or with force moves them out of the tree and
// returns where they are. An edit to a file that the plan only moved is in no
// one's way, and moves back with the file.
func Rollback(ctx context.Context, dir string, force bool, progress func(done, total int)) (kept []string, err error) {
	return realSystem().rollback(ctx, dir, force, progress)
}

func (s *system) rollback(ctx context.Context, dir string, force bool, progress func(done, total int)) (kept []string, err error) {
	if now, err := settledStatus(dir); err != nil {
		return nil, err
	} else if now.state != Applied {
		return nil, errors.New("the plan is not applied")
	}
	var rec record
	if err := load(dir, recordFile, &rec); errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoBackups
	} else if err != nil {
		return nil, err
	}
	t, err := begin(s, dir, rec.Root)
	if err != nil {
		return nil, err
	}
	defer t.close()
	if !force && rec.Folder != (fstree.ID{}) && rec.Folder != t.rootID() {
		return nil, hint.With(&Conflict{Paths: []string{rec.Root}, Replaced: true},
			"mount that folder, or put it back; if this one is its copy, add --force")
	}

	sim, err := newSimulation(t.areas)
	if err != nil {
		return nil, err
	}
	r := reversal{sim, rec.Made, map[string]bool{}}
	for _, c := range slices.Backward(rec.History) {
		if err := errors.Join(r.reverse(ctx, c), ctx.Err()); err != nil {
			return nil, err
		}
	}
	if len(r.conflicts) > 0 && !force {
		return nil, hint.With(&Conflict{Paths: slices.Sorted(maps.Keys(r.conflicts))},
			"roll back later plans first, or add --force, which keeps the later edits and says where")
	}
	sim.finish(&t.journal)
	t.journal.Made, t.journal.After = rec.Made, rec.Times

	releaseReserve(dir)
	err = t.run(ctx, RolledBack, progress, func() error {
		if t.crossDevice() {
			if err := t.copyBackups(ctx, t.backups, t.staging); err != nil {
				return fmt.Errorf("cannot restore %w", err)
			}
		}
		t.journal.Restored = map[location]int64{}
		for _, c := range t.journal.Changes {
			if c.From.is(oldPrefix) && c.From.parent() == staging {
				t.journal.Restored[c.From] = t.sys.in(t.staging, c.From.name()).changeSum()
			}
		}
		return t.build(ctx, sim.tasks, "")
	})
	if t.status == (status{Applied, idle}) {
		reserve(dir) // for the next try
	}
	kept, unlisted := t.kept()
	return kept, errors.Join(err, unlisted)
}

// A reversal simulates a forced rollback, and notes the conflicts that need force.
type reversal struct {
	*simulation
	made      map[location]fingerprint
	conflicts map[string]bool
}

func (r reversal) conflict(p location) {
	if !p.inStaging() {
		r.conflicts[p.path()] = true
	}
}

func (r reversal) reverse(ctx context.Context, c change) error {
	if c.To == "" {
		return r.reverseChmod(c)
	}
	n, err := r.find(c.To)
	switch {
	case err != nil:
		return err
	case n == nil && c.To.inStaging():
		return fmt.Errorf("the backup of %s is missing", c.From)
	case n == nil:
		r.conflict(c.To)
		return nil
	case c.From.inStaging():
		return r.takeBack(ctx, n, c.From)
	case n.Mode.Type() != c.Was.Type():
		r.conflict(n.origin)
		r.moveToStaging(n, laterPrefix)
		return nil
	}
	parent, err := r.dir(c.From.parent(), c.Home)
	if err != nil {
		return err
	}
	if err := r.evict(parent, c.From.name()); err != nil {
		return err
	}
	r.move(n, parent, c.From.name())
	return nil
}

func (r reversal) reverseChmod(c change) error {
	n, err := r.find(c.From)
	if n == nil || n.Mode.Type() != c.Was.Type() {
		r.conflict(c.From)
		return err
	}
	if n.want != c.Mode && n.want != c.Was {
		r.conflict(n.origin)
	}
	r.setMode(n, c.Was)
	return nil
}

// takeBack takes n, which the plan made, back to its slot. The cleanup keeps it if
// it has changed, even if that happens after this look.
func (r reversal) takeBack(ctx context.Context, n *node, slot location) error {
	err := r.disk.at(n.origin, func(e entry) error {
		if !r.made[slot].matches(ctx, e) {
			r.conflict(n.origin)
		}
		return nil
	})
	if err != nil && n.task == nil {
		return err
	}
	if n.Mode.IsDir() && n.task == nil {
		names, err := r.disk.list(n.origin)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		for _, name := range names {
			if child, known := n.children[name]; !known || child != nil {
				r.conflict(n.origin.join(name))
			}
		}
	}
	r.move(n, r.tops[staging], slot.name())
	return nil
}

// evict frees a name in the directory parent.
func (r reversal) evict(parent *node, name string) error {
	n, err := r.child(parent, name)
	if n != nil {
		r.conflict(n.origin)
		r.moveToStaging(n, laterPrefix)
	}
	return err
}

// dir returns the directory at p, which it makes again if it is gone.
func (r reversal) dir(p location, mode fs.FileMode) (*node, error) {
	if n, err := r.find(p); err != nil || n != nil && n.Mode.IsDir() {
		return n, err
	}
	r.conflict(p)
	parent, err := r.dir(p.parent(), mode)
	if err != nil {
		return nil, err
	}
	if err := r.evict(parent, p.name()); err != nil {
		return nil, err
	}
	step := plan.Step{Action: plan.MakeDir, Path: p.path(), Mode: mode.Perm()}
	n := r.addTask(&buildTask{Step: step}, remadePrefix, parent)
	r.move(n, parent, p.name())
	return n, nil
}
