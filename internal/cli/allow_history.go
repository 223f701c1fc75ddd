package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/text/printable"
)

// maxChangedLines keeps an import from filling the screen; --json has them all.
const maxChangedLines = 10

func historyCommand() *cli.Command {
	return &cli.Command{
		Name:        "history",
		Usage:       "show every change that sbx made to a list, oldest first",
		Description: "Example: sbx allow history --list research",
		Flags:       []cli.Flag{&cli.StringFlag{Name: "list", Usage: "show only the allowlist `NAME`"}, jsonFlag()},
		Action:      withHistory(showHistory),
	}
}

func allowUndoCommand() *cli.Command {
	return &cli.Command{
		Name:        "undo",
		Usage:       "take the last change back, in every list that it touched; again for the one before",
		Description: "Edits that you made by hand since then stay.\n\nExample: sbx allow undo",
		Flags:       []cli.Flag{&cli.StringFlag{Name: "list", Usage: "take back the last change to the allowlist `NAME`, or to one that it includes"}},
		Action:      withHistory(undoChange),
	}
}

// withHistory opens the log for action, which gets nil if there is none.
func withHistory(action func(*cli.Context, config.Paths, *audit.DB) error) cli.ActionFunc {
	return withPaths(func(c *cli.Context, paths config.Paths) error {
		if c.Args().Present() {
			return usagef(c, "there is an argument too many: %q; --list names a list", c.Args().First())
		}
		db, err := audit.OpenExisting(paths.Log())
		if err == nil {
			defer db.Close()
		} else if !errors.Is(err, audit.ErrNoLog) {
			return err
		}
		return action(c, paths, db)
	})
}

type changeJSON struct {
	ID      int64     `json:"id"`
	Time    time.Time `json:"time"`
	List    string    `json:"list"`
	Command string    `json:"command"`
	Why     string    `json:"why"`
	Undoes  int64     `json:"undoes,omitempty"`
	Lines   []string  `json:"lines"`
}

func showHistory(c *cli.Context, paths config.Paths, db *audit.DB) (err error) {
	var changes []audit.ListChange
	if db != nil {
		if changes, err = rules.History(paths, db); err != nil {
			return err
		}
	}
	changes = slices.DeleteFunc(changes, func(change audit.ListChange) bool { return c.IsSet("list") && change.List != editedList(c) })
	if len(changes) == 0 {
		notice(c, "sbx has changed no such list yet; edits by hand are not recorded")
	}
	for _, change := range changes {
		if change, err = db.ListChange(change.ID); err != nil {
			return err
		}
		lines := append([]string{}, rules.ChangedLines(change)...)
		if c.Bool("json") {
			err = printJSON(c.App.Writer, changeJSON{change.ID, change.Time.UTC(), change.List, change.Command, change.Why, change.Undoes, lines})
		} else {
			head := fmt.Sprintf("%s  %s.toml  %s", change.Time.Local().Format(time.DateTime), change.List, change.Command)
			err = printChange(c, strings.TrimSuffix(head+"  # "+change.Why, "  # "), lines)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func printChange(c *cli.Context, head string, lines []string) error {
	if extra := len(lines) - maxChangedLines; extra > 0 {
		lines = append(lines[:maxChangedLines], fmt.Sprintf("and %d more", extra))
	}
	text := printable.Line(head) + "\n"
	for _, line := range lines {
		text += "    " + printable.Line(line) + "\n"
	}
	_, err := fmt.Fprint(c.App.Writer, text)
	return err
}

func undoChange(c *cli.Context, paths config.Paths, db *audit.DB) error {
	if db == nil {
		return hint.With(rules.ErrNothingToUndo, "only changes made through sbx can be undone")
	}
	action, err := rules.LastAction(paths, db, editedList(c))
	if err != nil {
		return err
	}
	if err := checkOwnAction(c, paths, action); err != nil {
		return err
	}
	warnings, err := rules.Editor{Paths: paths, Command: commandLine(c)}.Undo(db, action)
	if printWarnings(c, warnings); err != nil {
		return err
	}
	for _, change := range action {
		change.Before, change.After = change.After, change.Before
		err = errors.Join(err, printChange(c, fmt.Sprintf("undid `%s` in %s.toml", change.Command, change.List), rules.ChangedLines(change)))
	}
	return err
}

// checkOwnAction keeps an undo in one project from changing only the list of another.
func checkOwnAction(c *cli.Context, paths config.Paths, action []audit.ListChange) error {
	settings, _ := config.Load(paths.File()) // broken ones must not prevent an undo
	here := settings.BindingAt(paths, ".").List
	if c.IsSet("list") || here == "" || slices.ContainsFunc(action, func(change audit.ListChange) bool { return change.List == here || !settings.BindsList(change.List) }) {
		return nil
	}
	return hint.With(fmt.Errorf("the last change was to another project's list: `%s` in %s.toml", action[0].Command, action[0].List),
		fmt.Sprintf("add `--list %s` to undo that, or `--list %s` for the last change here", action[0].List, here))
}

// commandLine is the command as the history shows it: what it did is in the
// changed lines. A URL is left out, since it may hold a password.
func commandLine(c *cli.Context) string {
	var args []string
	for _, arg := range c.Args().Slice() {
		if !strings.Contains(arg, "://") {
			args = append(args, arg)
		}
	}
	return strings.TrimSpace(c.Command.HelpName + " " + printable.Command(args))
}
