package box

import (
	"context"
	"os"

	"sbx/internal/run"
	"sbx/launcher"
)

// objectsAt is where a sandbox finds the repository's objects.
const objectsAt = launcher.OwnFolder + "/objects"

// A workspace shows a task's checkout to its command.
type workspace struct {
	task Task
}

// Prepare implements run.Workspace.
func (w *workspace) Prepare(context.Context, run.Project) (run.Layout, error) {
	f := folder(w.task.Dir)
	return run.Layout{Copy: f.checkout(), Mounts: objectMounts(w.task), Env: w.task.Env}, os.WriteFile(f.stamp(), nil, 0o600)
}

func objectMounts(t Task) (mounts []launcher.Mount) {
	if dir := t.Repo.LFSObjects(); dir != "" { // git-lfs looks for it beside each alternate
		mounts = append(mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: objectsAt + "/lfs/objects", Source: dir})
	}
	for i, dir := range t.Start.Objects {
		at := t.Start.ObjectsPath(objectsAt, i)
		mounts = append(mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: at, Source: dir})
		// It names the others by the host's paths, of which git would complain each time.
		if _, err := os.Lstat(dir + "/info/alternates"); err == nil {
			mounts = append(mounts, launcher.Mount{Kind: launcher.Hidden, Path: at + "/info/alternates"})
		}
	}
	return mounts
}
