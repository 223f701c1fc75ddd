package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/fork"
	"sbx/internal/job"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

// printBatch prints how a batch went, as text or JSON.
func printBatch(c *cli.Context, paths config.Paths, b audit.Batch) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, fork.JSON(b))
	}
	var w strings.Builder
	forks := fork.BestFirst(b)
	_ = printForkRows(&w, summaryColumns(b), forks)
	fmt.Fprintf(&w, "\n%s\n", printable.Line(describeBatch(b)))

	printByFork(&w, "Errors", b, func(f audit.Fork) []string { return []string{table.Clip(f.Error, 400)} }, nil)
	printByFork(&w, "Denied hosts", b, func(f audit.Fork) []string { return f.Denied }, hostAdviser(paths))
	printByFork(&w, "Changed paths that can run code on the host; read them before you check the branch out", b,
		func(f audit.Fork) []string { return f.Protected }, nil)
	printEachFork(&w, "Work that was not brought back is kept in", b, func(f audit.Fork) string {
		if why := fork.WhyKept(b, f); why != "" {
			return f.Kept + " - " + why
		}
		return f.Kept
	})
	printEachFork(&w, "Published", b, func(f audit.Fork) string {
		if f.Pushed && f.PullRequest == "" {
			return "pushed " + f.Branch
		}
		return f.PullRequest
	})
	printLogPaths(&w, b)
	printNextSteps(&w, b, forks)
	_, err := io.WriteString(c.App.Writer, w.String())
	return err
}

type forkColumn struct {
	title string
	shown bool
	cell  func(audit.Fork) string
}

func shownColumns(columns []forkColumn) []forkColumn {
	return slices.DeleteFunc(columns, func(c forkColumn) bool { return !c.shown })
}

func printForkRows(w io.Writer, columns []forkColumn, forks []audit.Fork) error {
	t, cells := table.New(w), make([]string, len(columns))
	for i, column := range columns {
		cells[i] = column.title
	}
	t.Row(cells...)
	for _, f := range forks {
		for i, column := range columns {
			cells[i] = cmp.Or(column.cell(f), "-")
		}
		t.Row(cells...)
	}
	return t.Flush()
}

func summaryColumns(b audit.Batch) []forkColumn {
	agent := hasAgent(b)
	models := slices.ContainsFunc(b.Forks, func(f audit.Fork) bool { return f.Model != b.Forks[0].Model })
	prompts := slices.ContainsFunc(b.Forks, func(f audit.Fork) bool { return f.Prompt != b.Forks[0].Prompt })
	return shownColumns([]forkColumn{
		{"FORK", true, func(f audit.Fork) string { return strconv.Itoa(f.Number) }},
		{"STATUS", true, func(f audit.Fork) string { return string(f.Status) }},
		{"RANK", b.Check != "", func(f audit.Fork) string { return unlessZero(f.Rank) }},
		{"CHECK", b.Check != "", checkResult},
		{"BRANCH", true, func(f audit.Fork) string {
			if f.Tip == "" {
				return ""
			}
			return f.Branch
		}},
		{"MODEL", models, func(f audit.Fork) string { return f.Model }},
		{"TURNS", agent, ifStarted(func(f audit.Fork) string { return strconv.Itoa(f.Turns) })},
		{"TOKENS", agent, ifStarted(func(f audit.Fork) string { return forkTokens(f.Tokens()) })},
		{"COST", agent, ifStarted(func(f audit.Fork) string { return describeCost(f.Cost) })},
		{"TIME", true, func(f audit.Fork) string { return forkTime(f.Duration) }},
		{"DIFF", true, diffSize},
		{"DENIED", slices.ContainsFunc(b.Forks, wasDenied), deniedCount},
		{"PROMPT", prompts, func(f audit.Fork) string { return table.OneLine(f.Prompt, 30) }},
	})
}

func describeBatch(b audit.Batch) string {
	parts := []string{fmt.Sprintf("Batch %s, from %s: %s", b.ID, describeBase(b), fork.CountStatuses(b.Forks))}
	total := fork.Totals(b)
	if hasAgent(b) {
		cost := describeCost(&total.Cost)
		switch {
		case total.UnknownCosts > 0 && total.KnownCosts == 0:
			cost = "cost unknown"
		case total.UnknownCosts > 0:
			cost += " and " + units.Count(total.UnknownCosts, "unknown cost")
		}
		parts = append(parts, fmt.Sprintf("%s, %s tokens, %s", units.Count(total.Turns, "turn"), forkTokens(total.Tokens()), cost))
	}
	if total.Duration > 0 {
		parts = append(parts, "took "+forkTime(total.Duration))
	}
	return strings.Join(parts, "; ")
}

