package inplace

import (
	"bytes"
	"context"
	"crypto/sha256"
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
	changes       []snapshot.Change // to protected paths
	reviews

	repositories map[string]*pastRepository // by common directory; nil if git cannot read it
	inGoneDirs   map[version]bool           // the files of directories that are gone
	merges       int                        // tried so far
}

// reviews are what the user has made of earlier held changes.
type reviews struct {
	accepted map[write]bool
	refused  map[plan.Blob]bool // or not yet answered; a run may have committed such content
	unknown  bool
}

// A write is some content at a path.
type write struct {
	path string
	blob plan.Blob
}

// A pastRepository is a repository as it was before the run.
type pastRepository struct {
	*history.Repository
	versions map[string][]repo.Version
	paths    []string                     // the protected ones that changed
	bases    map[string][]map[string]bool // by HEAD's name: which of those files each old commit has on which it stands after the run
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
	dir := filepath.Dir(top)
	switch {
	case c.Before == nil && c.After.IsDir(), c.After == nil && c.Before.IsDir():
		return true
	case c.After == nil && (!j.after.Find(dir).IsDir() || filepath.Base(top) == ".git"):
		return true // it went with the directory that it was for
	case c.After == nil:
		return j.wasCommitted(ctx, c.Path, c.Before) && j.checkedOutWithout(ctx, c.Path)
	case !c.After.IsSaved() || c.After.IsDir():
		return false
	case c.After.IsFile() && j.accepted[write{c.Path, plan.Blob(c.After.Sum.String())}]:
		return true
	case c.After.IsFile() && j.before.Find(dir) == nil && j.wasInGoneDir(j.versionOf(c.Path, c.After)):
		return true // it moved with that directory
	case filepath.Base(c.Path) == ".git":
		return j.pointsIntoTree(c.Path)
	case j.isGitDir(dir):
		return j.isInert(c, dir)
	}
	content, _ := j.after.Read(c.After) // what cannot be read was not committed either
	return !j.wasRefused(content) && (j.wasCommitted(ctx, c.Path, c.After) || j.isMerge(ctx, c))
}

// wasRefused takes no account of line ends, as git may not.
func (j *judge) wasRefused(content []byte) bool {
	unix := withUnixLineEnds(content)
	return j.unknown || slices.ContainsFunc([][]byte{content, unix, bytes.ReplaceAll(unix, []byte("\n"), []byte("\r\n"))}, func(form []byte) bool {
		return j.refused[plan.Blob(snapshot.Sum(sha256.Sum256(form)).String())]
	})
}

func withUnixLineEnds(text []byte) []byte {
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}

func (j *judge) wasInGoneDir(v version) bool {
	if j.inGoneDirs == nil {
		j.inGoneDirs = map[version]bool{}
		for _, c := range j.changes {
			if c.After == nil && j.after.Find(filepath.Dir(j.topOf(c.Path))) == nil {
				j.inGoneDirs[j.versionOf(c.Path, c.Before)] = true
			}
		}
	}
	return j.inGoneDirs[v]
}

// pointsIntoTree reports whether a .git file names a git directory whose own changes are judged.
func (j *judge) pointsIntoTree(path string) bool {
	dir, gitDir, found := git.FindWorkTree(j.after, path)
	was := j.before.Find(gitDir) // if that was no git directory yet, nobody has judged its config
	return found && dir == filepath.Dir(path) && j.after.Find(gitDir).IsDir() && j.isGitDir(gitDir) && (was == nil || isGitDirEntry(was))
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

// A repoPath is a path as a repository from before the run knows it.
type repoPath struct {
	*pastRepository
	common, head string
	name         string // in the work tree
}

// repoPathOf finds the work tree of path. A new clone is measured against the project.
func (j *judge) repoPathOf(ctx context.Context, path string) (repoPath, bool) {
	common, head, name := j.locate(path)
	r, known := j.repositories[common]
	if !known {
		r = j.openRepository(ctx, common)
		j.repositories[common] = r
	}
	return repoPath{r, common, head, name}, r != nil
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
	return &pastRepository{r, versions, paths, map[string][]map[string]bool{}}
}

// wasCommitted reports whether a commit from before the run has e at path.
func (j *judge) wasCommitted(ctx context.Context, path string, e *snapshot.Entry) bool {
	at, ok := j.repoPathOf(ctx, path)
	if !ok {
		return false
	}
	has := func(mode string, content []byte) bool {
		return slices.Contains(at.versions[at.name], repo.Version{Mode: mode, Object: at.BlobName(content)})
	}
	if e.IsLink() {
		return has("120000", []byte(e.Target))
	}
	mode := "100644"
	if e.Mode&0o100 != 0 {
		mode = "100755"
	}
	content, err := j.after.Read(e)
	return err == nil && (has(mode, content) || has(mode, withUnixLineEnds(content)))
}

// checkedOutWithout reports whether the work tree of path now stands on a commit from
// before the run that lacks it.
func (j *judge) checkedOutWithout(ctx context.Context, path string) bool {
	at, _ := j.repoPathOf(ctx, path)
	bases, known := at.bases[at.head]
	if !known {
		bases = j.basesOf(ctx, at)
		at.bases[at.head] = bases
	}
	asked := fstree.WithinAny(at.name, at.paths)
	return asked && slices.ContainsFunc(bases, func(files map[string]bool) bool { return !files[at.name] })
}

// basesOf leaves out what git cannot tell, so that more is held.
func (j *judge) basesOf(ctx context.Context, at repoPath) (bases []map[string]bool) {
	now, err := j.after.Open(at.common)
	if err != nil {
		return nil
	}
	defer now.Close()
	old, _ := at.Refs(ctx)
	commits, _ := now.Bases(ctx, at.head, old)
	for _, commit := range commits {
		if files, err := at.Files(ctx, commit, at.paths); err == nil {
			bases = append(bases, files)
		}
	}
	return bases
}
