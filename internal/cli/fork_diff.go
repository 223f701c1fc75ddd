package cli

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/fork"
	"sbx/internal/term"
	"sbx/internal/text/printable"
)

func forkDiffCommand() *cli.Command {
	return &cli.Command{
		Name:      "diff",
		Usage:     "show what one fork changed",
		ArgsUsage: "[ID] N",
		Description: "Without an ID it takes the last batch. A terminal gets control characters spelled out;\n" +
			"a file or a pipe gets the exact patch.\n\n" +
			"Examples:\n  sbx fork diff 2 --stat\n  sbx fork diff m2x7 2 | git apply",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "stat", Usage: "only list the files, with the size of each change", DisableDefaultText: true}},
		Action: diffFork,
	}
}

func diffFork(c *cli.Context) error {
	id, number, err := batchAndFork(c)
	if err != nil {
		return err
	}
	return withBatch(id, func(r fork.Records, b audit.Batch) error {
		if number == 0 && len(b.Forks) > 1 {
			return usagef(c, "say which fork, from 1 to %d", len(b.Forks))
		}
		number = max(number, 1)
		if !term.IsTerminal(c.App.Writer) {
			return r.Diff(c.Context, b, number, c.Bool("stat"), c.App.Writer)
		}
		out := &inertWriter{w: c.App.Writer}
		return errors.Join(r.Diff(c.Context, b, number, c.Bool("stat"), out), out.flush())
	})
}

// An inertWriter spells out what would steer a terminal, and keeps tabs and line
// breaks. It waits for whole lines, since a write may end within a character.
type inertWriter struct {
	w       io.Writer
	pending []byte
}

func (w *inertWriter) Write(p []byte) (int, error) {
	const longestWait = 64 << 10
	lines := bytes.LastIndexByte(p, '\n') + 1
	if len(w.pending)+len(p)-lines > longestWait {
		lines = len(p)
	}
	if lines > 0 {
		w.pending = append(w.pending, p[:lines]...)
		if err := w.flush(); err != nil {
			return 0, err
		}
	}
	w.pending = append(w.pending, p[lines:]...)
	return len(p), nil
}

func (w *inertWriter) flush() error {
	_, err := io.WriteString(w.w, inertText(string(w.pending)))
	w.pending = w.pending[:0]
	return err
}

// inertText is printable.Line for text with tabs and line breaks.
func inertText(text string) string {
	var safe strings.Builder
	for {
		i := strings.IndexAny(text, "\t\n")
		if i < 0 {
			return safe.String() + printable.Line(text)
		}
		safe.WriteString(printable.Line(text[:i]))
		safe.WriteByte(text[i])
		text = text[i+1:]
	}
}
