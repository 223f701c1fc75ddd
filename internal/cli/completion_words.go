package cli

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/flow/spec"
	"sbx/internal/importer"
	"sbx/internal/rules"
)

const maxRecent = 50 // of the hosts and runs that are offered

// A cursor is the place in a command line that is being completed.
type cursor struct {
	paths    config.Paths
	command  *cli.Command
	name     string            // the command's, with its parent's: "allow add"
	flag     string            // the flag whose value is due, or ""
	given    map[string]string // the values of the flags before
	operands bool              // whether there are any before
	literal  bool              // after "--"
}

// complete returns what the last of words may become. It reads the commands as
// data, and runs none. Whatever it cannot read, it does not offer.
func complete(commands []*cli.Command, words []string) (candidates []string) {
	paths, err := config.Locate()
	if err != nil || len(words) == 0 {
		return nil
	}
	at := cursor{paths: paths, command: &cli.Command{Subcommands: commands}, given: map[string]string{}}
	for _, word := range words[:len(words)-1] {
		at.advance(word)
	}
	word, prefix := words[len(words)-1], ""
	if flag, _, joined := strings.Cut(word, "="); joined && at.flag == "" && at.isFlag(word) {
		at.flag, prefix = strings.TrimLeft(flag, "-"), flag+"="
	}
	offers := at.offers(word)
	if slices.Equal(offers, []string{wantFiles}) {
		return offers
	}
	for _, offer := range offers {
		if candidate := prefix + offer; isShellSafe(offer) && strings.HasPrefix(candidate, word) && !slices.Contains(candidates, candidate) {
			candidates = append(candidates, candidate)
		}
	}
	return candidates
}

// isShellSafe reports whether word needs no quoting in any shell.
func isShellSafe(word string) bool {
	return word != "" && !strings.ContainsFunc(word, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("@:._-", r)
	})
}

func (at *cursor) isFlag(word string) bool {
	return strings.HasPrefix(word, "-") && !at.literal && (at.name != "run" || !at.operands)
}

func (at *cursor) advance(word string) {
	switch flag, value, joined := strings.Cut(strings.TrimLeft(word, "-"), "="); {
	case at.flag != "":
		at.given[at.flag], at.flag = word, ""
	case word == "--":
		at.literal = true
	case at.isFlag(word) && joined:
		at.given[flag] = value
	case at.isFlag(word) && takesValue(at.command, word):
		at.flag = flag
	case at.isFlag(word):
	case !at.operands && at.command.Command(word) != nil:
		at.command = at.command.Command(word)
		at.name = strings.TrimSpace(at.name + " " + at.command.Name)
	default:
		at.operands = true
	}
}

func (at *cursor) offers(word string) (offers []string) {
	switch {
	case at.flag != "":
		return at.values()
	case at.isFlag(word):
		for _, f := range at.command.VisibleFlags() {
			offers = append(offers, "--"+f.Names()[0])
		}
		return append(offers, "--help")
	case len(at.command.Subcommands) > 0 && !at.operands:
		for _, c := range at.command.VisibleCommands() {
			offers = append(offers, c.Name)
		}
		// A word that starts no subcommand of `sbx fork` is a repository.
		starts := func(name string) bool { return strings.HasPrefix(name, word) }
		if at.name == "fork" && (len(at.given) > 0 || !slices.ContainsFunc(offers, starts)) {
			return []string{wantFiles}
		}
		return offers
	}
	switch at.name {
	case "allow add":
		return at.allowable(word)
	case "deny add", "check":
		return at.deniedHosts()
	case "allow remove":
		return at.removable(allowRules)
	case "deny remove":
		return at.removable(denyRules)
	case "completion":
		return []string{"bash", "fish", "zsh"}
	case "fork show", "fork logs", "fork diff", "fork clean":
		return at.batchIDs()
	case "flow show", "flow approve", "flow reject", "flow resume", "flow clean":
		return at.flowIDs()
	case "flow run", "flow check":
		if !at.operands {
			return spec.Names(at.paths)
		}
	case "show", "output", "exec":
		return at.runIDs()
	case "stop":
		return slices.Concat(at.runIDs(), at.batchIDs(), at.flowIDs())
	case "diff", "undo":
		return append(at.runIDs(), wantFiles)
	case "allow import", "run", "init", "fork":
		return []string{wantFiles}
	}
	return nil
}

