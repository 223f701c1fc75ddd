package site

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

const (
	outputsName = "outputs"

	// maxEntries bounds the mounts of a data room that has no outputs folder.
	maxEntries = 2000
)

// A room is the subject of a flow over a folder of data.
type room struct {
	job     job.Job
	dir     string // the site's
	project plan.Project
}

func openRoom(o Options) (*room, error) {
	project, err := sandbox.DescribeProject(o.Job.Paths, o.Target)
	if err != nil {
		return nil, err
	}
	r := &room{o.Job, o.Dir, project}
	if _, err := r.entriesToMount(); err != nil {
		return nil, err
	}
	return r, ensure(r.outputs())
}

// outputs is what tasks take for the data room's own.
func (r *room) outputs() string { return filepath.Join(r.dir, outputsName) }

// origin gives a git folder without settings: nothing among the data is read as such.
func (r *room) origin(home string) *sandbox.Origin {
	return &sandbox.Origin{Dir: r.project.Root, GitDir: r.dir, Home: home}
}

func (r *room) folders() []string { return []string{r.project.Root} }

// entriesToMount returns nil if the data room can be shown whole, since it has a
// folder on which to mount the outputs.
func (r *room) entriesToMount() ([]fs.DirEntry, error) {
	outputs := filepath.Join(r.project.Root, outputsName)
	switch info, err := os.Lstat(outputs); {
	case err == nil && !info.IsDir():
		return nil, hint.With(fmt.Errorf("%s is not a folder, and the flow's results go there", outputs), "rename it")
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	entries, err := os.ReadDir(r.project.Root)
	if len(entries) > maxEntries {
		err = hint.With(fmt.Errorf("%s has more than %d entries, and no folder for the results", r.project.Root, maxEntries), "create "+outputs)
	}
	return append([]fs.DirEntry{}, entries...), err
}

func (r *room) layout(_ context.Context, at string, kind launcher.MountKind) (layout sandbox.Layout, err error) {
	entries, err := r.entriesToMount()
	if err == nil && entries != nil {
		layout.Mounts, err = r.frame(at, entries)
	}
	layout.Mounts = append(layout.Mounts, launcher.Mount{Kind: kind, Path: filepath.Join(at, outputsName), Source: r.outputs()})
	return layout, errors.Join(err, ensure(r.outputs()))
}

// frame shows the entries one by one on a folder of mount points, which has one
// for the outputs too. So nothing is made in the user's folder.
func (r *room) frame(at string, entries []fs.DirEntry) ([]launcher.Mount, error) {
	frame := filepath.Join(r.dir, "frame")
	err := errors.Join(os.RemoveAll(frame), os.MkdirAll(filepath.Join(frame, outputsName), 0o700))
	mounts := []launcher.Mount{{Kind: launcher.ReadOnly, Path: at, Source: frame}}
	for _, entry := range entries {
		source, point := filepath.Join(r.project.Root, entry.Name()), filepath.Join(frame, entry.Name())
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
			continue // a socket or a pipe is no data
		}
		mounts = append(mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: filepath.Join(at, entry.Name()), Source: source})
	}
	return mounts, err
}
