package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/job"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
	"sbx/proxy"
)

// These keep an explanation to one screen.
const (
	explainWidth = 100
	maxExplained = 12 // items of a list
)

// explainRun prints what a job would be able to do.
func explainRun(c *cli.Context, j job.Job) error {
	e, err := job.Explain(c.Context, j)
	if err != nil {
		return exitError{job.ExitFailed, err}
	}
	x := explainer{Explanation: e, w: c.App.Writer, profile: j.Profile, home: config.RealPath(j.Paths.Home)}
	x.section("Project", x.short(e.Project)+", with the profile "+j.Profile.LoggedName())
	x.section("Place", describePlace(j.Profile.Place))
	x.section("Write", x.writes()...)
	x.section("Read", x.reads()...)
	x.section("Reach", x.reach()...)
	x.section("Secrets", x.secrets()...)
	x.section("Differs", x.differences()...)
	x.section("Keys", x.keys()...)
	if e.Obstacle != nil {
		return exitError{job.ExitFailed, fmt.Errorf("it would not start: %w", e.Obstacle)}
	}
	return nil
}

func describePlace(p config.Place) string {
	const own = ", with its own programs in place of this machine's"
	switch p.Kind {
	case "", config.GVisor:
		return p.Name
	case config.Podman, config.Docker:
		return p.Name + own + "; if the engine is another machine's, all that is listed below is sent there"
	case config.SSH, config.Shell:
		return p.Name + own + "; all that is listed below is sent there, and a copy stays for 30 days"
	}
	return p.Name + own + "; all that is listed below is sent there"
}

type explainer struct {
	job.Explanation
	w       io.Writer
	profile config.Profile
	home    string
}

// section prints each line beside the title, and indents what does not fit.
func (x explainer) section(title string, lines ...string) {
	for _, line := range slices.DeleteFunc(lines, func(line string) bool { return line == "" }) {
		for i, part := range table.Wrap(printable.Line(line), explainWidth-11) {
			fmt.Fprintf(x.w, "%-9s%s%s\n", title, strings.Repeat("  ", min(i, 1)), part)
			title = ""
		}
	}
}

// short spells a path from the project or the home.
func (x explainer) short(path string) string {
	if rest, ok := strings.CutPrefix(path, x.Project+"/"); ok {
		return printable.Word(rest)
	} else if rest, ok := strings.CutPrefix(path, x.home+"/"); ok {
		return "~/" + printable.Word(rest)
	}
	return printable.Word(path)
}

// list returns "" for no paths. Of too many, it sums up those of the fullest directories.
func (x explainer) list(label string, paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	byDir := map[string][]string{}
	for _, path := range paths {
		byDir[filepath.Dir(path)] = append(byDir[filepath.Dir(path)], x.short(path))
	}
	dirs, count := slices.Sorted(maps.Keys(byDir)), len(paths)
	for _, dir := range slices.SortedStableFunc(slices.Values(dirs), func(a, b string) int { return len(byDir[b]) - len(byDir[a]) }) {
		if n := len(byDir[dir]); count > maxExplained && n > 2 && dir != x.home && dir != x.Project {
			byDir[dir], count = []string{fmt.Sprintf("%d in %s", n, x.short(dir))}, count-n+1
		}
	}
	var items []string
	for _, dir := range dirs {
		items = append(items, byDir[dir]...)
	}
	return label + table.FirstFew(items, 3*maxExplained, ", ")
}

func (x explainer) writes() []string {
	project := "the project, which is saved first for `sbx undo`"
	switch p := x.profile; {
	case p.Stage != "":
		project = "a copy of the project, whose changes become a plan"
	case p.Inbox:
		project = "plans in $SBX_INBOX; the project is read-only"
	case p.NoSnapshot:
		project = "the project, which is not saved"
	}
	own := "a private home, and its own /tmp"
	if x.RealHome {
		own = "its own /tmp"
	}
	return []string{
		project + "; " + own, x.list("also: ", x.Writable), x.list("devices: ", x.Devices),
		x.list("read-only, unless --write names one: ", x.Protected.Existing), x.list("held for your review if changed: ", x.Protected.Copied),
	}
}

