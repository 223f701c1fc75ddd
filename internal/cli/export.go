package cli

import (
	"cmp"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/importer"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:  "export",
		Usage: "print the rules in force as Claude Code settings or a plain list",
		Description: "Includes are expanded. What the form cannot express is reported on stderr, and an allow rule\n" +
			"that would lose its deadline or an exception is left out.\n\n" +
			"Example: sbx allow export --format claude > sandbox-settings.json",
		Flags:  append(sourceFlags(), &cli.StringFlag{Name: "format", Usage: "write `FORMAT`: claude, or plain (the default)"}),
		Action: withPaths(exportRules),
	}
}

func exportRules(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "there is an argument too many: %q; the rules go to standard output", c.Args().First())
	}
	format, err := listFormat(c, importer.ExportFormats())
	if err != nil {
		return err
	}
	set, err := chosenRules(c, paths)
	if err != nil {
		return err
	}
	text, notes, err := importer.Export(set.Rules(), cmp.Or(format, importer.Plain), time.Now())
	if err != nil {
		return err
	}
	if len(set.Rules()) == 0 {
		notes = append(notes, "no rule is in force; start with `sbx init` or `sbx allow add HOST`")
	}
	noticeEach(c, notes)
	_, err = io.WriteString(c.App.Writer, text)
	return err
}
