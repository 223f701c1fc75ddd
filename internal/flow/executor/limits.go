package executor

import (
	"errors"
	"fmt"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// remainingLimits returns the stage with what the earlier tries have left of its
// limits. A limit that the stage does not have stays zero.
func (a *agentRun) remainingLimits() spec.Stage {
	left := a.Stage
	if left.Timeout > 0 {
		left.Timeout = max(left.Timeout-time.Since(a.began), time.Millisecond) // zero would lift the limit
	}
	if left.MaxTurns > 0 {
		left.MaxTurns -= a.total.Turns
	}
	if left.Budget > 0 {
		left.Budget -= *headless.AddCost(&a.Spent, a.total.Cost)
	}
	return left
}

// checkLimits fails if a limit allows no further try.
func (a *agentRun) checkLimits() error {
	switch left := a.remainingLimits(); {
	case a.Stage.Timeout > 0 && time.Since(a.began) >= a.Stage.Timeout:
		return outOfTime(a.Stage)
	case a.Stage.MaxTurns > 0 && left.MaxTurns <= 0:
		return outOfTurns(a.Stage)
	case a.Stage.Budget > 0 && left.Budget <= 0:
		return outOfBudget(a.Stage)
	}
	return nil
}

func outOfTime(s spec.Stage) error {
	return overLimit("it ran for longer than "+units.Duration(s.Timeout), "timeout")
}

func outOfTurns(s spec.Stage) error {
	return overLimit("it used up its "+units.Count(s.MaxTurns, "turn"), "max_turns")
}

// ErrOutOfBudget is the error of a stage that may spend no more.
var ErrOutOfBudget = errors.New("it used up its budget")

func outOfBudget(s spec.Stage) error {
	return hint.With(fmt.Errorf("%w of $%v", ErrOutOfBudget, s.Budget),
		"a resume lets the stage spend that much again; for a new flow, narrow the goal or raise the stage's `budget`")
}

func overLimit(cause, key string) error {
	return hint.With(errors.New(cause), "narrow the goal, or raise the stage's `"+key+"` and start a new flow")
}
