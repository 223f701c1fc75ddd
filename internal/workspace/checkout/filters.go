package checkout

import (
	"context"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/repo"
	"sbx/internal/text/printable"
	"sbx/launcher"
)

// smudge gives a new checkout the user's filters, runs them in a sandbox, and
// records those that work. The others' files stay as git stores them.
func (c *Checkout) smudge(ctx context.Context) error {
	filters, err := c.Repo.Filters(ctx, c.Start.Commit)
	if err != nil {
		return err
	}
	if err := configureFilters(filepath.Join(c.Tree(), ".git"), filters); err != nil {
		return err
	}
	working := slices.Clone(filters.Usable)
	// The user's global attributes may name a filter too.
	if len(filters.Named) > 0 || len(filters.Usable) > 1 || c.Repo.LFSObjects() != "" {
		script := Script{
			Command:   []string{"/bin/sh", "-c", filtersScript + smudgeScript, "smudge"},
			Workspace: scriptWorkspace{c, launcher.Writable, filterEnv(filters, working), nil},
		}
		var failed []byte
		stderr, err := c.run(ctx, script, func(r io.Reader) (err error) {
			failed, err = io.ReadAll(io.LimitReader(r, maxMessage))
			return err
		})
		if err != nil {
			return err
		}
		for name := range strings.FieldsSeq(string(failed)) {
			working = slices.DeleteFunc(working, func(other string) bool { return other == name })
			c.noticef("the git filter %s fails in a sandbox, so its files are checked out as they are stored, and changes to them are kept off the branch: %s",
				printable.Word(name), stderr)
		}
	}
	return os.WriteFile(c.path(filtersFile), []byte(strings.Join(working, " ")), 0o600)
}

// configureFilters writes to a git directory that no sandbox has used yet.
func configureFilters(gitDir string, filters repo.Filters) error {
	config, err := os.OpenFile(filepath.Join(gitDir, "config"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = config.WriteString(filters.Config)
	if err = errors.Join(err, config.Close()); err != nil || filters.Attributes == "" {
		return err
	}
	return errors.Join(os.Mkdir(filepath.Join(gitDir, "info"), 0o777), os.WriteFile(filepath.Join(gitDir, "info/attributes"), []byte(filters.Attributes), 0o666))
}

// workingFilters returns those that smudge recorded, and that are still set up.
func (c *Checkout) workingFilters(filters repo.Filters) []string {
	names, err := os.ReadFile(c.path(filtersFile))
	if err != nil {
		return []string{"lfs"} // nothing was smudged, and only LFS can tell its own output
	}
	return slices.DeleteFunc(strings.Fields(string(names)), func(name string) bool { return !slices.Contains(filters.Usable, name) })
}

func filterEnv(filters repo.Filters, usable []string) map[string]string {
	// The scripts put these names in a config file.
	escape := strings.NewReplacer(`\`, "_", `"`, "_", "\n", "_").Replace
	return map[string]string{
		"SBX_KNOWN": escape(strings.Join(filters.Known, " ")), "SBX_USABLE": strings.Join(usable, " "), "SBX_NAMED": strconv.FormatBool(len(filters.Named) > 0),
		"SBX_CONFIG": filters.Config, "SBX_ATTRIBUTES": filters.Attributes,
	}
}

// linkLFSObjects links the LFS objects of the command and of collect.sh into the
// directory beside the pack, unchecked. It makes that only if some are found or expected.
func (c *Checkout) linkLFSObjects(expected bool) error {
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	to := repo.LFSDir(packFile)
	if err := root.RemoveAll(to); err != nil {
		return err
	}
	if expected {
		if err := root.Mkdir(to, 0o700); err != nil {
			return err
		}
	}
	for _, store := range []string{scratchDir + "/.sbx-git/lfs/objects", treeDir + "/.git/lfs/objects"} {
		if info, err := root.Lstat(store); err != nil || !info.IsDir() {
			continue
		}
		err := fs.WalkDir(root.FS(), store, func(name string, entry fs.DirEntry, err error) error {
			if _, notHash := hex.DecodeString(path.Base(name)); err != nil || notHash != nil || !entry.Type().IsRegular() {
				return nil //nolint:nilerr // the host says so if it misses an object
			}
			if err := errors.Join(root.MkdirAll(to, 0o700), root.Link(name, path.Join(to, entry.Name()))); !errors.Is(err, fs.ErrExist) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
