package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/importer"
	"sbx/internal/rules"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

func importCommand() *cli.Command {
	return &cli.Command{
		Name:      "import",
		Usage:     "add the network rules of another tool, such as Claude Code or Codex, or a plain list",
		ArgsUsage: "FILE|-",
		Description: "Whatever is skipped or read differently is reported. A deny that cannot be imported stops\n" +
			"the import, and a failed import changes nothing. A file may have 4 MiB and 100,000 rules.\n\n" +
			"Examples:\n  sbx allow import ~/.claude/settings.json --dry-run\n  sbx allow import acl.yaml --role build --list build",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would be added, and change nothing", DisableDefaultText: true},
			editedListFlag(),
			&cli.StringFlag{Name: "role", Usage: "import only `NAME`: a Codex profile, a harden-runner job or a smokescreen service"},
			&cli.StringFlag{Name: "format", Usage: "read the file as `FORMAT`: " + strings.Join(formatNames(importer.Formats()), ", ")},
			jsonFlag(),
		},
		Action: withList(importRules),
	}
}

func formatNames(formats []importer.Format) (names []string) {
	for _, f := range formats {
		names = append(names, string(f))
	}
	return names
}

func listFormat(c *cli.Context, known []importer.Format) (importer.Format, error) {
	format := importer.Format(strings.ToLower(c.String("format")))
	if c.IsSet("format") && !slices.Contains(known, format) {
		return "", usagef(c, "there is no format %q; choose from %s", format, strings.Join(formatNames(known), ", "))
	}
	return format, nil
}

func importRules(c *cli.Context, paths config.Paths) error {
	if c.NArg() != 1 {
		return usagef(c, "name one file, or - for standard input")
	}
	editor := rules.Editor{Paths: paths, Command: "sbx allow import"}
	found, name, err := readImport(c, paths)
	if err != nil {
		noticeEach(c, found.Notes)
		return err
	}
	if editor.DryRun = c.Bool("dry-run"); !editor.DryRun {
		if err := confirmDenial(c, rules.StopsAgent(found.Rules...)); err != nil {
			return err
		}
	}
	outcome, result, err := found.Apply(editor, editedList(c), name)
	if err != nil {
		return err
	}
	printWarnings(c, result.Warnings)
	if c.Bool("json") {
		err = printJSON(c.App.Writer, newImportJSON(c, found.Format, outcome))
	} else {
		printImport(c, found.Format, outcome)
	}
	if !editor.DryRun {
		rulesAfterEdit(c, paths)
	}
	return err
}

func readImport(c *cli.Context, paths config.Paths) (found importer.Import, name string, err error) {
	options := importer.Options{Name: "standard input", Role: c.String("role"), Now: time.Now()}
	if options.Format, err = listFormat(c, importer.Formats()); err != nil {
		return found, "", err
	}
	in := c.App.Reader
	if arg := c.Args().First(); arg != "-" {
		path, err := filepath.Abs(paths.Expand(arg))
		if err != nil {
			return found, "", err
		}
		f, err := os.Open(path)
		if err != nil {
			return found, "", hint.With(err, "name the other tool's file, such as ~/.claude/settings.json")
		}
		defer f.Close()
		in, options.Dir, options.Name = f, filepath.Dir(path), filepath.Base(path)
	}
	found, err = importer.Read(in, options)
	return found, options.Name, err
}

func noticeEach(c *cli.Context, notes []string) {
	for _, note := range notes {
		notice(c, "%s", note)
	}
}

func printImport(c *cli.Context, format importer.Format, outcome importer.Outcome) {
	t := table.New(c.App.Writer)
	for _, preset := range outcome.Presets {
		t.Row("include", "@"+preset)
	}
	for _, r := range outcome.Rules {
		text := r.Scope()
		if !r.Expires.IsZero() {
			text += " until " + r.Expires.Format(time.RFC3339)
		}
		t.Row(rules.Action(r), text)
	}
	_ = t.Flush() // the list is saved, whatever becomes of the output
	noticeEach(c, outcome.Notes)
	verb, added := "added", units.Count(len(outcome.Rules), "rule")
	if len(outcome.Presets) > 0 {
		added += " and " + units.Count(len(outcome.Presets), "preset")
	}
	if c.Bool("dry-run") {
		verb = "without --dry-run, would add"
	}
	summary := fmt.Sprintf("read as %s: %s %s to %s.toml", format, verb, added, editedList(c))
	if outcome.Present > 0 {
		summary += fmt.Sprintf(", which had %d already", outcome.Present)
	}
	fmt.Fprintln(c.App.Writer, summary)
}

type importJSON struct {
	Format  importer.Format `json:"format"`
	List    string          `json:"list"`
	DryRun  bool            `json:"dry_run"`
	Rules   []importedJSON  `json:"rules"`
	Presets []string        `json:"presets"`
	Present int             `json:"present"`
	Notes   []string        `json:"notes"`
}

type importedJSON struct {
	Action  string    `json:"action"`
	Pattern string    `json:"pattern"`
	Methods []string  `json:"methods,omitempty"`
	Paths   []string  `json:"paths,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

func newImportJSON(c *cli.Context, format importer.Format, outcome importer.Outcome) importJSON {
	imported := make([]importedJSON, len(outcome.Rules))
	for i, r := range outcome.Rules {
		imported[i] = importedJSON{rules.Action(r), r.Pattern.String(), r.Requests.Methods(), r.Requests.Paths(), r.Expires}
	}
	return importJSON{
		format, editedList(c), c.Bool("dry-run"), imported,
		append([]string{}, outcome.Presets...), outcome.Present, append([]string{}, outcome.Notes...),
	}
}
