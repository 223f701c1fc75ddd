package fork

import (
	"context"
	"slices"
	"time"

	"sbx/internal/audit"
	"sbx/internal/repo"
)

// BatchJSON is a batch as the commands and the API give it.
type BatchJSON struct {
	ID         audit.BatchID `json:"id"`
	Repo       string        `json:"repo"`
	URL        string        `json:"url"`
	Base       string        `json:"base"`
	BaseBranch string        `json:"base_branch"`
	Check      string        `json:"check"`
	Started    time.Time     `json:"started"`
	Forks      []forkJSON    `json:"forks"`
	Totals     totalsJSON    `json:"totals"`
	Result     string        `json:"result"`
	Succeeded  bool          `json:"succeeded"`
}

type forkJSON struct {
	Number      int              `json:"number"`
	Status      audit.ForkStatus `json:"status"`
	Run         audit.RunID      `json:"run"`
	Branch      string           `json:"branch"`
	Tip         string           `json:"tip"`
	Agent       string           `json:"agent"`
	Model       string           `json:"model"`
	Prompt      string           `json:"prompt"`
	Exit        int              `json:"exit"`
	Turns       int              `json:"turns"`
	Tokens      int64            `json:"tokens"`
	Input       int64            `json:"input_tokens"`
	Output      int64            `json:"output_tokens"`
	Cache       int64            `json:"cache_tokens"`
	Cost        *float64         `json:"cost_usd"`
	Duration    int64            `json:"duration_ms"`
	Commits     int              `json:"commits"`
	Files       int              `json:"files"`
	Added       int              `json:"added"`
	Removed     int              `json:"removed"`
	Denied      []string         `json:"denied"`
	Protected   []string         `json:"protected"`
	Log         string           `json:"log"`
	CheckExit   *int             `json:"check_exit"`
	Rank        int              `json:"rank"`
	Pushed      bool             `json:"pushed"`
	PullRequest string           `json:"pull_request"`
	Kept        string           `json:"kept"`
	WhyKept     string           `json:"why_kept"`
	Error       string           `json:"error"`
	Recoverable bool             `json:"recoverable"`
	Command     string           `json:"command"`
}

type totalsJSON struct {
	Forks        int      `json:"forks"`
	Done         int      `json:"done"`
	Turns        int      `json:"turns"`
	Tokens       int64    `json:"tokens"`
	Cost         *float64 `json:"cost_usd"` // of those that are known; nil if none is
	UnknownCosts int      `json:"unknown_costs"`
	Duration     int64    `json:"duration_ms"`
	Files        int      `json:"files"`
	Added        int      `json:"added"`
	Removed      int      `json:"removed"`
}

// JSON returns b in its published form.
func JSON(b audit.Batch) BatchJSON {
	total := Totals(b)
	out := BatchJSON{
		ID: b.ID, Repo: b.Repo, URL: b.URL, Base: b.Base, BaseBranch: b.BaseBranch, Check: b.Check, Started: b.Started,
		Forks: make([]forkJSON, len(b.Forks)), Result: Result(b), Succeeded: Succeeded(b),
		Totals: totalsJSON{
			Forks: len(b.Forks), Done: total.Done, Turns: total.Turns, Tokens: total.Tokens(), UnknownCosts: total.UnknownCosts,
			Duration: total.Duration.Milliseconds(), Files: total.Files, Added: total.Added, Removed: total.Removed,
		},
	}
	for i, f := range b.Forks {
		out.Forks[i] = newForkJSON(f)
		out.Forks[i].WhyKept, out.Forks[i].Command = WhyKept(b, f), TakeCommand(b, f)
		out.Forks[i].Recoverable = f.Tip == "" && HasLeftovers(b, f)
	}
	if total.KnownCosts > 0 {
		out.Totals.Cost = &total.Cost
	}
	return out
}

// CurrentJSON is JSON without the commands for branches that are gone.
func (r Records) CurrentJSON(ctx context.Context, b audit.Batch) BatchJSON {
	out := JSON(b)
	var branches []string
	if source, err := repo.Open(ctx, r.Paths, b.Repo, r.Environ); err == nil {
		branches, _ = source.Branches(ctx) // then none can be merged
	}
	for i, f := range out.Forks {
		if !slices.Contains(branches, f.Branch) {
			out.Forks[i].Command = ""
		}
	}
	return out
}

func newForkJSON(f audit.Fork) forkJSON {
	return forkJSON{
		Number: f.Number, Status: f.Status, Run: f.Run, Branch: f.Branch, Tip: f.Tip,
		Agent: f.Agent, Model: f.Model, Prompt: f.Prompt, Exit: f.Exit, Turns: f.Turns,
		Tokens: f.Tokens(), Input: f.InputTokens, Output: f.OutputTokens, Cache: f.CacheTokens,
		Cost: f.Cost, Duration: f.Duration.Milliseconds(),
		Commits: f.Commits, Files: f.Files, Added: f.Added, Removed: f.Removed,
		Denied: append([]string{}, f.Denied...), Protected: append([]string{}, f.Protected...),
		Log: f.Log, CheckExit: f.CheckExit, Rank: f.Rank, Pushed: f.Pushed, PullRequest: f.PullRequest, Kept: f.Kept, Error: f.Error,
	}
}
