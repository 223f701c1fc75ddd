package box

import (
	"context"
	"os"

	"sbx/internal/audit"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// objectsAt is where a sandbox finds the repository's objects.
const objectsAt = launcher.OwnFolder + "/objects"

// A workspace shows a task's checkout to its command.
type workspace struct {
	task Task
}

// Prepare implements workspace.Workspace.
func (w *workspace) Prepare(context.Context, plan.Project) (sandbox.Layout, error) {
	f := folder(w.task.Dir)
	return sandbox.Layout{Copy: f.checkout(), Mounts: objectMounts(w.task), Env: w.task.Env}, os.WriteFile(f.stamp(), nil, 0o600)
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

// Collect implements workspace.Workspace. Its maker brings the work back.
func (*workspace) Collect(context.Context, audit.RunID) error { return nil }
