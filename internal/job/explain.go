package job

import (
	"cmp"
	"context"
	"slices"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/protect"
	"sbx/internal/sandbox"
)

// An Explanation is what a job would be able to do.
type Explanation struct {
	sandbox.View
	Protected protect.Found
	Rules     *allowlists.Set // nil without a network

	// Obstacle, if not nil, is why the job would not start all the same.
	Obstacle error
}

// Explain writes nothing and runs nothing, not even the user's commands that print a secret.
func Explain(ctx context.Context, j Job) (e Explanation, err error) {
	var notices []string
	j.Notice = func(text string) { notices = append(notices, text) }
	if j.Profile.Mode != config.Off {
		if e.Rules, err = allowlists.Load(j.ruleSource()); err != nil {
			return e, err
		}
	}
	request := j.request()
	request.DryRun, request.Replaced = true, j.Profile.Stage != "" || j.Profile.Inbox
	setup, err := resolve(ctx, request)
	if err != nil {
		return e, err
	}
	if e.Protected, err = setup.Scope().Find(); err != nil {
		return e, err
	}
	e.View, err = setup.View()
	e.Differences = slices.Concat(j.Profile.Notices, e.Rules.Notices(), notices, e.Differences)
	e.Obstacle = cmp.Or(checkProgram(setup), checkAPI(setup, j.Profile, e.Rules))
	return e, err
}
