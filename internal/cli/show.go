package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/last"
	"sbx/internal/plan/store"
	"sbx/internal/runs"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

const runArgumentHelp = "RUN is an ID from `sbx runs`, or `last`, the default: the last run of the project that you are in.\n\n"

func showCommand() *cli.Command {
	return &cli.Command{
		Name:        "show",
		Usage:       "show how a run went: its outcome, cost, changes and hosts",
		ArgsUsage:   "[RUN]",
		Description: runArgumentHelp + "Example: sbx show --json | jq -r .outcome",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      onRun(showRun),
	}
}

// onRun makes an action of a function that takes the argument [RUN].
func onRun(action func(*cli.Context, config.Paths, *audit.DB, audit.Summary) error) cli.ActionFunc {
	return withPaths(func(c *cli.Context, paths config.Paths) error {
		return withRunID(c, paths, c.Args().Slice(), func(db *audit.DB, id audit.RunID) error {
			find := last.OwnRun
			if c.Bool("follow") {
				find = last.LiveRun
			}
			run, err := find(paths, db, id, ".")
			if err != nil {
				return err
			}
			return action(c, paths, db, run)
		})
	})
}

// withRunID keeps an unset variable from meaning the last run.
func withRunID(c *cli.Context, paths config.Paths, args []string, action func(*audit.DB, audit.RunID) error) error {
	id := audit.RunID(audit.Last)
	switch {
	case len(args) > 1:
		return usagef(c, "there is an argument too many: %q", args[1])
	case len(args) == 1 && args[0] == "":
		return usagef(c, "the run's ID is empty")
	case len(args) == 1:
		id = audit.RunID(args[0])
	}
	db, err := audit.OpenExisting(paths.Log())
	if errors.Is(err, audit.ErrNoLog) {
		return hint.With(fmt.Errorf("there is no run, since %w", err), "start one with `sbx run -- COMMAND`")
	} else if err != nil {
		return err
	}
	defer db.Close()
	return action(db, id)
}

func showRun(c *cli.Context, paths config.Paths, db *audit.DB, run audit.Summary) error {
	d, err := runs.Describe(paths, db, run)
	if err != nil {
		return err
	} else if c.Bool("json") {
		return printJSON(c.App.Writer, d.JSON())
	}
	w := bufio.NewWriter(c.App.Writer)
	fmt.Fprintf(w, "Run %s %s\n", d.ID, d.Words())
	for line := range strings.Lines(d.Cause) {
		fmt.Fprintln(w, " ", printable.Line(strings.TrimSpace(line)))
	}
	printBlock(w, "", runFacts(d))
	printMessage(w, d)
	printBlock(w, changesTitle(d), changeRows(d))
	printBlock(w, "Hosts", hostRows(d))
	printBlock(w, "Asked for", requestRows(d))
	printBlock(w, "Commands from `sbx exec`", execRows(d))
	printBlock(w, "Next", nextRows(d))
	return w.Flush()
}

// printBlock prints nothing for nil rows.
func printBlock(w io.Writer, title string, rows [][]string) {
	if rows == nil {
		return
	}
	if fmt.Fprintln(w); title != "" {
		fmt.Fprintln(w, printable.Line(title))
	}
	t := table.New(w)
	for _, row := range rows {
		if title != "" {
			row[0] = "  " + row[0]
		}
		t.Row(row...)
	}
	_ = t.Flush() // the caller's Flush has the error
}

func runFacts(d runs.Details) (rows [][]string) {
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	add("Project", d.Project)
	add("Place", d.Place)
	add("Name", d.Name)
	add("Part of", map[audit.Role]string{
		audit.RoleFork: "batch " + d.Parent, audit.RoleSetup: "batch " + d.Parent, audit.RoleCheck: "batch " + d.Parent,
		audit.RoleStage: "flow " + d.Parent, audit.RoleExec: "run " + d.Parent,
	}[d.Role])
	add("Command", table.ClipEnd(printable.Command(d.Command), 200))
	add("Started", d.Start.Format(time.DateTime))
	switch end := d.Start.Add(d.Duration).Format(time.DateTime) + ", after " + units.Duration(d.Duration); d.State {
	case audit.Running:
		add("Running", "for "+units.Duration(d.Duration))
	case audit.Interrupted:
		add("Last alive", end+"; sbx was killed, or the machine went down")
	case audit.Finished:
		add("Ended", fmt.Sprintf("%s, with exit code %d", end, d.Exit))
	}
	if d.Check != nil {
		add("Check", map[bool]string{true: "passed", false: fmt.Sprint("FAILED with exit code ", *d.Check)}[*d.Check == 0])
	}
	if d.Waits.Total > 0 {
		add("Waited", fmt.Sprintf("%s for a usage limit or an overload to end (%s)", units.Duration(d.Waits.Total), units.Count(d.Waits.Count, "time")))
	}
	if u := d.Usage; d.Agent != "" && d.Outcome != audit.OutcomeNotStarted {
		add("Agent", fmt.Sprintf("%s: %s; %d tokens in, %d out, %d cached; cost %s",
			d.Agent, units.Count(u.Turns, "turn"), u.InputTokens, u.OutputTokens, u.CacheTokens, describeCost(u.Cost)))
	}
	return rows
}

