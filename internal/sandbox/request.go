// Package sandbox works out what a command sees, as plain data. It starts nothing.
//
// Each step needs the result of the one before, so their order cannot be wrong:
//
//	access, err := sandbox.NewAccess(request) // the paths that the profile grants and hides
//	setup, err := access.Resolve(ctx)         // variables, secrets and the agent's settings
//	spec, err := setup.Spec(prepared)         // all mounts, with the workspace's
//
// All three only read the host, though Resolve runs the user's commands that
// print a secret. What must be written before a start is in host.go.
package sandbox

import (
	"sbx/allowlists"
	"sbx/internal/config"
)

// A Request is a command, and all that decides what it may see.
type Request struct {
	config.Settings
	Command []string
	Environ []string // the host's variables

	// Replaced says that a workspace takes the project's place. The sandbox then
	// gets no way to write the real tree or its git directory.
	Replaced bool

	// Origin, if set, says that the workspace is a repository of its own.
	Origin *Origin

	// Helper says that the command is sbx's own, and must see a checkout as it
	// is: a hidden file would look changed.
	Helper bool

	// DryRun says that nothing will be started, so the commands that print a secret are not run.
	DryRun bool

	// Rules are those in force, of which an agent is told. They are nil without a network.
	Rules *allowlists.Set

	Withhold Withhold
	Terminal bool // a person sees the command's output

	// Notice reports what the user should know but does not stop the run.
	Notice func(string)
}

// Withhold takes variables away from those that the profile passes.
type Withhold struct {
	Names       []string
	AgentKeys   bool // those that hold an agent's key
	AllButAgent bool // all that the agent does not need to reach its model
}
