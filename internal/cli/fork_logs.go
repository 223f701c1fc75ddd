package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/fork"
	"sbx/internal/term"
	"sbx/internal/text/printable"
)

func forkLogsCommand() *cli.Command {
	return &cli.Command{
		Name:      "logs",
		Usage:     "print the log of one fork, or of all",
		ArgsUsage: "[ID] [N]",
		Description: "Without an ID it takes the last batch. Without N each line starts with its fork's number.\n\n" +
			"Examples:\n  sbx fork logs --follow\n  sbx fork logs m2x7 2 --raw | jq .type",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on until the forks have ended", DisableDefaultText: true},
			&cli.BoolFlag{Name: "raw", Usage: "print one agent's own stream of events", DisableDefaultText: true},
		},
		Action: withPaths(showForkLogs),
	}
}

func showForkLogs(c *cli.Context, paths config.Paths) error {
	id, number, err := batchAndFork(c)
	if err != nil {
		return err
	}
	return withBatch(paths, id, func(r fork.Records, b audit.Batch) error {
		q := fork.LogQuery{Number: number, Raw: c.Bool("raw"), Follow: c.Bool("follow")}
		several := number == 0 && len(b.Forks) > 1
		if several && q.Raw {
			return usagef(c, "--raw needs the number of a fork, from 1 to %d", len(b.Forks))
		}
		exact, width := q.Raw && !term.IsTerminal(c.App.Writer), len(strconv.Itoa(len(b.Forks)))
		return r.Logs(c.Context, b, q, func(number int, line []byte) error {
			text := string(line)
			if !exact {
				text = printable.Text(text)
			}
			if several {
				text = fmt.Sprintf("%*d | %s\n", width, number, strings.TrimSuffix(text, "\n"))
			}
			_, err := io.WriteString(c.App.Writer, text)
			return err
		})
	})
}
