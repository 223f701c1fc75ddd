package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/doctor"
	"sbx/internal/job"
	"sbx/internal/term"
	"sbx/internal/text/printable"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "try each layer of the sandbox, and print the fix for what is not in force",
		Description: `It changes none of your files and sends no traffic but to the place of --on. It exits 1
only if ` + "`sbx run`" + ` would not work.

Examples:
   sbx doctor
   sbx doctor --on ssh:gpubox`,
		Flags:  []cli.Flag{jsonFlag(), &cli.StringFlag{Name: "on", Usage: "try the layers in `PLACE`"}},
		Action: doctorAction,
	}
}

func doctorAction(c *cli.Context) error {
	if c.Args().Present() {
		return usagef(c, "doctor takes no arguments")
	}
	ctx, stop := term.CancelOnSignal(c.Context, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	report, err := examine(ctx, c)
	switch err = cmp.Or(err, context.Cause(ctx)); {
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

// probeMode follows wire.Command to make sbx the probe.
const probeMode = "probe"

func examine(ctx context.Context, c *cli.Context) (_ doctor.Report, err error) {
	probeArgs := []string{wire.Command, probeMode}
	j := job.Job{Environ: os.Environ(), Notice: func(text string) { notice(c, "%s", text) }}
	if c.IsSet("on") {
		paths, err := config.Locate()
		if err == nil {
			j.Settings, err = config.Resolve(paths, config.Selection{NoProject: true, Flags: config.Flags{}.With("on", c.String("on"))})
		}
		if err != nil {
			return doctor.Report{}, err
		}
	}
	if j.Profile.Place.Kind == "" {
		return doctor.Examine(ctx, probeArgs), nil
	}
	return doctor.ExaminePlace(ctx, j.Profile, j.Probe, probeArgs)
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
