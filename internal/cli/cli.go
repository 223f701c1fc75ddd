// Package cli turns arguments into calls and results into text. Each command
// has a file; the logic is elsewhere. Start at [Main], and at commands for the list.
package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime/debug"
	"slices"

	"sbx/internal/inside"

	"github.com/urfave/cli/v2"
)

func commands() []*cli.Command {
	return slices.Concat(
		group("Every day", runCommand(), reportCommand(), allowCommand()),
		group("Shape the list", reviewCommand(), denyCommand(), checkCommand(withPaths(checkHost)), askCommand(), requestCommand(refuseRequest), learnCommand(), tightenCommand()),
		group("Look back", runsCommand(), showCommand(), outputCommand(), diffCommand(), undoCommand(), logCommand()),
		group("Step in", stopCommand(), execCommand(), fetchCommand()),
		group("Larger work", planCommand(), forkCommand(), flowCommand()),
		group("Services", serveCommand(), proxyCommand()),
		group("Set up", initCommand(), trustCommand(), doctorCommand(), cleanCommand(), demoCommand(), completionCommand()),
	)
}

func group(title string, commands ...*cli.Command) []*cli.Command {
	for _, c := range commands {
		c.Category = title
	}
	return commands
}

// appHelp keeps the groups in their order, where the library would sort them.
const appHelp = `sbx - {{.Usage}}

Usage: sbx COMMAND [FLAG...] [ARGUMENT...]
{{- $group := ""}}{{range .VisibleCommands}}{{if .Category}}{{if ne .Category $group}}{{$group = .Category}}

{{$group}}:{{end}}
   {{printf "%-11s" .Name}} {{.Usage}}{{end}}{{end}}

"sbx COMMAND --help" has the flags and an example, and "sbx --version" the version.
The manual starts at README.md, in /usr/share/doc/sbx, /usr/local/share/doc/sbx or the source.
`

// Main runs sbx with args, which start with the program's name, and returns
// the exit code.
func Main(args []string, stdout, stderr io.Writer) int {
	if inside.IsSandbox() || isGuest(args) {
		return runInside(args, stdout, stderr, demoClientCommand(), completionCommand())
	}
	return runApp(App(), args, stdout, stderr)
}

func runApp(app *cli.App, args []string, stdout, stderr io.Writer) int {
	app.Writer, app.ErrWriter = stdout, stderr
	return reportError(stderr, app.Run(flagsFirst(app.Commands, args)))
}

// App returns the tree of commands, from which the manual page is also made.
func App() *cli.App { return newApp(commands(), chooseCommand) }

// newApp calls unknown if no command is named.
func newApp(commands []*cli.Command, unknown cli.ActionFunc) *cli.App {
	app := &cli.App{
		Name:                      "sbx",
		HelpName:                  "sbx",
		Usage:                     "leave a coding agent running behind a logged allowlist",
		Version:                   version(),
		Commands:                  commands,
		CustomAppHelpTemplate:     appHelp,
		DisableSliceFlagSeparator: true,
		Action:                    unknown,
		OnUsageError:              usageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // the default one exits by itself
	}
	prepare(app.Commands)
	return app
}

// prepare sets what all commands share: how they handle help and usage errors.
func prepare(commands []*cli.Command) {
	for _, c := range commands {
		c.HideHelpCommand = true // or an argument "h" or "help" would be taken for it
		if c.OnUsageError == nil {
			c.OnUsageError = usageError
		}
		if c.Action == nil {
			c.Action = chooseCommand
		}
		prepare(c.Subcommands)
	}
}

// chooseCommand is the action of a command that only has subcommands.
func chooseCommand(c *cli.Context) error {
	if c.Args().Present() {
		return usagef(c, "there is no command %q", c.Args().First())
	}
	if len(c.Lineage()) <= 2 {
		return cli.ShowAppHelp(c)
	}
	if err := cli.ShowSubcommandHelp(c); err != nil {
		return err
	}
	return exitCode(exitUsage)
}

// release is set by the linker in the builds of internal/dev/release.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return fmt.Sprintf("%s, built with %s", cmp.Or(release, info.Main.Version), info.GoVersion)
	}
	return "unknown"
}
