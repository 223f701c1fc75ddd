// Package workspace holds what a command can find at the project's path in place
// of the project itself, and brings its work back: a stage gives a plan, and a
// checkout gives git objects.
package workspace

import (
	"context"

	"sbx/internal/audit"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
)

// A Workspace takes the project's place for one job. With one, neither the
// command nor the job writes to the real tree or to its git directory.
type Workspace interface {
	// Prepare makes the workspace. It is called once the job's settings are
	// known to be sound, since a copy can take long.
	Prepare(ctx context.Context, p plan.Project) (sandbox.Layout, error)

	// Collect brings back the command's work, and keeps what it cannot bring
	// back. It follows every Prepare, even one that failed, once the sandbox is
	// gone. The ID is empty if the run never began. What it brought back is for
	// the workspace's maker to read from it.
	Collect(ctx context.Context, run audit.RunID) error
}

// A Planner is a Workspace whose work becomes plans.
type Planner interface {
	// Plans returns the IDs of those that Collect has submitted.
	Plans() []string
}
