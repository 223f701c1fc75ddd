package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/plan"
)

// Export puts the files and links that a staged plan writes in the new directory
// dir, at their paths. It needs no valid plan, and not even the plan's root.
func (s *Store) Export(id ID, dir string) error {
	r, err := s.Get(id)
	switch {
	case err != nil:
		return err
	case r.Origin.Kind != Stage: // only a stage's operations are known to name no protected path
		return hint.With(fmt.Errorf("plan %s does not come from a stage", r.ID), fmt.Sprintf("`sbx plan show --full %s` prints its text", r.ID))
	case r.Pruned:
		return hint.With(fmt.Errorf("the files of plan %s were pruned", r.ID), fmt.Sprintf("`sbx plan show %s` lists what it did", r.ID))
	}
	pd := s.planDir(r.ID)
	p, err := pd.readPlan(r)
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return hint.With(err, "name a new folder, in one that exists")
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	gitDirs := map[string]bool{}
	for _, op := range []plan.Op{plan.Write, plan.Symlink} { // so nothing is written through a link
		for _, o := range p.Operations {
			if o.Op != op {
				continue
			}
			if err := exportOne(root, o, pd.blobs()); err != nil {
				return err
			}
			if gitDir, ok := gitDirOf(o.Path); ok {
				gitDirs[gitDir] = true
			}
		}
	}
	for _, gitDir := range slices.Sorted(maps.Keys(gitDirs)) {
		err = errors.Join(err, makeFetchable(root, gitDir, r.Root))
	}
	return err
}

// gitDirOf returns the git directory of which name is a ref or an object. Only the
// first match counts, since a branch may be named objects/x.
func gitDirOf(name string) (dir string, ok bool) {
	for part := range strings.SplitSeq(name, "/") {
		if plan.InGit(dir) && (part == "refs" || part == "objects") {
			return dir, path.Base(dir) != "logs" && path.Base(dir) != "lfs" && plan.IsProtected(dir+"/config")
		}
		dir = path.Join(dir, part)
	}
	return "", false
}

func exportOne(root *os.Root, o plan.Operation, blobs string) error {
	if err := root.MkdirAll(path.Dir(o.Path), 0o755); err != nil {
		return err
	}
	if o.Op == plan.Symlink {
		return root.Symlink(o.To, o.Path)
	}
	var data io.Reader = strings.NewReader(o.Content)
	if o.Blob != "" {
		blob, err := os.Open(filepath.Join(blobs, string(o.Blob)))
		if err != nil {
			return err
		}
		defer blob.Close()
		data = blob
	}
	mode := fs.FileMode(0o644)
	if o.Mode != nil {
		mode = o.Mode.Perm() | 0o600
	}
	f, err := root.OpenFile(o.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, data)
	return errors.Join(err, f.Close())
}

// makeFetchable completes an exported git directory, which has only what changed, so
// that `git fetch` finds the staged commits. The older objects stay in the project.
func makeFetchable(root *os.Root, gitDir, project string) error {
	err := errors.Join(root.MkdirAll(gitDir+"/refs", 0o755), root.MkdirAll(gitDir+"/objects/info", 0o755))
	if _, statErr := root.Lstat(gitDir + "/HEAD"); statErr != nil {
		err = errors.Join(err, root.WriteFile(gitDir+"/HEAD", []byte("ref: refs/heads/unborn\n"), 0o644))
	}
	objects := filepath.Join(project, gitDir, "objects")
	if _, statErr := os.Lstat(objects); statErr != nil || strings.Contains(objects, "\n") {
		return err
	}
	return errors.Join(err, root.WriteFile(gitDir+"/objects/info/alternates", []byte(objects+"\n"), 0o644))
}
