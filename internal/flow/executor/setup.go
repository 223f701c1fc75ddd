package executor

import (
	"context"
	"fmt"
	"strings"

	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/workspace/checkout"
)

// setUp makes the checkout with the profile's setup, before the first stage that sees it.
// The setup has a command stage's access, and is logged in that stage's records.
func (e *Executor) setUp(ctx context.Context, before spec.Stage, records *records, activity func(string)) error {
	line := e.options.Template.Profile.Setup
	target, isRepo := e.target.(*repoTarget)
	if line == "" || !isRepo || before.Workspace != spec.Repo || target.checkout.Ready() {
		return nil
	}
	records.log.Note("setup", line)
	activity("setup: $ " + line)
	stage := spec.Stage{Name: "setup", Role: spec.Command, Workspace: spec.Repo, Writes: true, Timeout: before.Timeout}
	j, err := e.job(ctx, stage, shellCommand(line), "")
	if err != nil {
		return err
	}
	setup := &checkout.Setup{Checkout: &target.checkout}
	j.Workspace = setup
	result, err := e.runJob(ctx, j, job.AgentOptions{Log: records.log})
	if result.ID != "" {
		records.saveRequests(result.ID)
	}
	switch {
	case result.Exit.Stopped || ctx.Err() != nil:
		return stopped(ctx)
	case err != nil:
		return fmt.Errorf("cannot run the setup: %w", err)
	case result.Status != job.Done:
		cause := strings.TrimSuffix(fmt.Sprintf("exit code %d: %s", result.Code, result.LastStderr), ": ")
		return hint.With(fmt.Errorf("the setup failed: %s", cause),
			fmt.Sprintf("mend the profile's `setup`, or allow the hosts that it needs, which `sbx show %s` lists", result.ID))
	}
	return setup.Finish()
}
