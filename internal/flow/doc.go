// Package flow takes a goal through a series of sandboxed stages, and stops at
// gates for a person's approval.
//
// Start at [Runner.Start] and [Runner.Resume]. Both end in the loop of advance.go,
// which saves the flow after each step. A flow's directory holds all its state, so
// any process can [Approve] its gate or resume it.
//
// This package decides what happens next, and prints nothing. The rest is below it:
//
//   - spec reads the file that describes a flow;
//   - executor runs a stage as a job, and delivers the work;
//   - handoff has the documents that stages pass on, and the prompts;
//   - policy checks the shell commands that a planner asks for.
package flow
