package stage

import (
	"cmp"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/plan"
)

// indexSums reads the indexes of the git directories that the project protects. An overlay
// has no other record of them, should the host refresh one during the run.
func (s *Stage) indexSums() (map[string]string, error) {
	root, err := os.OpenRoot(s.record.Project.Root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	sums := map[string]string{}
	for _, protected := range s.record.Project.Protected {
		// Each git directory has this name protected, whether it exists or not.
		if path.Base(protected) != "commondir" {
			continue
		}
		entries, _ := os.ReadDir(filepath.Join(root.Name(), path.Dir(protected))) // without a sum, a refresh is a conflict
		for _, entry := range entries {
			if name := path.Join(path.Dir(protected), entry.Name()); plan.IsIndex(name) {
				sums[name] = contentOf(root, name)
			}
		}
	}
	return sums, nil
}

// contentOf returns the Content of a stamp for name as it is now, or "".
func contentOf(root *os.Root, name string) string {
	info, err := root.Lstat(name)
	if err != nil {
		return ""
	}
	return plan.ContentAt(root, name, plan.StampOf(info))
}

// addSharedToBase notes that the staged index a needs the shared indexes that git
// read in the stage, since git on the host deletes those that it no longer uses.
func (p *planner) addSharedToBase(a *node) {
	for _, shared := range a.parent.Children {
		if b := shared.match; b != nil && plan.IsSharedIndex(shared.path) && !shared.unchanged && !untouched(b, shared) {
			p.addToBase(b)
		}
	}
}

// sameIndex reports whether the command at most refreshed a git index.
func (c *content) sameIndex(before, after *node) bool {
	if before.Content == "" {
		before.Content = plan.ContentAt(c.host, before.path, before.stamp())
	}
	f, err := c.openAfter(after)
	if err != nil {
		c.fail(err)
		return false
	}
	defer f.Close()
	return before.Content != "" && before.Content == plan.IndexSum(c.staged, cmp.Or(after.source, after.path), f)
}

// leadsToGitData reports whether n is a directory such as .git/modules/lib, which no
// plan may make, change or remove, but which may have plain data in it.
func leadsToGitData(n *node) bool {
	return n.isDir() && plan.IsProtected(n.path) && !plan.IsProtected(n.path+"/name/HEAD")
}

// embedSubmodules puts the git directory of each new or moved submodule in the place of
// the file that points to it. No plan writes such a file or the config that points
// back, and git needs neither for a .git directory.
func (d *diff) embedSubmodules(kind Kind) {
	type submodule struct{ workTree, gitDir *node }
	var found []submodule
	for a := range d.after.below() {
		if a.name != ".git" || !a.isFile() || plan.InGit(a.parent.path) || d.before.find(a.path) != nil {
			continue
		}
		gitDir := d.after.find(path.Join(a.parent.path, strings.TrimSpace(strings.TrimPrefix(d.head(a), "gitdir:"))))
		if !gitDir.isDir() || !strings.Contains("/"+gitDir.path, "/.git/modules/") {
			continue
		}
		back, _ := filepath.Rel(gitDir.path, a.parent.path)
		whole := kind == Copy || d.before.find(gitDir.path) == nil // an overlay has only what changed
		if whole && strings.Contains(d.head(gitDir.child("config")), "\tworktree = "+back+"\n") {
			found = append(found, submodule{a.parent, gitDir})
		}
	}
	if len(found) == 0 {
		return
	}
	// A submodule that only went along with its repository is in order as it is.
	origins := d.byIdentity()
	found = slices.DeleteFunc(found, func(s submodule) bool {
		origin := origins[s.gitDir.id]
		return origin != nil && origin.path != s.gitDir.path
	})
	for _, s := range found {
		if s.gitDir.name == ".git" { // it had two pointers
			continue
		}
		dir := s.gitDir.parent
		for delete(dir.Children, s.gitDir.name); len(dir.Children) == 0 && d.before.find(dir.path) == nil; dir = dir.parent {
			delete(dir.parent.Children, dir.name)
		}
		s.workTree.add(".git", s.gitDir)
		s.workTree.embeds = true
		s.gitDir.relocate()
	}
}

// head returns the start of a staged file, or "" for anything else.
func (d *diff) head(n *node) string {
	if !n.isFile() || n.Pinned != "" {
		return ""
	}
	f, err := d.openAfter(n)
	if err != nil {
		d.fail(err)
		return ""
	}
	defer f.Close()
	const enough = 4000
	text, err := io.ReadAll(io.LimitReader(f, enough))
	d.fail(err)
	return string(text)
}

// relocate gives n, and all that is in it, the paths of its present place.
func (n *node) relocate() {
	n.source, n.path = cmp.Or(n.source, n.path), join(n.parent.path, n.name)
	for _, child := range n.Children {
		child.relocate()
	}
}
