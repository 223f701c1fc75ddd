package fork

import (
	"cmp"
	"context"
	"fmt"

	"sbx/internal/agent/headless"
	"sbx/internal/audit"
	"sbx/internal/job"
	"sbx/internal/repo"
)

// check runs the batch's check on the fork's branch. The checkout and the home
// are new, so only what was committed counts, and no agent's login is there.
func (f *fork) check(ctx context.Context) {
	start := f.batch.start
	start.Commit = repo.Commit(f.row.Tip)
	j, c := f.newJob(f.dir+"-check", start)
	c.Unwanted = true
	j.Profile.Name += " (check)"
	j.Role, j.Profile.Agent, j.Profile.Retry = audit.RoleCheck, "", 0
	j.Command = []string{"/bin/sh", "-c", f.batch.options.Check}
	// A key from --env or --env-file is concealed only from an agent, but the
	// check runs code that the agent wrote.
	j.Withhold.Names = f.credentialVariables()

	result, err := f.setUp(ctx, j, c)
	if result.Status == job.Done {
		f.log.Note("check", f.batch.options.Check)
		f.showActivity("checking")
		result, err = job.RunAgent(ctx, j, job.AgentOptions{Log: f.log, OnOutput: f.showActivity})
	}
	f.batch.remove(c.Dir)
	switch {
	case result.Status == job.Stopped:
		f.log.Note("check", "stopped")
	case err != nil:
		f.fail(fmt.Errorf("cannot run the check: %w", err))
	default:
		f.log.Note("check", fmt.Sprintf("exited with code %d", result.Code))
		f.save(func(row *audit.Fork) { row.CheckExit = &result.Code })
		if result.Code != 0 && j.Profile.Setup == "" {
			f.batch.suggestSetup.Do(f.batch.noticeMissingDependencies)
		}
	}
}

// credentialVariables returns the names under which the fork's agent can be given its key.
func (f *fork) credentialVariables() []string {
	switch cmp.Or(f.request.Agent, headless.Agent(f.batch.options.Job.Profile.Agent)) {
	case headless.Gemini:
		return []string{"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_ACCESS_TOKEN"}
	case headless.Claude:
		return []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"}
	case headless.Codex:
		return []string{"CODEX_API_KEY", "OPENAI_API_KEY"}
	}
	return nil
}
