package repo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"sbx/internal/git"
)

// ObjectsPath is where a checkout expects s.Objects[i]: at objectsAt/i, or if
// objectsAt is "" where it is on the host.
func (s Start) ObjectsPath(objectsAt string, i int) string {
	if objectsAt == "" {
		return s.Objects[i]
	}
	return filepath.Join(objectsAt, strconv.Itoa(i))
}

// Checkout makes a repository in dir, which must be new or empty, with branch
// checked out at s, and r's tags. It has no objects of its own, and nothing of the
// user's config, hooks or remotes.
func (r *Repo) Checkout(ctx context.Context, s Start, dir, branch, objectsAt string) error {
	if err := errors.Join(r.checkCommits(s.Commit), checkRef(branch)); err != nil {
		return err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil {
		return err
	} else if len(entries) > 0 {
		return fmt.Errorf("cannot check out into %q, which is not empty", dir)
	}
	gitDir := filepath.Join(dir, ".git")
	tags, err := r.Tags(ctx)
	if err != nil {
		return err
	}
	if err := r.writeGitDir(s, gitDir, branch, tags); err != nil {
		return err
	}
	if err := r.writeTree(ctx, s, dir); err != nil {
		return err
	}
	// This comes last, because the paths are those inside the sandbox.
	var alternates strings.Builder
	for i := range s.Objects {
		alternates.WriteString(quote(s.ObjectsPath(objectsAt, i)) + "\n")
	}
	return os.WriteFile(filepath.Join(gitDir, "objects/info/alternates"), []byte(alternates.String()), 0o666)
}

// writeGitDir does the work of `git init` and `git branch` without their processes.
func (r *Repo) writeGitDir(s Start, gitDir, branch, tags string) error {
	format := "[core]\n\trepositoryformatversion = 0\n"
	if r.sha256 {
		format = "[extensions]\n\tobjectformat = sha256\n[core]\n\trepositoryformatversion = 1\n"
	}
	files := map[string]string{
		"HEAD":         "ref: " + heads + branch + "\n",
		"config":       format + "\tbare = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n",
		heads + branch: string(s.Commit) + "\n",
	}
	if tags != "" {
		files["packed-refs"] = tags
	}
	if len(s.Shallow) > 0 {
		var lines strings.Builder
		for _, commit := range s.Shallow {
			lines.WriteString(string(commit) + "\n")
		}
		files["shallow"] = lines.String()
	}
	for _, dir := range []string{"objects/info", filepath.Dir(heads + branch)} {
		if err := os.MkdirAll(filepath.Join(gitDir, dir), 0o777); err != nil {
			return err
		}
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(gitDir, name), []byte(text), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// writeTree has git write the files and the index, with none of the user's settings.
func (r *Repo) writeTree(ctx context.Context, s Start, dir string) error {
	gitDir := filepath.Join(dir, ".git")
	env := []string{
		"GIT_DIR=" + gitDir, alternatesEnv(s.Objects...),
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1", "HOME=/dev/null", "XDG_CONFIG_HOME=/dev/null",
	}
	if _, err := r.run(ctx, command{dir: dir, env: env, args: []string{"read-tree", "--reset", "-u", string(s.Commit)}}); err != nil {
		return err
	}
	return git.Backdate(dir)
}