func (x explainer) reads() []string {
	return []string{
		"the system's programs and settings" + x.list(", ", x.Readable),
		x.list("copies without credentials: ", x.Copies), x.list("hidden: ", x.Hidden),
	}
}

func (x explainer) reach() []string {
	var allowed, denied []string
	for _, r := range x.Rules.Rules() {
		name := r.Pattern.String()
		if !r.Requests.IsZero() {
			name += " (some requests)"
		}
		switch {
		case r.Expired(time.Now()):
		case r.Deny:
			denied = append(denied, name)
		case strings.HasPrefix(r.Origin.List, "@"):
			allowed = append(allowed, r.Origin.List)
		default:
			allowed = append(allowed, name)
		}
	}
	slices.Sort(allowed)
	allowed = slices.Compact(allowed)
	lines := []string{cmp.Or(table.FirstFew(allowed, 2*maxExplained, ", "), "no host")}
	if len(denied) > 0 {
		lines = append(lines, "never "+table.FirstFew(denied, maxExplained, ", "))
	}
	lines = append(lines, map[config.Mode]string{
		config.Enforce: "every other host is denied, unless you add --allow HOST",
		config.Learn:   "and every other public host, since the mode is learn",
		config.Ask:     "any other host waits for your answer",
	}[x.profile.Mode])
	for _, port := range x.profile.HostPorts {
		lines = append(lines, fmt.Sprint("port ", port, " of this machine"))
	}
	for _, p := range x.profile.Publish {
		lines = append(lines, fmt.Sprintf("its port %d is published on 127.0.0.1:%d", p.Inside, p.Host))
	}
	return lines
}

func (x explainer) secrets() (lines []string) {
	for _, s := range x.Secrets {
		if line := x.describeSecret(s); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	if lines == nil {
		return []string{"none"}
	}
	return lines
}

func (x explainer) describeSecret(s proxy.Secret) string {
	var hosts []string
	for _, pattern := range s.Hosts {
		host := pattern.String()
		if target, err := allowlists.ParseTarget(host, 443); err == nil && x.profile.Mode == config.Enforce &&
			!x.Rules.Decide(allowlists.Query{Target: target, Time: time.Now()}).Allowed() {
			host += " (not allowed)"
		}
		hosts = append(hosts, host)
	}
	if s.Download {
		return s.Name + ", to download from " + strings.Join(hosts, ", ")
	}
	return s.Name + ", for " + cmp.Or(strings.Join(hosts, ", "), "no host")
}

func (x explainer) differences() []string {
	lines := slices.Clone(x.Differences)
	if !x.RealHome {
		lines = append(lines, "the rest of your home is absent; --read PATH shows a part")
	}
	if len(x.Withheld) > 0 {
		lines = append(lines, "variables stay outside, unless --env or --secret names them: "+table.FirstFew(x.Withheld, maxExplained, ", "))
	}
	if socket := os.Getenv("SSH_AUTH_SOCK"); socket != "" && !slices.Contains(x.Writable, config.RealPath(socket)) {
		lines = append(lines, `your ssh agent is out of reach; --write "$SSH_AUTH_SOCK" passes it`)
	}
	return append(lines, "localhost is its own; --host-port PORT leads to this machine's")
}

func (x explainer) keys() []string {
	if len(x.KeyFiles) == 0 {
		return nil
	}
	var flags []string
	for _, name := range x.KeyFiles[:min(len(x.KeyFiles), maxExplained)] {
		flags = append(flags, "--hide "+printable.Word(x.flagPath(name)))
	}
	if more := len(x.KeyFiles) - len(flags); more > 0 {
		flags = append(flags, fmt.Sprintf("(and %d more)", more))
	}
	return []string{"the command could read " + units.Count(len(x.KeyFiles), "file") + " that may hold a key; to prevent that, add", strings.Join(flags, " ")}
}

// flagPath spells a file of the project for a flag, which starts from the working directory.
func (x explainer) flagPath(name string) string {
	if config.RealPath(".") == x.Project {
		return name
	}
	return filepath.Join(x.Project, name)
}
