package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

func askCommand() *cli.Command {
	return &cli.Command{
		Name:        "ask",
		Usage:       "answer the questions of runs in ask mode",
		Description: "`sbx run --mode ask` holds each connection to an unlisted host until it is answered.\n\nExample: sbx ask approve docs.python.org --run",
		Subcommands: []*cli.Command{{
			Name:        "list",
			Usage:       "list the questions that are waiting, oldest first",
			Description: "Example: watch sbx ask list",
			Flags:       []cli.Flag{jsonFlag()},
			Action:      withPaths(listQuestions),
		}, {
			Name:        "approve",
			Usage:       "let waiting connections through",
			ArgsUsage:   "ID|HOST[:PORT]",
			Description: "Deny rules and the address guard still hold.\n\nExample: sbx ask approve docs.python.org --ttl 2h",
			Flags:       answerFlags(),
			Action:      withPaths(func(c *cli.Context, paths config.Paths) error { return answerQuestions(c, paths, allowRules) }),
		}, {
			Name:        "deny",
			Usage:       "refuse waiting connections",
			ArgsUsage:   "ID|HOST[:PORT]",
			Description: "Example: sbx ask deny 7 --run",
			Flags:       answerFlags(),
			Action:      withPaths(func(c *cli.Context, paths config.Paths) error { return answerQuestions(c, paths, denyRules) }),
		}},
	}
}

func answerFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "once", Usage: "answer the requests now waiting (the default)", DisableDefaultText: true},
		&cli.BoolFlag{Name: "run", Usage: "answer for the rest of the run", DisableDefaultText: true},
		&cli.StringFlag{Name: "ttl", Usage: "put the answer in the run's list for `DURATION`, such as 90s, 2h or 7d"},
		&cli.BoolFlag{Name: "always", Usage: "put the answer in the run's list for good", DisableDefaultText: true},
	}
}

func listQuestions(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q", c.Args().First())
	}
	db, err := openLog(c, paths)
	if db == nil {
		return err
	}
	defer db.Close()
	waiting, err := db.WaitingQuestions()
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		for _, q := range waiting {
			if err := printJSON(c.App.Writer, ask.JSON(q)); err != nil {
				return err
			}
		}
		return nil
	case len(waiting) == 0:
		notice(c, "no question is waiting; runs with `--mode ask` ask them")
		return nil
	}
	var reasons []string
	t := table.New(c.App.Writer, "ID", "RUN", "HOST", "LEFT", "REQUESTS", "BE CAREFUL")
	for _, q := range waiting {
		left := max(time.Until(q.Deadline), time.Second).Truncate(time.Second)
		t.Row(strconv.FormatInt(q.ID, 10), string(q.Run), q.Target.String(), units.Duration(left),
			strconv.Itoa(q.Requests), strings.Join(q.Cautions, "; "))
		if q.Reason != "" {
			reasons = append(reasons, fmt.Sprintf("%s: %s", q.Target, ask.Quote(q.Reason)))
		}
	}
	err = t.Flush()
	for _, line := range reasons {
		sayf(c, "%s", line)
	}
	return err
}

func answerQuestions(c *cli.Context, paths config.Paths, deny bool) error {
	if c.NArg() != 1 {
		return usagef(c, "name one question, by its ID or its host")
	}
	selector, err := ask.ParseSelector(c.Args().First())
	if err != nil {
		return usagef(c, "%w", err)
	}
	answer, err := parseAnswer(c, deny)
	if err != nil {
		return err
	}
	db, err := audit.OpenExisting(paths.Log())
	if errors.Is(err, audit.ErrNoLog) {
		return hint.With(fmt.Errorf("no question is waiting, since %w", err), "start a run with `sbx run --mode ask -- COMMAND`")
	} else if err != nil {
		return err
	}
	defer db.Close()
	questions, err := ask.Find(db, selector)
	if err != nil {
		return err
	}
	if err := confirmDenial(c, answer.StopsAgent(questions)); err != nil {
		return err
	}
	answered, warnings, err := ask.Give(paths, db, questions, answer)
	printWarnings(c, warnings)
	for _, q := range answered {
		fmt.Fprintln(c.App.Writer, printable.Line(answer.Describe(q)))
	}
	return err
}

func parseAnswer(c *cli.Context, deny bool) (ask.Answer, error) {
	chosen := []bool{c.Bool("once"), c.Bool("run"), c.IsSet("ttl"), c.Bool("always")}
	if i := slices.Index(chosen, true); slices.Contains(chosen[i+1:], true) {
		return ask.Answer{}, usagef(c, "give only one of --once, --run, --ttl and --always")
	}
	ttl, err := parseTTL(c)
	if err != nil {
		return ask.Answer{}, err
	}
	answer := ask.Answer{Approve: !deny, TTL: ttl}
	if c.Bool("run") {
		answer.Span = ask.ForRun
	} else if c.IsSet("ttl") || c.Bool("always") {
		answer.Span = ask.Listed
	}
	return answer, nil
}
