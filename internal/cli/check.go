package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/rules"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

func checkCommand(action cli.ActionFunc) *cli.Command {
	return &cli.Command{
		Name:      "check",
		Usage:     "say whether a host or a request is allowed, and by which rule",
		ArgsUsage: "HOST[:PORT]|URL",
		Description: "The port is 443 unless it is given. The exit code is 0 if the host is allowed, and 1 if not.\n" +
			"The name is not looked up, so one that resolves to a private address may still be refused.\n" +
			"Where rules name methods or paths, a URL is judged as a request.\n\n" +
			"Examples:\n  sbx check github.com:22\n  sbx check https://pypi.org/simple/ --profile nightly\n" +
			"  sbx check https://api.github.com/repos/me/tool --method DELETE",
		Flags:  append(sourceFlags(), &cli.StringFlag{Name: "method", Usage: "judge a request with `METHOD` in place of GET"}, jsonFlag()),
		Action: action,
	}
}

type checkJSON struct {
	Host    string             `json:"host"`
	Port    uint16             `json:"port"`
	Method  string             `json:"method,omitempty"`
	Path    string             `json:"path,omitempty"`
	Verdict allowlists.Verdict `json:"verdict"`
	Reason  allowlists.Reason  `json:"reason"`
	Rule    *rules.RuleJSON    `json:"rule,omitempty"`
	Command string             `json:"command,omitempty"`
	Note    string             `json:"note,omitempty"`
	Preset  string             `json:"preset,omitempty"`
	Limits  []*rules.RuleJSON  `json:"limits,omitempty"`
}

func checkHost(c *cli.Context, paths config.Paths) error {
	q, err := checkQuestion(c)
	if err != nil {
		return err
	}
	set, err := chosenRules(c, paths)
	if err != nil {
		return err
	}
	binding, _ := config.FindBinding(paths, ".") // chosenRules has met any error
	q.Bound = binding.List != ""
	now := time.Now()
	a := rules.Check(set, q, now)
	return printCheck(c, a, explainCheck(a, now))
}

func checkQuestion(c *cli.Context) (q rules.Question, err error) {
	if c.NArg() != 1 {
		return q, usagef(c, "name one host")
	}
	if q.Target, err = allowlists.ParseTargetOrURL(c.Args().First()); err != nil {
		return q, usagef(c, "%w", err)
	}
	q.Path, q.Request = allowlists.PathOfURL(c.Args().First())
	if c.IsSet("method") {
		if q.Method, err = allowlists.ParseMethod(c.String("method")); err != nil {
			return q, usagef(c, "--method: %w", err)
		}
		q.Request = true
	}
	return q, nil
}

func printCheck(c *cli.Context, a rules.Answer, lines []string) (err error) {
	if c.Bool("json") {
		err = printJSON(c.App.Writer, newCheckJSON(a))
	} else {
		_, err = fmt.Fprintln(c.App.Writer, strings.Join(lines, "\n  "))
	}
	if err == nil && !a.Decision.Allowed() {
		return exitCode(exitFailed)
	}
	return err
}

func newCheckJSON(a rules.Answer) checkJSON {
	j := checkJSON{
		Host: a.Target.Host(), Port: a.Target.Port(), Method: a.Method, Path: a.Path,
		Verdict: a.Decision.Verdict, Reason: a.Decision.Reason, Rule: rules.JSON(a.Decision.Rule),
		Command: a.Advice.Command, Note: a.Advice.Note, Preset: a.Advice.Preset,
	}
	for _, r := range a.Limits {
		j.Limits = append(j.Limits, rules.JSON(&r))
	}
	return j
}

func explainCheck(a rules.Answer, now time.Time) []string {
	d, help, subject := a.Decision, a.Advice, strings.TrimSpace(a.Method+" "+a.Target.String()+a.Path)
	verdict := subject + " is denied: no rule in force allows it"
	if r := d.Rule; r != nil && (d.Allowed() || r.Deny) {
		verdict = fmt.Sprintf("%s is %s by %q (%s)", subject, d.Verdict, r.Scope(), r.Origin)
		if !r.Expires.IsZero() {
			verdict += " for another " + units.Duration(r.Expires.Sub(now))
		}
		if r.Reason != "" {
			verdict += ": " + printable.Line(r.Reason)
		}
	}
	lines := []string{verdict}
	if len(a.Limits) > 0 {
		lines = append(lines, "it is restricted: only HTTP passes, under these rules; to judge one request, give a URL and --method")
	}
	for _, r := range a.Limits {
		lines = append(lines, fmt.Sprintf("  %s %s (%s)", rules.Action(r), r.Scope(), r.Origin))
	}
	if help.Note != "" {
		lines = append(lines, help.Note)
	}
	if help.Command != "" {
		lines = append(lines, "to allow it: "+help.Command)
	}
	if preset := "@" + help.Preset; slices.Contains(agentPresets(), preset) {
		lines = append(lines, fmt.Sprintf("`sbx run -- %s` allows it by itself, through the preset %s", help.Preset, preset))
	} else if help.Preset != "" {
		lines = append(lines, "the preset "+preset+" covers it")
	}
	return lines
}

func sourceFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "list", Usage: "use the allowlist or preset `NAME` in place of \"default\""},
		&cli.StringFlag{Name: "profile", Usage: "use the lists and rules of the profile `NAME`"},
	}
}

// chosenRules loads what a run with the same sourceFlags would have in force.
func chosenRules(c *cli.Context, paths config.Paths) (*allowlists.Set, error) {
	profile, err := profileName(c)
	if err != nil {
		return nil, err
	}
	set, err := rules.Load(paths, profile, c.StringSlice("list"))
	if err != nil {
		return nil, err
	}
	noticeEach(c, set.Notices())
	return set, nil
}