// printMessage marks each line, so that none can pass for sbx's own.
func printMessage(w io.Writer, d runs.Details) {
	const mostLines = 30
	if d.Message == "" {
		return
	}
	fmt.Fprintln(w, "\nThe agent's last message")
	lines := strings.Split(printable.Text(strings.TrimSpace(d.Message)), "\n")
	for _, line := range lines[:min(len(lines), mostLines)] {
		fmt.Fprintln(w, "  >", table.ClipEnd(line, 1000))
	}
	if len(lines) > mostLines {
		fmt.Fprintf(w, "  and %s\n", units.Count(len(lines)-mostLines, "more line"))
	}
}

func changesTitle(d runs.Details) string {
	switch c := d.Changes; {
	case c == nil && d.Role == audit.RoleStage:
		return "Changes: in the flow's workspace"
	case c == nil && d.State != audit.Finished:
		return "Changes: not counted yet"
	case c == nil:
		return "Changes: not on record"
	case c.Branch != "":
		return "Changes, on the branch " + c.Branch + ": " + c.Summary
	case c.Loss != "":
		return "Changes: DELETED " + c.Loss + "; in all " + c.Summary
	}
	return "Changes: " + cmp.Or(d.Changes.Summary, "none to the project")
}

func changeRows(d runs.Details) [][]string {
	if d.Outcome == audit.OutcomeNotStarted || d.Role == audit.RoleExec || d.Role == audit.RoleCheck {
		return nil
	}
	rows := [][]string{}
	if c := d.Changes; c != nil {
		for _, p := range c.Paths {
			rows = append(rows, []string{p.Change, p.Path})
		}
		if len(c.Paths) == audit.MaxChangedPaths {
			rows = append(rows, []string{"...", "`sbx diff --stat` has them all"})
		}
	}
	for _, p := range d.ProtectedChanges[:min(len(d.ProtectedChanges), maxSummaryRows)] {
		rows = append(rows, []string{"protected", nameIn(d.Project, p.Path) + " (" + p.Change + ")"})
	}
	for _, p := range d.Plans {
		if p.Origin.Kind == store.Undo {
			rows = append(rows, []string{"undo", fmt.Sprintf("plan %s is %s", p.ID, p.State)})
		} else {
			rows = append(rows, []string{"plan", fmt.Sprintf("%s is %s: %s", p.ID, p.State, describeTotals(p.Totals))})
		}
	}
	return rows
}

func hostRows(d runs.Details) (rows [][]string) {
	for _, h := range d.Hosts[:min(len(d.Hosts), maxSummaryRows)] {
		name := cmp.Or(h.Host, "(other hosts)")
		if h.Port != 0 {
			name = net.JoinHostPort(name, strconv.Itoa(int(h.Port)))
		}
		var counts []string
		if h.Denied > 0 {
			counts = append(counts, fmt.Sprintf("%d DENIED", h.Denied))
		}
		if i := slices.IndexFunc(d.Unreached, func(u audit.Unreached) bool { return u.HostPort() == name }); i >= 0 {
			counts = append(counts, fmt.Sprintf("%d allowed, but every connection FAILED: %s", h.Allowed, d.Unreached[i].Cause))
		} else if h.Allowed > 0 {
			counts = append(counts, fmt.Sprintf("%d allowed; %s sent, %s received", h.Allowed, units.Bytes(h.BytesUp), units.Bytes(h.BytesDown)))
		}
		rows = append(rows, []string{name, strings.Join(counts, ", ")})
	}
	if more := len(d.Hosts) - maxSummaryRows; more > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %d more", more)})
	}
	return rows
}

func requestRows(d runs.Details) (rows [][]string) {
	for _, r := range d.Requests {
		rows = append(rows, []string{r.Target.String(), ask.Quote(r.Reason)})
	}
	return rows
}

func execRows(d runs.Details) (rows [][]string) {
	for _, e := range d.Execs {
		rows = append(rows, []string{e.Start.Format(time.DateTime), e.Words(), table.ClipEnd(printable.Command(e.Command), commandWidth)})
	}
	return rows
}

func nextRows(d runs.Details) (rows [][]string) {
	add := func(when bool, format string, arg any) {
		if when {
			rows = append(rows, []string{fmt.Sprintf(format, arg)})
		}
	}
	if d.Outcome == audit.OutcomeNotStarted || d.Role == audit.RoleExec {
		return nil
	}
	live, undoable := d.State == audit.Running, d.Changes != nil && d.Changes.Undoable
	add(!live, "sbx output %s", d.ID)
	add(live, "sbx output %s --follow", d.ID)
	add(live, "sbx exec %s", d.ID)
	add(live, "sbx stop %s", d.ID)
	add(undoable || d.State != audit.Finished && d.Role == "", "sbx diff %s", d.ID)
	add(undoable && !d.WasUndone(), "sbx undo %s", d.ID)
	for _, p := range d.Plans {
		add(p.State.Open(), "sbx plan show %s", p.ID)
	}
	add(d.Role == audit.RoleStage, "sbx flow show %s", d.Parent)
	add(d.Role != audit.RoleStage && d.Role != "", "sbx fork show %s", d.Parent)
	for _, e := range d.Denied {
		add(e.Command != "" && !e.Telemetry && e.Cautions == nil, "%s", e.Command)
	}
	add(len(d.Denied) > 0, "sbx review --run %s", d.ID)
	add(len(d.Hosts) > 0, "sbx log --run %s", d.ID)
	return rows
}
