package box

import (
	"context"
	"fmt"
	"os"
	"time"

	"sbx/internal/job"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// Lasting returns the layout of a checkout in t.Dir that serves one command after
// another, and makes that checkout unless a finished one is there. Like Collect,
// it needs the task's Repo, Start, Branch and Dir.
func Lasting(ctx context.Context, template job.Job, t Task, at string, kind launcher.MountKind) (sandbox.Layout, error) {
	f := folder(t.Dir)
	layout := sandbox.Layout{Mounts: append(objectMounts(t), launcher.Mount{Kind: kind, Path: at, Source: f.checkout()})}
	if kind == launcher.ReadOnly { // git-lfs needs a place to write, even for `git status`
		layout.Env = map[string]string{"GIT_CONFIG_PARAMETERS": "'lfs.storage=/tmp/sbx-lfs'"}
	}
	if _, err := os.Lstat(f.stamp()); !os.IsNotExist(err) {
		return layout, err
	}
	if err := Remove(t.Dir); err != nil {
		return layout, err
	}
	err := t.Repo.Checkout(ctx, t.Start, f.checkout(), t.Branch, objectsAt)
	if err == nil {
		err = (&Local{template: template}).smudge(ctx, t)
	}
	if err != nil {
		return layout, fmt.Errorf("cannot make the checkout: %w", err)
	}
	return layout, os.WriteFile(f.stamp(), nil, 0o600)
}

// LastingDir returns where on the host that checkout is.
func LastingDir(t Task) string { return folder(t.Dir).checkout() }

// Collect brings back the work in a lasting checkout, which stays as it is. The
// same work gives the same commit, since that is dated when the checkout was made.
func Collect(ctx context.Context, template job.Job, t Task) (Outcome, error) {
	if stamp, err := os.Lstat(folder(t.Dir).stamp()); err == nil {
		date := stamp.ModTime().UTC().Format(time.RFC3339)
		t.Env = map[string]string{"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
	}
	return (&Local{template: template}).Salvage(ctx, t)
}
