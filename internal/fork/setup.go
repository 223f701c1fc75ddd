package fork

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/audit"
	"sbx/internal/job"
	"sbx/internal/sandbox"
	"sbx/internal/workspace/checkout"
)

// setupScript runs its argument. Only where overlays fail is there anything to copy first.
const setupScript = `[ ! -d ` + sandbox.CachesAt + ` ] || cp -a ` + sandbox.CachesAt + `/. "$HOME" || exit; exec /bin/sh -c "$1"`

// setUp runs the profile's setup, if it has one, in the new checkout of j. The checkout
// is fit for j only if the Status is Done.
func (f *fork) setUp(ctx context.Context, j job.Job, c *checkout.Checkout) (job.AgentResult, error) {
	if j.Profile.Setup == "" {
		return job.AgentResult{Status: job.Done}, nil
	}
	f.log.Note("setup", j.Profile.Setup)
	f.showActivity("setting up")
	setup := &checkout.Setup{Checkout: c}
	j.Workspace, j.Command = setup, []string{"/bin/sh", "-c", setupScript, "setup", j.Profile.Setup}
	j.Profile.Name += " (setup)"
	j.Role, j.Profile.Agent, j.Profile.Retry = audit.RoleSetup, "", 0
	j.Withhold.Names = f.credentialVariables()

	result, err := job.RunAgent(ctx, j, job.AgentOptions{Log: f.log, OnOutput: f.showActivity, OnDenied: f.onDenied})
	if err == nil && result.Status == job.Done {
		err = setup.Finish()
	}
	if err != nil {
		result.Status, err = job.Failed, fmt.Errorf("cannot run the setup: %w", err)
	}
	return result, err
}

// endAfterSetup records a fork whose setup did not succeed.
func (f *fork) endAfterSetup(result job.AgentResult, err error) {
	f.saveResult(result, checkout.Work{})
	if cause := failureCause(result, f.batch.options.Job.Profile.Timeout); err != nil {
		f.fail(err)
	} else if cause != "" {
		f.fail(fmt.Errorf("the setup failed: %s", strings.TrimSuffix(cause+": "+result.LastStderr, ": ")))
	}
	f.batch.remove(f.dir)
	f.end(audit.ForkStatus(result.Status))
}

// noticeMissingDependencies names a likely cause of a failed check.
func (r *batchRun) noticeMissingDependencies() {
	for _, name := range []string{"node_modules", ".venv", "venv"} {
		if _, err := os.Lstat(filepath.Join(r.repo.Dir, name)); err == nil {
			r.options.Job.Notice("a check has no " + name + " unless that is committed; to install it, add --setup COMMAND")
			return
		}
	}
}
