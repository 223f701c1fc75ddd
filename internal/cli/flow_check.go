package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/flow/spec"
	"sbx/internal/text/table"
)

func flowCheckCommand() *cli.Command {
	return &cli.Command{
		Name:        "check",
		Usage:       "check a flow, and print who can read, write and reach what",
		ArgsUsage:   "NAME|FILE",
		Description: "Example: sbx flow check refactor",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      withPaths(checkFlowFile),
	}
}

type flowAccessJSON struct {
	Flow        string         `json:"flow"`
	File        string         `json:"file"`
	Description string         `json:"description"`
	Over        spec.Workspace `json:"over"`
	Allowed     []string       `json:"allowed_commands"`
	Denied      []string       `json:"denied_commands"`
	Stages      []spec.Access  `json:"stages"`
}

func checkFlowFile(c *cli.Context, paths config.Paths) error {
	if c.NArg() != 1 {
		return usagef(c, "give one flow: %s or a file", strings.Join(spec.Names(paths), ", "))
	}
	f, err := spec.Load(paths, c.Args().First())
	if errs, ok := errors.AsType[spec.Errors](err); ok {
		for _, err := range errs {
			printError(c.App.ErrWriter, err)
		}
		return exitCode(exitFailed)
	} else if err != nil {
		return err
	}
	if c.Bool("json") {
		file := cmp.Or(f.Files...) // its own, or "" for a built-in flow
		return printJSON(c.App.Writer, flowAccessJSON{
			f.Name, file, f.Description, f.Over,
			append([]string{}, f.Rules.Allowed...), append([]string{}, f.Rules.Denied...), f.Access(),
		})
	}
	return printFlowAccess(c, f)
}

func printFlowAccess(c *cli.Context, f *spec.Flow) error {
	words := func(items []string, none string) string { return cmp.Or(strings.Join(items, ", "), none) }
	sayf(c, "%s: %s", f.Name, cmp.Or(f.Description, "a flow over a "+string(f.Over)))
	sayf(c, "")
	t := table.New(c.App.Writer, "STAGE", "ROLE", "READS", "WRITES", "REACHES", "TOOLS", "GATE")
	for _, a := range f.Access() {
		gate := "-"
		if a.Gate {
			gate = "yes"
		}
		t.Row(a.Stage, string(a.Role), words(a.Reads, "-"), words(a.Writes, "-"), words(a.Reaches, "-"), words(a.Tools, "-"), gate)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	sayf(c, "")
	t = table.New(c.App.Writer)
	for _, s := range f.Stages {
		if s.Role == spec.Command {
			t.Row(s.Name+" runs:", s.Command)
		}
	}
	t.Row("allowed commands:", words(f.Rules.Allowed, "all that are not denied"))
	t.Row("denied commands:", words(f.Rules.Denied, "none"))
	return t.Flush()
}
