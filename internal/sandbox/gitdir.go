package sandbox

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/fstree/mountinfo"
	"sbx/internal/hint"
	"sbx/launcher"
)

// addGitDir shows the git directory of a linked worktree or a submodule, which
// lies outside the project.
func (s *Setup) addGitDir() error {
	if s.origin != nil {
		return nil
	}
	s.gitLayout, _ = s.gitUser().Inspect(s.project, nil) // the search for protected paths reports errors
	shared, gitDir := s.gitLayout.Shared, cmp.Or(s.gitLayout.Shared, s.gitLayout.Foreign)
	kind, flag := launcher.Writable, "--write"
	if s.replaced {
		kind, flag = launcher.ReadOnly, "--read"
	}
	// A run in a directory above could have written the project's pointer.
	if above := s.history.Covering(filepath.Dir(s.project)); shared != "" && (above == "" || fstree.Within(shared, above)) {
		if s.replaced {
			s.differencef("git can read but not commit, since its folder %s is outside the project", shared)
		}
		if err := s.grant(kind, fstree.Resolved{Path: shared}); err != nil {
			return err
		}
	} else if gitDir != "" && !s.isWritable(gitDir) {
		s.differencef(".git names %s, which is not proven to be this project's and stays outside; if it is, add its repository with %s", gitDir, flag)
	}
	if s.replaced {
		return s.checkDirectWrites(gitDir)
	}
	return nil
}

// checkDirectWrites refuses a --write through which the command would reach a
// replaced project or its gitDir, and says that the others take effect at once.
func (s *Setup) checkDirectWrites(gitDir string) error {
	direct := slices.DeleteFunc(slices.Clone(s.writable), s.isReplaced)
	if len(direct) == 0 {
		return nil
	}
	table, err := mountinfo.Read()
	if err != nil {
		return err
	}
	trees := []string{s.project}
	if r, err := fstree.Resolve(gitDir); err == nil && r.Info != nil {
		trees = append(trees, r.Path)
	}
	for _, path := range direct {
		for _, tree := range trees {
			aliased, err := table.Overlap(path, tree)
			if err != nil {
				return err
			}
			if aliased || fstree.Within(tree, path) || fstree.Within(path, tree) {
				return hint.With(fmt.Errorf("--write %s would let the command change %s directly, with no plan", path, tree),
					"name only folders beside it, or use --read")
			}
		}
	}
	s.noticef("--write is direct: changes to %s are in no plan, and cannot be rolled back", strings.Join(direct, ", "))
	return nil
}
