package cli

import (
	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/last"
)

// exitAtGate says that a flow waits for a person.
const exitAtGate = 4

func flowCommand() *cli.Command {
	return &cli.Command{
		Name:  "flow",
		Usage: "scout, plan, build and validate, each with only the access that its role needs",
		Description: "A flow is a series of sandboxed stages, with gates at which you decide. Name one by its ID or as `last`,\n" +
			"which is the last of the project that you are in.\n\n" +
			"Example: sbx flow run refactor \"split parser.go, and keep the tests passing\"",
		Subcommands: []*cli.Command{
			flowRunCommand(), flowListCommand(), flowShowCommand(), flowApproveCommand(), flowRejectCommand(),
			flowResumeCommand(), flowCleanCommand(), flowCheckCommand(),
		},
	}
}

// flowArgument returns the ID on the command line, or fallback if there is none.
func flowArgument(c *cli.Context, fallback flow.ID) (flow.ID, error) {
	switch {
	case c.NArg() == 0:
		return fallback, nil
	case c.NArg() > 1 || c.Args().First() == "":
		return "", usagef(c, "name one flow, by its ID or as `last`")
	}
	return flow.ID(c.Args().First()), nil
}

// onFlow makes an action on the flow that the argument names, which is required
// unless there is a fallback. It resolves `last` once, so that act sees one flow.
func onFlow(fallback flow.ID, to last.Intent, act func(*cli.Context, config.Paths, flow.Record) error) cli.ActionFunc {
	return withPaths(func(c *cli.Context, paths config.Paths) error {
		id, err := flowArgument(c, fallback)
		if err != nil {
			return err
		}
		if id == "" {
			return usagef(c, "name one flow, by its ID or as `last`")
		}
		r, err := last.Flow(paths, id, to)
		if err != nil {
			return err
		}
		return act(c, paths, r)
	})
}

func flowCleanCommand() *cli.Command {
	return &cli.Command{
		Name:      "clean",
		Usage:     "remove the workspaces and records of flows that have ended",
		ArgsUsage: "[ID]",
		Description: "Without an ID it takes every flow that is done or rejected. Branches stay; copy out a patch that you want.\n\n" +
			"Example: sbx flow clean last",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "force", Usage: "also remove a flow that could go on, and its work", DisableDefaultText: true},
			jsonFlag(),
		},
		Action: withPaths(cleanFlows),
	}
}

func cleanFlows(c *cli.Context, paths config.Paths) error {
	id, err := flowArgument(c, "")
	if err != nil {
		return err
	}
	if id == flow.Last {
		r, err := last.Flow(paths, id, last.ToChange)
		if err == nil && c.Bool("force") {
			err = confirmLastFlow(c, paths, r, wasReadInstead(r))
		}
		if err != nil {
			return err
		}
		id = r.ID
	}
	removed, err := flow.Clean(paths, id, c.Bool("force"))
	for _, id := range removed {
		if !c.Bool("json") {
			sayf(c, "removed flow %s", id)
		} else if err := printJSON(c.App.Writer, map[string]flow.ID{"id": id}); err != nil {
			return err
		}
	}
	if err == nil && len(removed) == 0 {
		notice(c, "there is nothing to clean")
	}
	return err
}
