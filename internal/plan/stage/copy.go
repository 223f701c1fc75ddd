package stage

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan"
)

// maxHashed is the largest file that is hashed as it is copied, so that an editor
// may save it unchanged during the run. hashRest sees to the others.
const maxHashed = 256 << 10

// copyProject copies the project into the stage, and returns what it copied.
func (s *Stage) copyProject(ctx context.Context) (*fstree.Entry, error) {
	root := s.record.Project.Root
	scanner := fstree.Scanner{Hidden: s.record.Project.Hidden}
	tree, err := scanner.Scan(ctx, root)
	if err != nil {
		return nil, withScanHint(err)
	}
	if err := s.checkSpace(tree); err != nil {
		return nil, err
	}
	total := 0
	for range tree.All() {
		total++
	}
	isSmall := func(e *fstree.Entry) bool { return e.Size <= maxHashed && !plan.IsIndex(e.Path) }
	if err := fstree.Copy(ctx, s.tree(), root, tree, fstree.CopyOptions{Progress: s.progress, WantSum: isSmall}); err != nil {
		return nil, err
	}
	s.record.Tree = leafOf(tree)
	if err := s.hashRest(ctx, tree); err != nil {
		return nil, err
	}
	s.progress(total, total)
	return tree, nil
}

// hashRest hashes the copies of git's indexes, and of the smallest of the other
// files that have no sum yet. The rest of .git is large, and no editor saves it.
func (s *Stage) hashRest(ctx context.Context, tree *fstree.Entry) error {
	root, err := os.OpenRoot(s.tree())
	if err != nil {
		return err
	}
	defer root.Close()
	var rest []*fstree.Entry
	for e := range tree.All() {
		switch {
		case !e.Mode.IsRegular() || e.Copied.Sum != "" || e.Skipped != 0:
		case plan.IsIndex(e.Path):
			e.Copied.Sum = contentOf(root, e.Path)
		case !plan.InGit(e.Path):
			rest = append(rest, e)
		}
	}
	slices.SortStableFunc(rest, func(a, b *fstree.Entry) int { return cmp.Compare(a.Size, b.Size) })
	left := int64(64 << 20) // every staged run waits for this
	for _, e := range rest {
		if left -= e.Size; left < 0 || ctx.Err() != nil {
			break
		}
		e.Copied.Sum = contentOf(root, e.Path)
	}
	return ctx.Err()
}

// checkSpace refuses a tree that will not fit, before any of it is copied.
func (s *Stage) checkSpace(tree *fstree.Entry) error {
	const perEntry = 512
	var data, entries int64
	largest, seen := &fstree.Entry{}, map[[2]uint64]bool{}
	for e := range tree.All() {
		entries += perEntry
		key := [2]uint64{e.Device, e.ID.Inode}
		if e.Skipped != 0 || seen[key] {
			continue
		}
		if e.Links > 1 {
			seen[key] = true
		}
		if data += e.Used; e.Mode.IsRegular() && e.Used > largest.Used {
			largest = e
		}
	}
	free, err := fstree.FreeSpace(s.dir)
	if err != nil || data+entries <= free {
		return err
	}
	if entries <= free && fstree.CanReflink(s.dir, filepath.Join(s.record.Project.Root, largest.Path)) {
		return nil
	}
	return hint.With(fmt.Errorf("a copy needs %d MiB, but %s has %d MiB free", (data+entries)>>20+1, s.dir, free>>20),
		"use --stage=overlay, which copies only what the command changes")
}
