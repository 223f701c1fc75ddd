package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
)

// addProjectPython shows the Python that each of the project's virtual environments was
// built on. A sandbox can aim that link anywhere, so it opens only such an install.
func (p *mountPlan) addProjectPython() {
	for _, dir := range findVirtualEnvs(p.project) {
		r, err := fstree.Resolve(filepath.Join(dir, "bin", "python"))
		prefix := filepath.Dir(filepath.Dir(r.Path))
		if err != nil || !r.IsProgram() || !strings.HasPrefix(r.Path, prefix+"/bin/python") || fstree.WithinAny(r.Path, systemDirs) ||
			p.history.Covering(r.Path) != "" || !p.safeToShow(prefix) || !hasAny(prefix, "lib/python3*/os.py") {
			continue
		}
		r.Links = slices.DeleteFunc(r.Links, func(link fstree.Symlink) bool { return p.history.Covering(link.Path) != "" })
		p.addLinks(r)
		for _, part := range []string{r.Path, prefix + "/lib", prefix + "/include", prefix + "/ssl/cacert.pem", prefix + "/ssl/cert.pem"} {
			p.showIfSafe(part)
		}
	}
}

// findVirtualEnvs looks near the top of a project, in a bounded number of directories.
func findVirtualEnvs(project string) (found []string) {
	const maxDepth, maxDirs = 2, 300
	dirs := []string{project}
	for i := 0; i < len(dirs); i++ {
		entries, _ := os.ReadDir(dirs[i]) // the command cannot read it either
		for _, entry := range entries {
			path := filepath.Join(dirs[i], entry.Name())
			if !entry.IsDir() && !slices.Contains(virtualEnvs, entry.Name()) || entry.Name() == ".git" || entry.Name() == "node_modules" {
				continue
			}
			if _, err := os.Lstat(path + "/pyvenv.cfg"); err == nil {
				found = append(found, path)
			} else if entry.IsDir() && len(dirs) < maxDirs && strings.Count(path[len(project):], "/") <= maxDepth {
				dirs = append(dirs, path)
			}
		}
	}
	return found
}
