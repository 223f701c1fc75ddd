package inplace

import (
	"bytes"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/plan"
	"sbx/internal/repo"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/history"
)

// maxPathspecs bounds one question to git. What lies beyond it is held.
const maxPathspecs = 2000

// A judge tells which changes to protected paths bring the host nothing new to run.
type judge struct {
	protection
	before, after history.Snapshot
	changes       []snapshot.Change  // to protected paths
	unreviewed    map[plan.Blob]bool // what earlier runs wrote, and nobody accepted

	repositories map[string]*pastRepository // by common directory; nil if git cannot read it
	departed     map[version]bool           // the files of directories that are gone
}

// A pastRepository is a repository as it was before the run.
type pastRepository struct {
	*history.Repository
	versions map[repo.Version]bool
	bases    map[string][]string // by HEAD's name: the old commits on which it stands after the run
}

// A version is a file's name from its protected top on, with its content.
type version struct {
	name, target string
	sum          snapshot.Sum
	mode         uint32
}

func (j *judge) versionOf(path string, e *snapshot.Entry) version {
	return version{path[len(filepath.Dir(j.topOf(path))):], e.Target, e.Sum, uint32(e.Mode)}
}

func (j *judge) close() {
	for _, r := range j.repositories {
		if r != nil {
			r.Close()
		}
	}
}

// accepts reports whether c may stay on the host. For a directory that is made or
// deleted, the entries decide.
func (j *judge) accepts(ctx context.Context, c snapshot.Change) bool {
	top := j.topOf(c.Path)
	home := filepath.Dir(top)
	switch {
	case c.Before == nil && c.After.IsDir(), c.After == nil && c.Before.IsDir():
		return true
	case c.After == nil && (!j.after.Find(home).IsDir() || filepath.Base(top) == ".git"):
		return true // it went with the directory that it was for
	case c.After == nil:
		return j.wasCommitted(ctx, c.Path, c.Before) && j.checkedOutWithout(ctx, c.Path)
	case !c.After.IsSaved() || c.After.IsDir():
		return false
	case j.before.Find(home) == nil && j.hasDeparted(j.versionOf(c.Path, c.After)):
		return true // it moved with that directory
	case filepath.Base(c.Path) == ".git":
		return j.pointsIntoTree(c.Path)
	case j.isGitDir(home):
		return j.isInert(c, home)
	}
	return !j.unreviewed[plan.Blob(c.After.Sum.String())] && j.wasCommitted(ctx, c.Path, c.After)
}

func (j *judge) hasDeparted(v version) bool {
	if j.departed == nil {
		j.departed = map[version]bool{}
		for _, c := range j.changes {
			if c.After == nil && j.after.Find(filepath.Dir(j.topOf(c.Path))) == nil {
				j.departed[j.versionOf(c.Path, c.Before)] = true
			}
		}
	}
	return j.departed[v]
}

// pointsIntoTree reports whether a .git file names a git directory whose own changes are judged.
func (j *judge) pointsIntoTree(path string) bool {
	dir, gitDir, found := git.FindWorkTree(j.after, path)
	return found && dir == filepath.Dir(path) && j.after.Find(gitDir).IsDir() && j.isGitDir(gitDir)
}

// isInert accepts what git init, git clone and git worktree add put in a git directory.
func (j *judge) isInert(c snapshot.Change, gitDir string) bool {
	content, err := j.after.Read(c.After)
	switch name := c.Path[len(gitDir)+1:]; {
	case err != nil:
		return false
	case name == "commondir":
		common, _ := history.CommonDir(gitDir)
		return common != gitDir && string(content) == "../..\n" && history.IsRepository(j.after.Find(common))
	case strings.HasPrefix(name, "config"):
		return c.Before == nil && git.ConfigIsInert(string(content), gitDir, func(workTree string) bool {
			return fstree.Within(filepath.Clean(workTree), j.Project) && j.after.Find(filepath.Clean(workTree)).IsDir()
		})
	default:
		return strings.HasSuffix(name, ".sample")
	}
}

// A place is a path as a repository from before the run knows it.
type place struct {
	*pastRepository
	common, head string
	name         string // in the work tree
}

// placeOf finds the work tree of path. A new clone is measured against the project.
func (j *judge) placeOf(ctx context.Context, path string) (place, bool) {
	common, head, name := j.locate(path)
	r, known := j.repositories[common]
	if !known {
		r = j.openRepository(ctx, common)
		j.repositories[common] = r
	}
	return place{r, common, head, name}, r != nil
}

func (j *judge) locate(path string) (common, head, name string) {
	dir, gitDir, found := git.FindWorkTree(j.after, path)
	if !found {
		return "", "", ""
	}
	if common, head = history.CommonDir(gitDir); !history.IsRepository(j.before.Find(common)) {
		_, gitDir, _ = git.FindWorkTree(j.before, j.Project+"/.git")
		common, head = history.CommonDir(gitDir)
	}
	return common, head, path[len(dir)+1:]
}

func (j *judge) openRepository(ctx context.Context, common string) *pastRepository {
	var paths []string
	for _, c := range j.changes {
		top := j.topOf(c.Path)
		if in, _, name := j.locate(top); in == common && !slices.Contains(paths, name) && len(paths) < maxPathspecs {
			paths = append(paths, name)
		}
	}
	r, err := j.before.Open(common)
	if err != nil {
		return nil
	}
	versions, _ := r.Versions(ctx, paths) // without them, more is held
	return &pastRepository{r, versions, map[string][]string{}}
}

// wasCommitted reports whether a commit from before the run has e at path.
func (j *judge) wasCommitted(ctx context.Context, path string, e *snapshot.Entry) bool {
	at, ok := j.placeOf(ctx, path)
	if !ok {
		return false
	}
	has := func(mode string, content []byte) bool {
		return at.versions[repo.Version{Path: at.name, Mode: mode, Object: at.BlobName(content)}]
	}
	if e.IsLink() {
		return has("120000", []byte(e.Target))
	}
	mode := "100644"
	if e.Mode&0o100 != 0 {
		mode = "100755"
	}
	content, err := j.after.Read(e)
	return err == nil && (has(mode, content) || has(mode, bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))))
}

// checkedOutWithout reports whether the work tree of path now stands on a commit from
// before the run that lacks it.
func (j *judge) checkedOutWithout(ctx context.Context, path string) bool {
	at, _ := j.placeOf(ctx, path)
	bases, known := at.bases[at.head]
	if !known {
		bases = j.basesOf(ctx, at)
		at.bases[at.head] = bases
	}
	return slices.ContainsFunc(bases, func(base string) bool {
		objects, err := at.Lookup(ctx, base+"^{commit}", base+":"+at.name)
		return err == nil && objects[0] != "" && objects[1] == ""
	})
}

func (j *judge) basesOf(ctx context.Context, at place) []string {
	now, err := j.after.Open(at.common)
	if err != nil {
		return nil
	}
	defer now.Close()
	old, _ := at.Refs(ctx)
	bases, _ := now.Bases(ctx, at.head, old) // without them, more is held
	return bases
}