// printByFork lists each text once, with the forks that have it, and any advice.
func printByFork(w io.Writer, title string, b audit.Batch, texts func(audit.Fork) []string, advise func(string, audit.RunID) string) {
	forks := map[string][]audit.Fork{}
	for _, f := range b.Forks {
		for _, text := range texts(f) {
			if text != "" {
				forks[text] = append(forks[text], f)
			}
		}
	}
	if len(forks) == 0 {
		return
	}
	fmt.Fprintf(w, "\n%s:\n", title)
	sorted := slices.SortedFunc(maps.Keys(forks), func(x, y string) int {
		return cmp.Or(len(forks[y])-len(forks[x]), forks[x][0].Number-forks[y][0].Number, cmp.Compare(x, y))
	})
	t := table.New(w)
	for _, text := range sorted[:min(len(sorted), maxSummaryRows)] {
		var numbers []string
		for _, f := range forks[text] {
			numbers = append(numbers, strconv.Itoa(f.Number))
		}
		cells := []string{"  fork " + table.FirstFew(numbers, 5, ","), text}
		if advise != nil {
			cells = append(cells, advise(text, forks[text][0].Run))
		}
		t.Row(cells...)
	}
	_ = t.Flush()
	if more := len(sorted) - maxSummaryRows; more > 0 {
		fmt.Fprintf(w, "  and %d more: sbx fork show --json %s\n", more, b.ID)
	}
}

// printEachFork lists every fork that has a text.
func printEachFork(w io.Writer, title string, b audit.Batch, text func(audit.Fork) string) {
	if !slices.ContainsFunc(b.Forks, func(f audit.Fork) bool { return text(f) != "" }) {
		return
	}
	fmt.Fprintf(w, "\n%s:\n", title)
	t := table.New(w)
	for _, f := range b.Forks {
		if text(f) != "" {
			t.Row(fmt.Sprintf("  fork %d", f.Number), text(f))
		}
	}
	_ = t.Flush()
}

// printLogPaths keeps the paths of many forks from burying the table.
func printLogPaths(w io.Writer, b audit.Batch) {
	if len(b.Forks) <= maxSummaryRows || b.Forks[0].Log == "" {
		printEachFork(w, "Logs", b, func(f audit.Fork) string { return f.Log })
		return
	}
	fmt.Fprintf(w, "\nLogs:\n  fork 1  %s\n  and %d more beside it\n", printable.Line(b.Forks[0].Log), len(b.Forks)-1)
}

// hostAdviser advises by the lists as they are now, and otherwise points to the log.
func hostAdviser(paths config.Paths) func(string, audit.RunID) string {
	var set *allowlists.Set // the same for all forks
	var list advice.List
	return func(host string, id audit.RunID) string {
		if set == nil {
			set, list = rules.OfRun(paths, id)
		}
		if target, err := allowlists.ParseTargetOrURL(host); err == nil && set != nil {
			if d := set.Decide(allowlists.Query{Target: target}); !d.Allowed() {
				return job.Suggestion(advice.Explain(set, allowlists.Query{Target: target}, d.Reason, list))
			}
		}
		return fmt.Sprintf("sbx log --denied --run %s   # says why", id)
	}
}

func forkFailed(f audit.Fork) bool {
	return f.Error != "" && f.Status != audit.ForkSkipped || f.CheckExit != nil && !fork.Passed(f)
}

// printNextSteps takes the forks best first.
func printNextSteps(w io.Writer, b audit.Batch, forks []audit.Fork) {
	fmt.Fprint(w, "\nNext:\n")
	if i := slices.IndexFunc(forks, func(f audit.Fork) bool { return f.Files > 0 }); i >= 0 {
		fmt.Fprintf(w, "  sbx fork diff %s %d\n", b.ID, forks[i].Number)
		if command := fork.TakeCommand(b, forks[i]); command != "" {
			fmt.Fprintf(w, "  %s\n", command)
		}
	}
	if i := slices.IndexFunc(forks, forkFailed); i >= 0 {
		fmt.Fprintf(w, "  sbx fork logs %s %d\n", b.ID, forks[i].Number)
	}
	fmt.Fprintf(w, "  sbx fork clean %s\n", b.ID)
}
