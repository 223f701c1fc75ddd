package sandbox

import (
	"os"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/plan"
	"sbx/internal/protect"
	"sbx/launcher"
)

// Project returns the paths in a replaced project that its workspace must not change.
func (a *Access) Project(found protect.Found) plan.Project {
	var protected []string
	for _, p := range found.Staged {
		if p.Policy != protect.EvictFile { // a .git that is a directory holds data too
			protected = append(protected, p.Root+"/"+p.Name)
		}
	}
	for _, m := range a.mounts {
		if m.Kind == launcher.Protected || m.Kind == launcher.ReadOnly {
			protected = append(protected, m.Path)
		}
	}
	return plan.Project{Root: a.project, Hidden: namesBelow(a.project, a.hidden), Protected: namesBelow(a.project, protected)}
}

// DescribeProject returns the Project of a staged run in root with no options.
// It is for a plan that comes from no run.
func DescribeProject(paths config.Paths, root string) (plan.Project, error) {
	settings, err := config.Load(paths.File())
	if err != nil {
		return plan.Project{}, err
	}
	a, err := NewAccess(Request{
		Settings: config.Settings{Paths: paths, Config: settings, Profile: config.Profile{Dir: root}},
		Environ:  os.Environ(), Replaced: true,
	})
	if err != nil {
		return plan.Project{}, err
	}
	if err := a.hideOwnFiles(); err != nil {
		return plan.Project{}, err
	}
	a.protectSelf()
	found, err := a.Scope().Find()
	return a.Project(found), err
}

// namesBelow returns those of paths that lie below dir, relative to it.
func namesBelow(dir string, paths []string) []string {
	var names []string
	for _, path := range paths {
		if name, ok := strings.CutPrefix(path, dir+"/"); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