func (at *cursor) values() []string {
	switch at.flag {
	case "list":
		// A command that takes several lists only reads them, so it takes presets.
		if _, many := at.flagNamed("list").(*cli.StringSliceFlag); many {
			return append(at.listNames(), presetWords()...)
		}
		return at.listNames()
	case "profile":
		if settings, err := config.Load(at.paths.File()); err == nil {
			return settings.ProfileNames()
		}
	case "run":
		return at.runIDs()
	case "allow":
		return append(at.deniedHosts(), presetWords()...)
	case "deny", "host":
		return at.deniedHosts()
	case "mode":
		return []string{string(config.Enforce), string(config.Learn), string(config.Ask), string(config.Off)}
	case "format":
		return map[string][]string{
			"allow import": formatNames(importer.Formats()),
			"allow export": formatNames(importer.ExportFormats()),
			"report":       {"text", "markdown", "csv"},
		}[at.name]
	case "model", "m":
		return []string{"haiku", "opus", "sonnet"}
	case "agent":
		return []string{"claude", "codex", "gemini"}
	case "project", "socket", "prompt", "p":
		return []string{wantFiles}
	}
	if slices.ContainsFunc(config.Options(), func(o config.Option) bool { return o.Path && o.Name == at.flag }) {
		return []string{wantFiles}
	}
	return nil
}

func (at *cursor) flagNamed(name string) cli.Flag {
	for _, f := range at.command.Flags {
		if slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
}

// allowable keeps the presets from burying the hosts, until an "@" asks for them.
func (at *cursor) allowable(word string) []string {
	if hosts := at.deniedHosts(); len(hosts) > 0 && !strings.HasPrefix(word, "@") {
		return hosts
	}
	return presetWords()
}

func presetWords() (words []string) {
	for _, name := range allowlists.Presets() {
		words = append(words, "@"+name)
	}
	return words
}

func (at *cursor) listNames() []string {
	names, _ := rules.Lists(at.paths)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "-") }) // it would be a flag
}

// rules returns the rules that the command is about, or nil if they are broken.
func (at *cursor) rules() *allowlists.Set {
	set, err := rules.Load(at.paths, at.given["profile"], strings.Fields(at.given["list"]))
	if err != nil {
		set, _ = rules.LoadList(at.paths, allowlists.DefaultList)
	}
	return set
}

func (at *cursor) removable(deny bool) (words []string) {
	set := at.rules()
	for _, r := range set.Rules() {
		if r.Deny == deny && r.Origin.List == set.MostSpecificList() {
			words = append(words, r.Pattern.String())
		}
	}
	for _, name := range set.Lists() {
		if !deny && strings.HasPrefix(name, "@") {
			words = append(words, name)
		}
	}
	return words
}

// deniedHosts returns, newest first, the denied hosts that no rule settles yet.
func (at *cursor) deniedHosts() (hosts []string) {
	db, err := audit.OpenExisting(at.paths.Log())
	if err != nil {
		return nil
	}
	defer db.Close()
	targets, _ := db.RecentlyDenied(10 * maxRecent)
	set, now := at.rules(), time.Now()
	for _, t := range targets {
		d, host := set.Decide(allowlists.Query{Target: t, Time: now}), t.Pattern().String()
		// An agent chose the name, and one with a hyphen first would be a flag.
		if !d.Allowed() && d.Reason != allowlists.ReasonDenied && !t.Local() && !strings.HasPrefix(host, "-") && len(hosts) < maxRecent {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func (at *cursor) runIDs() []string {
	db, err := audit.OpenExisting(at.paths.Log())
	if err != nil {
		return nil
	}
	defer db.Close()
	runs, _ := db.Runs()
	ids := []string{string(audit.Last)}
	for _, run := range slices.Backward(runs[max(0, len(runs)-maxRecent):]) {
		ids = append(ids, string(run.ID))
	}
	return ids
}

func (at *cursor) batchIDs() []string {
	db, err := audit.OpenExisting(at.paths.Log())
	if err != nil {
		return nil
	}
	defer db.Close()
	batches, _ := db.Batches()
	slices.SortFunc(batches, func(a, b audit.Batch) int { return b.Started.Compare(a.Started) })
	ids := []string{string(audit.Last)}
	for _, b := range batches[:min(len(batches), maxRecent)] {
		ids = append(ids, string(b.ID))
	}
	return ids
}

func (at *cursor) flowIDs() []string {
	records, _ := flow.List(at.paths)
	ids := []string{string(flow.Last)}
	for _, r := range records[:min(len(records), maxRecent)] {
		ids = append(ids, string(r.ID))
	}
	return ids
}
