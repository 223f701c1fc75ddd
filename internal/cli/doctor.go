package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/doctor"
	"sbx/internal/term"
	"sbx/internal/text/printable"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "try each layer of the sandbox, and print the fix for what is not in force",
		Description: `It changes none of your files and sends no traffic. It exits 1 only if
` + "`sbx run`" + ` would not work.

Example:
   sbx doctor`,
		Flags:  []cli.Flag{jsonFlag(), &cli.BoolFlag{Name: "probe", Hidden: true}},
		Action: doctorAction,
	}
}

func doctorAction(c *cli.Context) error {
	if c.Args().Present() {
		return usagef(c, "doctor takes no arguments")
	}
	if c.Bool("probe") {
		return doctor.Probe(os.Stdin, c.App.Writer)
	}
	ctx, stop := term.CancelOnSignal(c.Context, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	report := doctor.Examine(ctx, []string{"doctor", "--probe"})
	err := context.Cause(ctx)
	switch {
	case err != nil:
	case c.Bool("json"):
		err = printJSON(c.App.Writer, report)
	default:
		err = printChecks(c.App.Writer, report.Checks)
	}
	if err == nil && !report.OK {
		return exitCode(exitFailed)
	}
	return err
}

// printChecks prints a fix that neighbours share once, below the last of them.
func printChecks(w io.Writer, checks []doctor.Check) error {
	var text strings.Builder
	for i, check := range checks {
		fmt.Fprintf(&text, "%-8s %-13s %s\n", check.State, check.Name, printable.Line(strings.ReplaceAll(check.Detail, "\n", "; ")))
		if i+1 < len(checks) && checks[i+1].Fix == check.Fix {
			continue
		}
		for line := range strings.Lines(check.Fix) {
			fmt.Fprintf(&text, "%9s%s\n", "", printable.Line(strings.TrimSuffix(line, "\n")))
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
