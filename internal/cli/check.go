package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/report"
	"sbx/internal/rules/advice"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

func checkCommand() *cli.Command {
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
		Action: checkHost,
	}
}

type checkJSON struct {
	Host    string             `json:"host"`
	Port    uint16             `json:"port"`
	Method  string             `json:"method,omitempty"`
	Path    string             `json:"path,omitempty"`
	Verdict allowlists.Verdict `json:"verdict"`
	Reason  allowlists.Reason  `json:"reason"`
	Rule    *report.Rule       `json:"rule,omitempty"`
	Command string             `json:"command,omitempty"`
	Note    string             `json:"note,omitempty"`
	Preset  string             `json:"preset,omitempty"`
	Limits  []*report.Rule     `json:"limits,omitempty"`
}

func checkHost(c *cli.Context) error {
	if c.NArg() != 1 {
		return usagef(c, "name one host")
	}
	target, err := allowlists.ParseTargetOrURL(c.Args().First())
	if err != nil {
		return usagef(c, "%w", err)
	}
	method := ""
	if c.IsSet("method") {
		if method, err = allowlists.ParseMethod(c.String("method")); err != nil {
			return usagef(c, "--method: %w", err)
		}
	}
	set, list, err := chosenRules(c)
	if err != nil {
		return err
	}
	now := time.Now()
	k := judgeConnection(set, target, list, now)
	if path, isURL := allowlists.PathOfURL(c.Args().First()); len(k.limits) > 0 && (isURL || method != "") {
		k.judgeRequest(set, method, path, list, now)
	}
	if c.Bool("json") {
		err = printJSON(c.App.Writer, newCheckJSON(k))
	} else {
		_, err = fmt.Fprintln(c.App.Writer, strings.Join(explainCheck(k, now), "\n  "))
	}
	if err == nil && !k.decision.Allowed() {
		return exitCode(exitFailed)
	}
	return err
}

func newCheckJSON(k checked) checkJSON {
	j := checkJSON{
		Host: k.target.Host(), Port: k.target.Port(), Method: k.method, Path: k.path,
		Verdict: k.decision.Verdict, Reason: k.decision.Reason, Rule: report.NewRule(k.decision.Rule),
		Command: k.advice.Command, Note: k.advice.Note, Preset: k.advice.Preset,
	}
	for _, r := range k.limits {
		j.Limits = append(j.Limits, report.NewRule(&r))
	}
	return j
}

func explainCheck(k checked, now time.Time) []string {
	d, advice, subject := k.decision, k.advice, strings.TrimSpace(k.method+" "+k.target.String()+k.path)
	verdict := subject + " is denied: no rule in force allows it"
	if r := d.Rule; d.Allowed() || r != nil && r.Deny {
		verdict = fmt.Sprintf("%s is %s by %q (%s)", subject, d.Verdict, r.Scope(), r.Origin)
		if !r.Expires.IsZero() {
			verdict += " for another " + units.Duration(r.Expires.Sub(now))
		}
		if r.Reason != "" {
			verdict += ": " + printable.Line(r.Reason)
		}
	}
	lines := []string{verdict}
	if len(k.limits) > 0 {
		lines = append(lines, "it is restricted: only HTTP passes, under these rules; to judge one request, give a URL and --method")
	}
	for _, r := range k.limits {
		lines = append(lines, fmt.Sprintf("  %s %s (%s)", sideOf(&r).name, r.Scope(), r.Origin))
	}
	if advice.Note != "" {
		lines = append(lines, advice.Note)
	}
	if advice.Command != "" {
		lines = append(lines, "to allow it: "+advice.Command)
	}
	if preset := "@" + advice.Preset; slices.Contains(agentPresets(), preset) {
		lines = append(lines, fmt.Sprintf("`sbx run -- %s` allows it by itself, through the preset %s", advice.Preset, preset))
	} else if advice.Preset != "" {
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

// chosenRules loads what a run with the same sourceFlags would have in force,
// and names the list that advice should edit.
func chosenRules(c *cli.Context) (set *allowlists.Set, list string, err error) {
	profile, err := profileName(c)
	if err != nil {
		return nil, "", err
	}
	src, err := profileSource(profile, c.StringSlice("list"))
	if err != nil {
		return nil, "", err
	}
	if set, err = allowlists.Load(src); err != nil {
		return nil, "", err
	}
	for _, text := range set.Notices() {
		notice(c, "%s", text)
	}
	return set, advice.EditableList(set), nil
}

// profileSource returns a profile's rules, with other lists if any are given.
func profileSource(name string, lists []string) (allowlists.Source, error) {
	paths, err := config.Locate()
	if err != nil {
		return allowlists.Source{}, err
	}
	settings, err := config.Resolve(paths, config.Selection{Flags: config.Flags{}.With("profile", name)})
	if err != nil {
		return allowlists.Source{}, err
	}
	if len(lists) > 0 {
		settings.Profile.Lists = lists
	}
	return settings.Profile.Source(paths), nil
}
