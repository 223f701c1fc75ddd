// Package datadir is the workspace that users know as a data room: a directory of
// data that commands can read, with a private outputs/ that they can write.
//
// [Open] a [Dir], and run jobs in its [Dir.Workspace]. [Dir.Snapshot] then copies
// and describes the outputs, and [Dir.Deliver] puts a snapshot in the user's
// directory. Nothing is written there before that.
package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
	"sbx/internal/workspace"
	"sbx/launcher"
)

const (
	outputsName = "outputs"

	// maxEntries bounds the mounts for data that has no outputs directory.
	maxEntries = 2000
)

// A Dir is a directory of the user's data, and the outputs made from it so far.
// It serves one job after another.
type Dir struct {
	data    plan.Project
	workDir string
}

// Open returns the Dir for the data in root. It keeps its own files in workDir,
// where a later Open finds them again.
func Open(paths config.Paths, root, workDir string) (*Dir, error) {
	data, err := sandbox.DescribeProject(paths, root)
	if err != nil {
		return nil, err
	}
	d := &Dir{data, workDir}
	if _, _, err := d.inspect(); err != nil {
		return nil, err
	}
	return d, workspace.EnsureDir(d.outputsDir())
}

// Root returns the real path of the user's directory.
func (d *Dir) Root() string { return d.data.Root }

// Origin describes d to a job whose private home is home. Its GitDir has no git
// settings, so that no file among the data is read as such.
func (d *Dir) Origin(home string) *sandbox.Origin {
	return &sandbox.Origin{Dir: d.data.Root, GitDir: d.workDir, Home: home}
}

// Workspace shows the data read-only, with the outputs so far in outputs/.
func (d *Dir) Workspace(writeOutputs bool) workspace.Workspace {
	if writeOutputs {
		return mounted{d, launcher.Writable}
	}
	return mounted{d, launcher.ReadOnly}
}

// outputsDir is what commands see as outputs/.
func (d *Dir) outputsDir() string { return filepath.Join(d.workDir, outputsName) }

// mounted is a Dir as one job sees it.
type mounted struct {
	dir     *Dir
	outputs launcher.MountKind
}

// Prepare implements workspace.Workspace.
func (m mounted) Prepare(_ context.Context, p plan.Project) (layout sandbox.Layout, err error) {
	hasOutputs, entries, err := m.dir.inspect()
	if err == nil && !hasOutputs {
		layout.Mounts, err = m.dir.mountEach(p.Root, entries)
	}
	layout.Mounts = append(layout.Mounts, launcher.Mount{Kind: m.outputs, Path: filepath.Join(p.Root, outputsName), Source: m.dir.outputsDir()})
	return layout, errors.Join(err, workspace.EnsureDir(m.dir.outputsDir()))
}

// Collect implements workspace.Workspace. The outputs stay for the next job.
func (mounted) Collect(context.Context, audit.RunID) error { return nil }

// inspect reports whether the data has an outputs directory to mount on. If not,
// it returns the data's top-level entries.
func (d *Dir) inspect() (hasOutputs bool, entries []fs.DirEntry, err error) {
	outputs := filepath.Join(d.data.Root, outputsName)
	switch info, err := os.Lstat(outputs); {
	case err == nil && info.IsDir():
		return true, nil, nil
	case err == nil:
		return false, nil, hint.With(fmt.Errorf("%s is not a folder, and the flow's results go there", outputs), "rename it")
	case !errors.Is(err, fs.ErrNotExist):
		return false, nil, err
	}
	entries, err = os.ReadDir(d.data.Root)
	if len(entries) > maxEntries {
		err = hint.With(fmt.Errorf("%s has more than %d entries, and no folder for the results", d.data.Root, maxEntries), "create "+outputs)
	}
	return false, entries, err
}

// mountEach shows the entries one by one, on a directory of mount points that has
// one for the outputs too. So no mount point is made in the user's directory.
func (d *Dir) mountEach(at string, entries []fs.DirEntry) ([]launcher.Mount, error) {
	points := filepath.Join(d.workDir, "frame")
	err := errors.Join(os.RemoveAll(points), os.MkdirAll(filepath.Join(points, outputsName), 0o700))
	mounts := []launcher.Mount{{Kind: launcher.ReadOnly, Path: at, Source: points}}
	for _, entry := range entries {
		source, point := filepath.Join(d.data.Root, entry.Name()), filepath.Join(points, entry.Name())
		switch entry.Type() {
		case fs.ModeDir:
			err = errors.Join(err, os.Mkdir(point, 0o700))
		case 0:
			err = errors.Join(err, os.WriteFile(point, nil, 0o600))
		case fs.ModeSymlink:
			target, readErr := os.Readlink(source)
			err = errors.Join(err, readErr, os.Symlink(target, point))
			continue
		default:
			continue // a socket or a pipe is not data
		}
		mounts = append(mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: filepath.Join(at, entry.Name()), Source: source})
	}
	return mounts, err
}
