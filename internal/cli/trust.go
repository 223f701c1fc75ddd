package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/textfile"
)

func trustCommand() *cli.Command {
	return &cli.Command{
		Name:  "trust",
		Usage: "read and accept a project's own .sbx/allowlist.toml and .sbx/config.toml",
		Description: "They count only as you accepted them. After a change, runs stop until you accept that too.\n\n" +
			"Example: sbx trust",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "dir", Value: ".", Usage: "the project is `DIR`"},
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "accept without asking", DisableDefaultText: true},
			&cli.BoolFlag{Name: "revoke", Usage: "ignore the project's files again", DisableDefaultText: true},
		},
		Action: withPaths(trustProject),
	}
}

func trustProject(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "there is an argument too many: %q; --dir names a project", c.Args().First())
	}
	if c.Bool("revoke") {
		wasTrusted, err := config.RevokeTrust(paths, c.String("dir"))
		switch {
		case err != nil:
			return err
		case wasTrusted:
			fmt.Fprintln(c.App.Writer, "the project's files are ignored from now on")
		default:
			fmt.Fprintln(c.App.Writer, "the project was not trusted")
		}
		return nil
	}
	project, err := config.OpenProject(paths, c.String("dir"))
	if err != nil {
		return err
	}
	if changed := slices.ContainsFunc(project.Files, config.ProjectFile.Changed); !changed && project.Trusted {
		fmt.Fprintln(c.App.Writer, "nothing has changed since you trusted the project")
		return nil
	} else if !changed {
		return hint.With(fmt.Errorf("%s has no .sbx/allowlist.toml or .sbx/config.toml", project.Dir), "change to the project's folder, or name it with --dir")
	}
	added, err := project.Check()
	if err != nil {
		return err
	}
	showProjectFiles(c, project)
	for _, text := range added.Notices {
		notice(c, "%s", text)
	}
	if err := confirm(c, "Let these count in every run of "+printable.Line(project.Dir)+"?"); err != nil {
		return err
	}
	if err := project.Pin(); err != nil {
		return err
	}
	fmt.Fprintln(c.App.Writer, "trusted", printable.Line(project.Dir))
	return nil
}

// showProjectFiles prints each file whole, and then how it has changed.
func showProjectFiles(c *cli.Context, project *config.Project) {
	for _, f := range project.Files {
		now, _ := textfile.Decode(f.Content) // Check has read it
		before, _ := textfile.Decode(f.Pinned)
		text := ""
		if f.Content != nil {
			text = "== " + f.Name + "\n" + strings.TrimSuffix(now, "\n") + "\n"
		}
		if f.Changed() && f.Pinned != nil {
			if before == now { // the bytes differ all the same
				before, now = string(f.Pinned), string(f.Content)
			}
			text += "== changes since you trusted it\n" + rules.Diff(f.Name, before, now)
		}
		for line := range strings.Lines(text) {
			fmt.Fprintln(c.App.Writer, printable.Line(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")))
		}
	}
}

// confirm asks at the terminal, unless --yes has answered.
func confirm(c *cli.Context, question string) error {
	if c.Bool("yes") {
		return nil
	}
	if !term.IsTerminal(os.Stdin) {
		return hint.With(errors.New("there is no terminal to ask at"), "if you agree, add --yes")
	}
	fmt.Fprint(c.App.ErrWriter, question, " [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}
