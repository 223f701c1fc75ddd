package turn

import (
	"errors"
	"fmt"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// An allowance is what a try may use. A limit that the stage lacks is zero.
type allowance struct {
	time   time.Duration
	turns  int
	budget headless.USD
}

// left is what the earlier tries have left of the stage's limits.
func (a *agent) left() allowance {
	left := allowance{budget: a.Stage.Budget}
	if a.Stage.Timeout > 0 {
		left.time = max(a.Stage.Timeout-time.Since(a.began), time.Millisecond) // zero would lift the limit
	}
	if a.Stage.MaxTurns > 0 {
		left.turns = a.Stage.MaxTurns - a.sum.Turns
	}
	if a.Stage.Budget > 0 && a.sum.Cost != nil {
		left.budget -= *a.sum.Cost
	}
	return left
}

// exhausted says which limit leaves no room for another try, if any does.
func (a *agent) exhausted() error {
	switch left := a.left(); {
	case a.Stage.Timeout > 0 && time.Since(a.began) >= a.Stage.Timeout:
		return outOfTime(a.Stage)
	case a.Stage.MaxTurns > 0 && left.turns <= 0:
		return outOfTurns(a.Stage)
	case a.Stage.Budget > 0 && left.budget <= 0:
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

func outOfBudget(s spec.Stage) error {
	return overLimit(fmt.Sprintf("it used up its budget of $%v", s.Budget), "budget")
}

func overLimit(cause, key string) error {
	return hint.With(errors.New(cause), "narrow the goal, or raise the stage's `"+key+"` and start a new flow")
}
