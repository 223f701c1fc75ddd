// Package importer reads the allowlists of other tools, and writes sbx's rules
// in their forms. Either way it says what did not carry over, and it would
// rather allow less than more.
//
// Start at [Read], which hands the text to the reader of its format. [Import.Merge]
// adds the result to a list, and [Export] goes the other way.
package importer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/text/units"
)

const (
	maxSize  = 4 << 20 // of a file, together with those that it names
	maxRules = 100_000
	maxNotes = 1000
)

// A Format is the form of another tool's file.
type Format string

// The formats.
const (
	Claude          Format = "claude"
	SRT             Format = "srt"
	Fence           Format = "fence"
	Smokescreen     Format = "smokescreen"
	Squid           Format = "squid"
	Codex           Format = "codex"
	Docker          Format = "docker"
	OpenShell       Format = "openshell"
	AgenticWorkflow Format = "gh-aw"
	HardenRunner    Format = "harden-runner"
	Devcontainer    Format = "devcontainer"
	Plain           Format = "plain"
)

// Formats returns the formats that Read takes.
func Formats() []Format {
	return []Format{Claude, SRT, Fence, Codex, Docker, OpenShell, AgenticWorkflow, HardenRunner, Devcontainer, Smokescreen, Squid, Plain}
}

func (f Format) isSettings() bool { return f == Claude || f == SRT || f == Fence }

// Options say how to read a file.
type Options struct {
	Name   string // of the file, for messages
	Dir    string // the directory in which the files that a squid.conf names may be read; "" for none
	Format Format // "" to detect it
	Role   string // a service of smokescreen, a permission profile of Codex or a job with harden-runner
	Now    time.Time
}

// An Import is what a file means in sbx's terms.
type Import struct {
	Format  Format
	Rules   []allowlists.Rule
	Presets []string // without "@"
	Notes   []string // what was skipped, or is read differently
}

// Read translates a file. An allow entry that sbx cannot express becomes a
// note. Such a deny entry is an error, since the rest would allow more than the
// file does. With an error, it returns the notes so far and no rules.
func Read(in io.Reader, o Options) (Import, error) {
	r := &reader{Options: o, budget: maxSize, index: map[ruleKey]int{}, closed: map[string]bool{}, noted: map[string]bool{}}
	r.read(in)
	r.closePorts()
	r.dropOverruled()
	switch {
	case len(r.rules)+len(r.presets) > 0:
	case r.Format.isSettings(): // which need not have any
		r.notef(r.at(0), "it has no rule that sbx can import")
	default:
		r.fail(r.at(0), hint.With(fmt.Errorf("read as %s, it has no rule that sbx can import", r.Format),
			"if that is not its format, name the right one with --format"))
	}
	if r.droppedNotes > 0 {
		r.notes = append(r.notes, fmt.Sprintf("and %d more notes", r.droppedNotes))
	}
	if r.err != nil {
		return Import{Format: r.Format, Notes: r.notes}, r.err
	}
	return Import{r.Format, r.rules, r.presets, r.notes}, nil
}

func (r *reader) read(in io.Reader) {
	text, err := r.decode(in)
	if err == nil && strings.TrimSpace(text) == "" {
		err = hint.With(errors.New("it is empty"), "name the other tool's file, such as ~/.claude/settings.json")
	}
	if err == nil && r.Format == "" {
		r.Format, err = detect(r.Name, text)
	}
	if err != nil {
		r.fail(r.at(0), err)
		return
	}
	if r.Role != "" && r.Format != Smokescreen && r.Format != Codex && r.Format != HardenRunner {
		r.fail(r.at(0), hint.With(errors.New("only the files of smokescreen, Codex and harden-runner have parts to choose from"), "leave --role out"))
	}
	switch r.Format {
	case "", Claude, SRT, Fence:
		r.readSettings(text)
	case Codex:
		r.readCodex(text)
	case Docker:
		r.readDocker(text)
	case OpenShell:
		r.readOpenShell(text)
	case AgenticWorkflow:
		r.readAgenticWorkflow(text)
	case HardenRunner:
		r.readHardenRunner(text)
	case Devcontainer:
		r.readFirewall(text)
	case Smokescreen:
		r.readSmokescreen(text)
	case Squid:
		r.readSquid(text)
	case Plain:
		r.readPlain(text)
	default:
		r.fail(r.at(0), fmt.Errorf("there is no format %q", r.Format))
	}
}

// decode undoes what saving, or copying from a web page, does to text.
func (r *reader) decode(in io.Reader) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(in, int64(r.budget)+1))
	if err != nil {
		return "", err
	}
	if r.budget -= len(raw); r.budget < 0 {
		return "", hint.With(fmt.Errorf("the input is larger than the limit of %s", units.Bytes(maxSize)), "import it in parts")
	}
	text, err := textfile.Decode(raw)
	// U+200B and U+FEFF are spaces of no width, which come along from web pages and joined files.
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\u00a0", " ", "\u200b", "", "\uFEFF", "").Replace(text)
	lines := strings.Split(strings.TrimSuffix(text, "\x1a"), "\n")
	for i, line := range lines {
		if strings.HasPrefix(line, "```") {
			lines[i] = ""
		}
	}
	return strings.Join(lines, "\n"), err
}

// A position is a line of a file, or with line 0 all of it.
type position struct {
	file string
	line int
}

func (p position) String() string {
	if p.line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s, line %d", p.file, p.line)
}

// A reader collects what the readers of each format find.
type reader struct {
	Options
	budget int // the bytes that may still be read
	added  int // the entries so far, with repeated ones

	rules     []allowlists.Rule
	positions []position // of each rule
	index     map[ruleKey]int
	presets   []string
	closed    map[string]bool // the ports that are denied for every host, or everyPort

	notes        []string
	noted        map[string]bool
	droppedNotes int   // the notes past the limit
	err          error // the first
}

func (r *reader) at(line int) position { return position{r.Name, line} }

func (r *reader) fail(at position, err error) {
	if r.err == nil {
		r.err = fmt.Errorf("%s: %w", at, err)
	}
}

func (r *reader) notef(at position, format string, args ...any) {
	switch note := at.String() + ": " + fmt.Sprintf(format, args...); {
	case r.noted[note] || r.err != nil:
	case len(r.notes) == maxNotes:
		r.droppedNotes++
	default:
		r.notes, r.noted[note] = append(r.notes, note), true
	}
}

// keepPreset reports whether the preset is new.
func (r *reader) keepPreset(preset string) bool {
	if slices.Contains(r.presets, preset) {
		return false
	}
	r.presets = append(r.presets, preset)
	return true
}

func (r *reader) include(at position, preset string) {
	switch {
	case !slices.Contains(allowlists.Presets(), preset):
		r.notef(at, "skipped the category %.80q: sbx has no such preset", preset)
	case r.keepPreset(preset):
		r.notef(at, "the category %q is read as sbx's preset, whose hosts `sbx allow list --list @%[1]s` shows", preset)
	}
}
