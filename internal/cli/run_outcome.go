package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/summary"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
	"sbx/internal/workspace/inplace"
)

// A savingDisplay shows the progress of a run's snapshots, and stops one at a signal.
type savingDisplay struct {
	c      *cli.Context
	signal syscall.Signal
}

func (d *savingDisplay) begin(ctx context.Context) (context.Context, func(done, total int64), func()) {
	const shown, announced = 16 << 20, 1 << 30
	ctx, stop := term.CancelOnSignal(ctx, term.StopSignals()...)
	progress := term.NewProgress(d.c.App.ErrWriter)
	count := progress.Counter("saving the project for `sbx undo`, in MiB")
	var once sync.Once
	update := func(done, total int64) {
		if total >= shown && progress.Live() {
			count(int(done>>20), int(total>>20))
		} else if total >= announced {
			once.Do(func() { notice(d.c, "saving %s of the project for `sbx undo`", units.Bytes(total)) })
		}
	}
	return ctx, update, func() {
		progress.Clear()
		d.signal = cmp.Or(d.signal, stop())
	}
}

// shortPath returns a path as a user in the working directory would write it.
func shortPath(path string) string {
	if name, err := filepath.Rel(config.RealPath("."), path); err == nil && filepath.IsLocal(name) {
		return name
	}
	return path
}

func printRecovered(c *cli.Context) func(snapshot.Record, inplace.Outcome) {
	return func(killed snapshot.Record, o inplace.Outcome) {
		for _, change := range o.SetAside {
			notice(c, "protected path set aside since run %s, which was killed: %s", killed.Run, change.MovedTo)
		}
		if c.Command.Name != "run" { // which is about to say more
			o.Summary = summary.Summary{}
		} else if !o.Summary.IsEmpty() {
			notice(c, "run %s was killed, so what follows may include changes that came after it", killed.Run)
		}
		printOutcome(c, killed.Run, o)
	}
}

// printOutcome says what a run did to its project.
func printOutcome(c *cli.Context, run string, o inplace.Outcome) {
	for _, w := range o.WorkTrees {
		printWorkTree(c, w)
	}
	printHeld(c, run, o)
	s := o.Summary
	if s.IsEmpty() {
		return
	}
	if s.DeletedMuch() {
		notice(c, "run %s DELETED %s", run, s.Loss())
	}
	notice(c, "run %s changed the project: %s", run, s.Counts())
	for _, line := range gitLines(o.Project, s) {
		fmt.Fprintln(c.App.ErrWriter, " ", line)
	}
	if len(s.Gone) > 0 {
		names := make([]string, len(s.Gone))
		for i, path := range s.Gone {
			names[i] = printable.Word(nameIn(o.Project, path))
		}
		notice(c, "deleted too, and not saved, as caches and special files never are: %s", table.FirstFew(names, 5, ", "))
	}
	notice(c, "to look: sbx diff %s; to take it back: sbx undo %[1]s", run)
}

func nameIn(project, path string) string {
	if name, err := filepath.Rel(project, path); err == nil {
		return name
	}
	return path
}

// gitLines returns a printable line for each repository that changed.
func gitLines(project string, s summary.Summary) (lines []string) {
	for _, r := range s.Repositories {
		lines = append(lines, printable.Word(nameIn(project, r.Dir))+": "+printable.Line(strings.Join(r.Events, "; ")))
	}
	return lines
}

func printWorkTree(c *cli.Context, w inplace.WorkTree) {
	text := fmt.Sprintf("the command made the work tree %s outside the project, on %s", w.Path, w.Head)
	if w.NewBranch != "" {
		text += ", which is now the branch " + w.NewBranch
	}
	switch {
	case w.Real:
		notice(c, "%s; undo does not cover its files", text)
	case w.Files != "":
		notice(c, "%s; git has forgotten it, its commits stay, and its files are in %s", text, w.Files)
	default:
		notice(c, "%s; its files ended with the sandbox, git has forgotten it, and its commits stay", text)
	}
}

func printHeld(c *cli.Context, run string, o inplace.Outcome) {
	if len(o.Held) == 0 {
		return
	}
	notice(c, "held back from run %s: changes to %s, from which the host can run code", run, units.Count(len(o.Held), "protected path"))
	t := table.New(c.App.ErrWriter)
	for _, change := range o.Held[:min(len(o.Held), maxSummaryRows)] {
		t.Row("  "+nameIn(o.Project, change.Path), string(change.Kind))
	}
	_ = t.Flush()
	if more := len(o.Held) - maxSummaryRows; more > 0 {
		fmt.Fprintf(c.App.ErrWriter, "  and %d more\n", more)
	}
	if o.Summary.Commits() > 0 {
		notice(c, "if the run committed them, git shows them as modified until you accept them")
	}
	for _, plan := range o.Plans {
		notice(c, "to read them: sbx plan show %s; to accept them: sbx plan apply --yes %[1]s", plan.ID)
	}
}
