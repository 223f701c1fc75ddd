package fork

import (
	"context"
	"fmt"
	"strings"

	"sbx/internal/agent/headless"
	"sbx/internal/audit"
	"sbx/internal/fork/box"
	"sbx/internal/job"
	"sbx/internal/repo"
)

// check runs the order's check on the fork's branch. The checkout and the home
// are new, so only what was committed counts, and no agent's login is there.
func (f *fork) check(ctx context.Context) {
	f.log.Note("check", f.batch.order.Check)
	f.show("checking", func(*audit.Fork) {})

	t := f.checkTask()
	stdout, stderr := f.lines("output"), f.lines("stderr")
	t.Stdout, t.Stderr = stdout, stderr
	outcome, err := f.batch.backend.Run(ctx, t)
	stdout.Flush()
	stderr.Flush()
	f.batch.remove(t.Dir)

	switch {
	case outcome.Stopped:
		f.log.Note("check", "stopped")
		return
	case err != nil:
		f.fail(fmt.Errorf("cannot run the check: %w", err))
		return
	case outcome.TimedOut:
		outcome.Code = job.ExitTimeout
	}
	f.log.Note("check", fmt.Sprintf("exited with code %d", outcome.Code))
	f.save(func(row *audit.Fork) { row.CheckExit = &outcome.Code })
}

func (f *fork) checkTask() box.Task {
	t := f.task()
	t.Name, t.Dir, t.Discard = t.Name+" (check)", f.dir+"-check", true
	t.Start.Commit = repo.Commit(f.row.Tip)

	// A key from --env or --env-file is concealed only from an agent, but the
	// check runs code that the agent wrote. The empty value keeps the key out
	// of the sandbox, and unset keeps tests from taking that value for one.
	line := f.batch.order.Check
	if names := credentialVariables(f.request.Agent); len(names) > 0 {
		for _, name := range names {
			t.Env[name] = ""
		}
		line = "unset " + strings.Join(names, " ") + "; " + line
	}
	t.Command = []string{"/bin/sh", "-c", line}
	return t
}

// credentialVariables returns the names under which an agent can be given its key.
func credentialVariables(a headless.Agent) []string {
	switch a {
	case headless.Claude:
		return []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"}
	case headless.Codex:
		return []string{"CODEX_API_KEY", "OPENAI_API_KEY"}
	}
	return nil
}
