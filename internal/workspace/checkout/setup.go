package checkout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"sbx/internal/audit"
	"sbx/internal/fstree"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
	"sbx/internal/statefile"
	"sbx/launcher"
)

// A Setup is the workspace of the command that prepares a new checkout, as by
// installing its dependencies. What that adds is no work, until somebody changes it.
type Setup struct {
	Checkout *Checkout
	before   map[string]bool
}

// setupRecord is the content of setupFile.
type setupRecord struct {
	Version int         `json:"version"`
	Added   []addedPath `json:"added"`
}

type addedPath struct {
	Path  []byte `json:"path"` // need not be UTF-8
	Stamp string `json:"stamp"`
}

// Prepare implements workspace.Workspace. Until Finish, the checkout counts as incomplete.
func (s *Setup) Prepare(ctx context.Context, p plan.Project) (sandbox.Layout, error) {
	c := s.Checkout
	s.before = map[string]bool{}
	err := c.create(ctx)
	if err == nil {
		err = c.walk(".", func(path string, _ fs.DirEntry) (descend bool) {
			s.before[path] = true
			return path != ".git"
		})
	}
	if err != nil {
		return sandbox.Layout{}, fmt.Errorf("cannot make the checkout: %w", err)
	}
	return c.layout(p.Root, launcher.Writable, nil), nil
}

// Collect implements workspace.Workspace.
func (*Setup) Collect(context.Context, audit.RunID) error { return nil }

// Finish notes what the command added, and makes the checkout ready for the next.
func (s *Setup) Finish() error {
	c, record := s.Checkout, setupRecord{Version: 1}
	var added []string
	err := c.walk(".", func(path string, _ fs.DirEntry) (descend bool) {
		if !s.before[path] && !strings.ContainsAny(path, "\r\n") {
			added = append(added, path)
			record.Added = append(record.Added, addedPath{[]byte(path), c.stamp(path)})
		}
		return s.before[path] && path != ".git"
	})
	if err := errors.Join(err, statefile.WriteJSON(c.path(setupFile), record)); err != nil {
		return err
	}
	// This keeps them out of the command's own `git add -A`. Pack does not read it.
	if root, err := os.OpenRoot(c.Tree()); err == nil {
		defer root.Close()
		_ = errors.Join(root.MkdirAll(".git/info", 0o755), statefile.WriteIn(root, ".git/info/exclude", 0o644, func(f *os.File) error {
			_, err := f.Write(excludeFile(added))
			return err
		}))
	}
	return c.markReady()
}

// unchangedSetup returns the paths that a Setup added, and that are as it left them.
func (c *Checkout) unchangedSetup() (paths []string, err error) {
	record, err := statefile.ReadJSON[setupRecord](c.path(setupFile), 1)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, added := range record.Added {
		if path := string(added.Path); added.Stamp != "" && c.stamp(path) == added.Stamp {
			paths = append(paths, path)
		}
	}
	return paths, err
}

// stamp sums up the files at or below top, less what using them leaves there. It is "" if some cannot be seen.
func (c *Checkout) stamp(top string) string {
	sum := sha256.New()
	var statErr error
	err := c.walk(top, func(path string, entry fs.DirEntry) (descend bool) {
		if slices.Contains([]string{"__pycache__", ".cache", ".vite", ".vite-temp", ".lock"}, entry.Name()) {
			return false
		} else if !entry.IsDir() {
			info, err := fstree.Lstat(c.Tree() + "/" + path)
			statErr = errors.Join(statErr, err)
			fmt.Fprintln(sum, path, info.Mode, info.Size, info.Changed, info.ID)
		}
		return true
	})
	if err != nil || statErr != nil {
		return ""
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// walk visits top, and what is below each directory for which visit says so. It follows no link.
func (c *Checkout) walk(top string, visit func(path string, entry fs.DirEntry) (descend bool)) error {
	root, err := os.OpenRoot(c.Tree())
	if err != nil {
		return err
	}
	defer root.Close()
	if info, err := root.Lstat(top); err != nil || !info.IsDir() {
		if err == nil {
			visit(top, fs.FileInfoToDirEntry(info))
		}
		return err
	}
	return fs.WalkDir(root.FS(), top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !visit(path, entry) && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
}

// excludeFile returns git's patterns for exactly those paths.
func excludeFile(paths []string) (text []byte) {
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `)
	for _, path := range paths {
		text = append(text, "/"+escape.Replace(path)+"\n"...)
	}
	return text
}
