package store

import (
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/plan"
)

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

// inBareHooks reports whether path is, or lies in, the hooks of a bare repository.
func inBareHooks(path string) bool {
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		if strings.EqualFold(filepath.Base(path), "hooks") && exists(dir, "HEAD") && exists(dir, "objects") && exists(dir, "refs") {
			return true
		}
	}
	return false
}

// repositoriesBetween returns the work trees above root and below allowed.
func repositoriesBetween(allowed, root string) (dirs []string) {
	for dir := filepath.Dir(root); dir != allowed && dir != "/" && fstree.Within(dir, allowed); dir = filepath.Dir(dir) {
		if exists(dir, ".git") {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// check is plan.Check, but also protects what the nested repositories that the
// plan enters take commands from. The description of the root leaves those out.
func (s *Store) check(root *os.Root, p *plan.Plan, policy plan.Policy) (plan.Report, error) {
	report := plan.Check(root, p, policy)
	if len(report.Repositories) == 0 {
		return report, nil
	}
	nested, err := s.protectedIn(root.Name(), report.Repositories)
	if err != nil {
		return plan.Report{}, err
	}
	policy.Protected = append(policy.Protected, nested...)
	return plan.Check(root, p, policy), nil
}

// protectedIn returns what the repositories below root protect, relative to root.
func (s *Store) protectedIn(root string, repositories []string) (protected []string, err error) {
	for _, name := range repositories {
		dir := filepath.Join(root, name)
		if s.holdsHome(dir) {
			continue // it cannot be a project
		}
		project, err := s.describe(s.paths, dir)
		if err != nil {
			return nil, err
		}
		protected = append(protected, joined(name, project.Protected)...)
	}
	return protected, nil
}
