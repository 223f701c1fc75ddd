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

// copyProject copies the project into the stage, and records what it copied.
func (s *Stage) copyProject(ctx context.Context) error {
	root := s.record.Project.Root
	scanner := fstree.Scanner{Hidden: s.record.Project.Hidden}
	tree, err := scanner.Scan(ctx, root)
	if err != nil {
		return withScanHint(err)
	}
	if err := s.checkSpace(tree); err != nil {
		return err
	}
	total := 0
	for range tree.All() {
		total++
	}
	isSmall := func(e *fstree.Entry) bool { return e.Size <= maxHashed && !plan.IsIndex(e.Path) }
	if err := fstree.Copy(ctx, s.tree(), root, tree, fstree.CopyOptions{Progress: s.progress, WantSum: isSmall}); err != nil {
		return err
	}
	s.record.Tree = nodeOf(tree)
	if err := s.hashRest(ctx, s.record.Tree); err != nil {
		return err
	}
	s.progress(total, total)
	return nil
}

// hashRest hashes the copies of git's indexes, and of the smallest of the other
// files that have no Content yet. The rest of .git is large, and no editor saves it.
func (s *Stage) hashRest(ctx context.Context, tree *node) error {
	root, err := os.OpenRoot(s.tree())
	if err != nil {
		return err
	}
	defer root.Close()
	var rest []*node
	for n := range tree.below() {
		switch {
		case !n.isFile() || n.Content != "" || n.Pinned != "":
		case plan.IsIndex(n.path):
			n.Content = contentOf(root, n.path)
		case !plan.InGit(n.path):
			rest = append(rest, n)
		}
	}
	slices.SortStableFunc(rest, func(a, b *node) int { return cmp.Compare(a.Size, b.Size) })
	left := int64(64 << 20) // every staged run waits for this
	for _, n := range rest {
		if left -= n.Size; left < 0 || ctx.Err() != nil {
			break
		}
		n.Content = contentOf(root, n.path)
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
