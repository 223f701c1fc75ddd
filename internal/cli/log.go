package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// followBacklog is how far back --follow starts, without --since or --run.
const followBacklog = 10 * time.Minute

func logCommand() *cli.Command {
	return &cli.Command{
		Name:  "log",
		Usage: "show the requests that sandboxes made, oldest first",
		Description: "Examples:\n  sbx log --run last --denied\n  sbx log --since 2h --host '*.example.com' --json\n" +
			"  sbx log --follow",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "denied", Usage: "only denied requests", DisableDefaultText: true},
			&cli.StringFlag{Name: "since", Usage: "only from `WHEN` on: a duration such as 2h, or a time"},
			&cli.StringFlag{Name: "run", Usage: "only the run with this `ID`, or last"},
			&cli.GenericFlag{Name: "host", Value: &once{}, Usage: "only hosts that `RULE` matches, on any port unless it names one"},
			&cli.BoolFlag{
				Name: "follow", Aliases: []string{"f"}, DisableDefaultText: true,
				Usage: "keep showing new requests; starts 10 minutes back, without --since or --run",
			},
			jsonFlag(),
		},
		Action: withPaths(showLog),
	}
}

func showLog(c *cli.Context, paths config.Paths) error {
	filter, err := logFilter(c, time.Now())
	if err != nil {
		return err
	}
	db, err := openLog(c, paths)
	if db == nil {
		return err
	}
	defer db.Close()
	defer suspendWhileIdle(db)()

	write, out, found := printEntry, bufio.NewWriter(c.App.Writer), false
	if c.Bool("json") {
		write = printEntryJSON
	}
	show := func(entries []audit.Entry) error {
		found = true
		for _, e := range entries {
			if err := write(out, e); err != nil {
				return err
			}
		}
		return out.Flush()
	}
	if c.Bool("follow") {
		return db.Follow(c.Context, filter, show)
	}
	if err = db.Read(filter, show); err == nil && !found && !c.Bool("json") {
		notice(c, "no request in the log matches")
	}
	return err
}

func logFilter(c *cli.Context, now time.Time) (filter audit.Filter, err error) {
	if c.Args().Present() {
		return filter, usagef(c, "unexpected argument %q; to filter, use --run or --host", c.Args().First())
	}
	filter.Denied, filter.Run = c.Bool("denied"), audit.RunID(c.String("run"))
	if c.IsSet("run") && filter.Run == "" {
		return filter, usagef(c, "--run is empty")
	}
	if c.IsSet("since") {
		if filter.Since, err = units.ParseSince(c.String("since"), now); err != nil {
			return filter, usagef(c, "--since: %w", err)
		}
	} else if c.Bool("follow") && filter.Run == "" {
		filter.Since = now.Add(-followBacklog)
	}
	if c.IsSet("host") {
		// Read as a deny rule, it may be a URL, or as wide as *.com.
		rule, _, err := allowlists.ParseRule(c.String("host"), true, allowlists.Origin{})
		if err != nil {
			return filter, usagef(c, "--host: %w", err)
		}
		filter.Host = &rule.Pattern
	}
	return filter, nil
}

// openLog opens the log for a command that reads it. If there is none it says so,
// and returns nil or, with --follow, waits for one.
func openLog(c *cli.Context, paths config.Paths) (*audit.DB, error) {
	db, err := audit.OpenExisting(paths.Log())
	if !errors.Is(err, audit.ErrNoLog) {
		return db, err
	}
	notice(c, "there is no log at %s yet; the first `sbx run -- COMMAND` starts it", paths.Log())
	if !c.Bool("follow") {
		return nil, nil
	}
	return audit.Await(c.Context, paths.Log())
}

// suspendWhileIdle makes Ctrl-Z wait for the query in progress. A process that
// stopped inside one would keep the log's WAL from being reused until `fg`.
func suspendWhileIdle(db *audit.DB) (restore func()) {
	return term.OnSignal(func(syscall.Signal) { db.WhileIdle(term.Suspend) }, syscall.SIGTSTP)
}

// printEntry has columns of fixed width, since it cannot know what will follow.
func printEntry(w io.Writer, e audit.Entry) error {
	target := e.HostPort()
	if e.Reason == audit.ReasonFlood {
		target = "(other hosts)"
	}
	line := fmt.Sprintf("%s  %s  %-7s  %-32s  %s",
		e.Time.Format(time.DateTime), e.Run, e.Verdict, target, strings.Join(entryDetails(e), "  "))
	_, err := fmt.Fprintln(w, printable.Line(line))
	return err
}

func entryDetails(e audit.Entry) []string {
	var details []string
	add := func(wanted bool, text string) {
		if wanted {
			details = append(details, text)
		}
	}
	passed := e.Verdict != allowlists.Denied
	lookUp := e.Kind == audit.KindDNS // it carries nothing
	add(lookUp, "look-up")
	add(!passed || e.Rule == "", string(e.Reason))
	add(!passed && e.Address != "", e.Address)
	add(e.Rule != "", fmt.Sprintf("rule %s (%s)", entryRule(e), e.Origin))
	add(e.Method != "", e.Method+" "+e.Path)
	add(passed && e.Method != "" && e.Status != 0, strconv.Itoa(e.Status))
	add(e.Misdirected != "", "carried the placeholder of "+e.Misdirected)
	add(passed && e.Open, "open")
	add(passed && !e.Open && !lookUp, fmt.Sprintf("%s up, %s down, %s", units.Bytes(e.BytesUp), units.Bytes(e.BytesDown), units.Duration(e.Duration)))
	add(e.Count > 1, units.Count(e.Count, "time"))
	add(e.Error != "", "("+e.Error+")")
	return details
}

func entryRule(e audit.Entry) string {
	if e.Requests.IsZero() {
		return e.Rule
	}
	return e.Rule + " " + e.Requests.String()
}

func printEntryJSON(w io.Writer, e audit.Entry) error { return printJSON(w, e.JSON()) }
