package workspace

import (
	"context"
	"errors"
	"os"

	"sbx/internal/audit"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// Scratch shows a directory of sbx's own in the project's place. It starts empty,
// and what a command writes stays there for the next.
type Scratch struct {
	Dir      string
	Writable bool
}

// Prepare implements Workspace.
func (s Scratch) Prepare(_ context.Context, p plan.Project) (sandbox.Layout, error) {
	mount := launcher.Mount{Kind: launcher.ReadOnly, Path: p.Root, Source: s.Dir}
	if s.Writable {
		mount.Kind = launcher.Writable
	}
	return sandbox.Layout{Mounts: []launcher.Mount{mount}}, EnsureDir(s.Dir)
}

// Collect implements Workspace. Nothing is brought back.
func (Scratch) Collect(context.Context, audit.RunID) error { return nil }

// EnsureDir makes a private directory, or restores its mode after a command that changed it.
func EnsureDir(dir string) error { return errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)) }
