// Package fork runs up to a hundred agents or commands on one repository, each
// in its own sandbox, and brings their work back as branches.
//
// [Prepare] checks the [Options] and starts nothing. [Batch.Run] then schedules the
// forks, and fork.run is the life of one: a job in a checkout, a branch, a check.
// [Records] reads and cleans batches afterwards.
package fork

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"sbx/internal/agent/headless"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/text/units"
)

const (
	maxForks     = 1000
	defaultTurns = 100
	defaultModel = "sonnet" // Claude's; Codex chooses its own
)

// Options say what to fork. A zero field stands for its default.
type Options struct {
	Job    job.Job // the template of every job, with Notice and Warn set; its Timeout is for each fork
	Repo   string  // a path or a URL
	Branch string

	// Each prompt, which is a text or the name of a file, is tried with each model.
	Prompts, Models []string
	Agent           headless.Agent
	Command         []string // runs in place of an agent

	Forks, Parallel, MaxTurns int
	Budget, TotalBudget       headless.USD

	Check              string // a shell line that tests each result
	Push, PullRequests bool
}

// requests returns what is asked of each fork's agent. For a command, the
// requests are empty.
func (o Options) requests() ([]headless.Request, error) {
	combine := o.combinations
	if len(o.Command) > 0 {
		combine = func() ([]headless.Request, error) { return make([]headless.Request, 1), o.checkCommand() }
	}
	var problems problems
	combinations, err := combine()
	problems.add(err)
	problems.add(o.checkNumbers())
	if len(problems) > 0 {
		return nil, problems.err()
	}
	requests := make([]headless.Request, cmp.Or(o.Forks, len(combinations)))
	for i := range requests {
		requests[i] = combinations[i%len(combinations)]
	}
	return requests, nil
}

// combinations pairs each prompt with each model.
func (o Options) combinations() ([]headless.Request, error) {
	if len(o.Prompts) == 0 {
		return nil, hint.With(errors.New("the forks have nothing to do"), "give --prompt TEXT, --prompt FILE or -- COMMAND")
	}
	agent, models := cmp.Or(o.Agent, headless.Claude), o.Models
	switch {
	case len(models) > 0:
	case agent == headless.Claude:
		models = []string{defaultModel}
	default:
		models = []string{""}
	}
	n := len(o.Prompts) * len(models)
	asked := units.Count(len(o.Prompts), "prompt") + " and " + units.Count(len(models), "model")
	if n > maxForks {
		return nil, hint.With(fmt.Errorf("%s need %d forks, and the most is %d", asked, n, maxForks), "split them over several batches")
	}

	var problems problems
	if 0 < o.Forks && o.Forks < n {
		problems.add(hint.With(fmt.Errorf("%s need %d forks, not %d", asked, n, o.Forks), "leave --forks out, or raise it"))
	}
	var requests []headless.Request
	for _, given := range o.Prompts {
		prompt, err := readPrompt(given, o.Job.Paths)
		if err != nil {
			problems.add(err)
			prompt = "unread" // so that the models are checked all the same
		}
		for _, model := range models {
			r := headless.Request{Agent: agent, Prompt: prompt, Model: model, MaxTurns: cmp.Or(max(o.MaxTurns, 0), defaultTurns)}
			if validAmount(o.Budget) && validAmount(o.TotalBudget) {
				r.Budget = cmp.Or(o.Budget, o.TotalBudget) // the scheduler replaces it
			}
			problems.add(r.Check())
			requests = append(requests, r)
		}
	}
	return requests, problems.err()
}

// checkCommand refuses what only an agent would use.
func (o Options) checkCommand() error {
	var problems problems
	for _, flag := range []struct {
		name  string
		given bool
	}{
		{"--prompt", len(o.Prompts) > 0}, {"--model", len(o.Models) > 0},
		{"--max-turns", o.MaxTurns != 0}, {"--budget", o.Budget != 0}, {"--total-budget", o.TotalBudget != 0},
	} {
		if flag.given {
			problems.add(hint.With(fmt.Errorf("%s is for an agent, and cannot go with a command", flag.name), "leave out one or the other"))
		}
	}
	return problems.err()
}

func (o Options) checkNumbers() error {
	var problems problems
	if o.Forks < 0 || o.Forks > maxForks {
		problems.add(hint.With(fmt.Errorf("cannot make %d forks", o.Forks), fmt.Sprintf("give --forks a number from 1 to %d", maxForks)))
	}
	if o.Parallel < 0 {
		problems.add(hint.With(fmt.Errorf("cannot run %d forks at a time", o.Parallel), "give --parallel a number from 1 up"))
	}
	if o.MaxTurns < 0 {
		problems.add(hint.With(fmt.Errorf("cannot stop after %d turns", o.MaxTurns), "give --max-turns a number from 1 up"))
	}
	for _, amount := range []headless.USD{o.Budget, o.TotalBudget} {
		if !validAmount(amount) {
			problems.add(hint.With(fmt.Errorf("%v is not a budget", float64(amount)), "give US dollars, as in 2.50"))
		}
	}
	return problems.err()
}

func validAmount(usd headless.USD) bool { return usd >= 0 && !math.IsInf(float64(usd), 0) }

// problems gathers errors, so that one attempt shows all that must be fixed.
type problems []error

// add ignores nil, and an error that it already has.
func (p *problems) add(err error) {
	if err == nil {
		return
	}
	for _, known := range *p {
		if known.Error() == err.Error() {
			return
		}
	}
	*p = append(*p, err)
}

// err returns them as one error, with a line of advice for each.
func (p *problems) err() error {
	var advice []string
	for _, err := range *p {
		if text := hint.Of(err); text != "" && !slices.Contains(advice, text) {
			advice = append(advice, text)
		}
	}
	return hint.With(errors.Join(*p...), strings.Join(advice, "; "))
}
