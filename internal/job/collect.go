package job

import (
	"context"
	"errors"
	"slices"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/backend/remote"
	"sbx/internal/protect"
	"sbx/internal/rules/advice"
	"sbx/launcher"
)

// collect ends the run, however far it got. err is why it got no further.
func (r *run) collect(ctx context.Context, err error) (Result, error) {
	if r.recorder == nil {
		err = errors.Join(err, r.finishInPlace(ctx))
		r.result.Code = ExitFailed
	} else {
		err = errors.Join(err, r.finishGuard(), r.finishInPlace(ctx), r.countRequests())
		r.result.Code = r.exitCode(err)
	}
	// A checkout whose work is still at its place has to stay, for that to be fetched into.
	if _, undelivered := errors.AsType[*remote.UndeliveredError](err); r.mustCollect && (!undelivered || r.Origin == nil) {
		collectErr := r.Workspace.Collect(ctx, r.result.ID)
		if collectErr != nil && r.result.Code == 0 {
			r.result.Code = ExitFailed
		}
		err = errors.Join(err, collectErr)
	}
	if r.recorder == nil {
		r.recordRefusal(ctx, err)
	} else {
		r.endRecord(err)
	}
	return r.result, errors.Join(err, r.close())
}

func (r *run) finishGuard() (err error) {
	r.result.Changes, err = r.guard.Finish()
	r.result.Blocked = r.guard.Blocked
	r.warnIf(r.recordChanges(r.result.ID, r.result.Changes))
	return err
}

func (r *run) recordChanges(id audit.RunID, changes []protect.Change) error {
	rows := make([]audit.ProtectedChange, len(changes))
	for i, c := range changes {
		rows[i] = audit.ProtectedChange{Path: c.Path, Change: string(c.Kind), MovedTo: c.MovedTo}
	}
	return r.log.RecordProtectedChanges(id, rows)
}

// ExitCode returns the one for an error that kept a command from running to its end.
func ExitCode(err error) int {
	switch {
	case errors.Is(err, launcher.ErrNotFound):
		return ExitNotFound
	case errors.Is(err, launcher.ErrNotExecutable):
		return ExitNotExecutable
	}
	return ExitFailed
}

func (r *run) exitCode(err error) int {
	switch result := r.result; {
	case err != nil:
		return ExitCode(err)
	case result.Exit.TimedOut:
		return ExitTimeout
	case result.Exit.Code == 0 && r.Profile.FailOnDeny && len(result.Denied)+result.Unlisted > 0:
		return ExitDenied
	}
	return r.result.Exit.Code
}

func (r *run) warnIf(err error) {
	if err != nil {
		r.Warn(err)
	}
}

// countRequests adds the run's requests to the result. A failure is an error
// only if the exit code depends on them.
func (r *run) countRequests() error {
	tally, err := r.log.Tally(r.result.ID)
	if err != nil && !r.Profile.FailOnDeny {
		r.Warn(err)
		return nil
	}
	rules := r.currentRules()
	r.result.Allowed, r.result.Unlisted, r.result.List = tally.Allowed, tally.Unlisted, advice.ListOf(rules, r.Profile.Binding.List != "")
	for _, d := range mergeByTarget(tally.Denied) {
		r.result.Denied = append(r.result.Denied, Denial{d, advise(rules, d, r.result.List)})
	}
	return err
}

func advise(rules *allowlists.Set, d audit.Denial, list advice.List) advice.Explanation {
	if d.Reason == allowlists.ReasonCredential {
		return advice.Explanation{Note: "a request carried a credential other than its secret; if that is yours, use --foreign-credentials"}
	}
	query, reason := allowlists.Query{Target: d.Target}, d.Reason
	if path, err := allowlists.ParsePath(d.Path); err == nil && d.Method != "" && d.Reason != allowlists.ReasonPrivateAddress {
		query.Request, reason = &allowlists.Request{Method: d.Method, Path: path}, allowlists.ReasonRequest
	}
	return advice.Explain(rules, query, reason, list)
}

// mergeByTarget leaves one denial a target, with its most frequent reason. Look-ups
// count towards a connection to their host, if there was one.
func mergeByTarget(denials []audit.Denial) (merged []audit.Denial) {
	for _, lookups := range []bool{false, true} {
		for _, d := range denials {
			if (d.Target.Port() == 0) != lookups {
				continue
			}
			i := slices.IndexFunc(merged, func(old audit.Denial) bool {
				return old.Target == d.Target || lookups && old.Target.Host() == d.Target.Host()
			})
			if i < 0 {
				merged = append(merged, d)
			} else {
				merged[i].Count += d.Count
			}
		}
	}
	slices.SortStableFunc(merged, func(a, b audit.Denial) int { return b.Count - a.Count })
	return merged
}
