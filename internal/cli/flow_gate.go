package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/last"
	"sbx/internal/term"
	"sbx/internal/text/printable"
)

// askAtGate shows the gate's whole text, and takes only a key typed after that.
func askAtGate(c *cli.Context, r flow.Record) (flow.Answer, error) {
	w := c.App.ErrWriter
	keys, err := term.OpenKeyboard(os.Stdin)
	if err != nil {
		return flow.AnswerLater, err
	}
	defer keys.Close()
	showGate(c, w, r)
	key, err := keys.Ask(w, "[a]pprove, [r]eject or [l]ater? ", "arl")
	answer, word := flow.AnswerLater, "later"
	switch key {
	case 'a':
		answer, word = flow.AnswerApprove, "approve"
	case 'r':
		answer, word = flow.AnswerReject, "reject"
	}
	fmt.Fprintln(w, word)
	if errors.Is(err, io.EOF) {
		return flow.AnswerLater, nil
	}
	return answer, err
}

// showGate prints the gate, which may then be approved without its digest.
func showGate(c *cli.Context, w io.Writer, r flow.Record) {
	printGate(w, r.Gate)
	if err := r.NoteShown(viewer()); err != nil {
		notice(c, "approve this gate with --digest: %v", err)
	}
}

// viewer tells a person from a script by the controlling terminal, which a pager
// leaves in place and cron lacks.
func viewer() flow.Viewer {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return flow.Script
	}
	tty.Close()
	return flow.Person
}

// printGate puts a bar before each line of the gate's text, so that none can pass
// for a line of sbx. Tabs stay, for the sake of diffs.
func printGate(w io.Writer, g *flow.Gate) {
	var text strings.Builder
	fmt.Fprintf(&text, "\nTo approve at the gate of %s:\n", printable.Line(g.Stage))
	for line := range strings.Lines(g.Text) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = printable.Line(cell)
		}
		fmt.Fprintf(&text, "| %s\n", strings.Join(cells, "\t"))
	}
	fmt.Fprintf(w, "%sdigest %s\n", text.String(), printable.Line(g.Digest))
}

func printGateCommands(w io.Writer, r flow.Record) {
	if r.Gate != nil {
		fmt.Fprintf(w, "  sbx flow approve %[1]s --digest %[2]s && sbx flow resume %[1]s\n", r.ID, printable.Word(r.Gate.Digest))
		fmt.Fprintf(w, "  sbx flow reject %s\n", r.ID)
	}
}

func flowApproveCommand() *cli.Command {
	return &cli.Command{
		Name:      "approve",
		Usage:     "let a flow pass the gate at which it waits",
		ArgsUsage: "ID",
		Description: "Approval holds for the present artefact only. `sbx flow show` prints it, and this command with its digest.\n" +
			"Without a digest, only an artefact that was shown is approved. `sbx flow resume` then goes on.\n\n" +
			"Example: sbx flow approve last && sbx flow resume last",
		Flags:  []cli.Flag{&cli.StringFlag{Name: "digest", Usage: "approve only the artefact that has this `DIGEST`, of which 12 characters are enough"}, jsonFlag()},
		Action: onFlow("", last.ToChange, approveFlow),
	}
}

func approveFlow(c *cli.Context, paths config.Paths, r flow.Record) (err error) {
	switch digest := c.String("digest"); {
	case digest != "":
		r, err = flow.Approve(paths, r.ID, digest)
	case c.IsSet("digest"): // such as an unset variable
		return usagef(c, "the value of --digest is empty")
	default:
		if r.Gate != nil {
			if err := confirmLastFlow(c, paths, r, flow.Record.AwaitsAnswer); err != nil {
				return err
			}
		}
		r, err = flow.ApproveShown(paths, r, viewer())
	}
	if err != nil {
		return err
	}
	return printDecision(c, r, fmt.Sprintf("approved flow %[1]s at the gate of %[2]s; `sbx flow resume %[1]s` goes on", r.ID, r.Stage))
}

func flowRejectCommand() *cli.Command {
	return &cli.Command{
		Name:        "reject",
		Usage:       "end a flow, and deliver nothing of its work",
		ArgsUsage:   "ID",
		Description: "Example: sbx flow reject last --reason \"it rewrites the public API\"",
		Flags:       []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "keep `TEXT` as the reason"}, jsonFlag()},
		Action:      onFlow("", last.ToChange, rejectFlow),
	}
}

func rejectFlow(c *cli.Context, paths config.Paths, r flow.Record) error {
	if err := confirmLastFlow(c, paths, r, wasReadInstead(r)); err != nil {
		return err
	}
	r, err := flow.Reject(paths, r.ID, c.String("reason"))
	if err != nil {
		return err
	}
	return printDecision(c, r, fmt.Sprintf("rejected flow %s", r.ID))
}

// printDecision prints text or, with --json, the flow.
func printDecision(c *cli.Context, r flow.Record, text string) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, r.JSON())
	}
	sayf(c, "%s", text)
	return nil
}
