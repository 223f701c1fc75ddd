package spec

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/flow/policy"
	"sbx/internal/hint"
	"sbx/internal/text/textfile"
)

const (
	maxFileSize = 256 << 10
	maxStages   = 32
	maxDepth    = 8 // of flows that extend each other
	maxRepeats  = 10
)

//go:embed builtin/*.toml
var builtin embed.FS

// Errors holds every error in a flow's files. Each error starts with its
// file and line, and has a hint.
type Errors []error

func (f Errors) Error() string   { return errors.Join(f...).Error() }
func (f Errors) Unwrap() []error { return f }

// Names returns the names of the built-in flows and of the user's, sorted.
func Names(paths config.Paths) []string {
	var names []string
	builtIn, _ := builtin.ReadDir("builtin")
	users, _ := os.ReadDir(flowsDir(paths)) // most users have none
	for _, e := range append(builtIn, users...) {
		if name, ok := strings.CutSuffix(e.Name(), ".toml"); ok && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func flowsDir(paths config.Paths) string { return filepath.Join(paths.Config, "flows") }

// Load reads a flow: a built-in one, flows/NAME.toml in the config directory or,
// if the argument has a slash or ends in .toml, that file. What is wrong
// inside the files comes as [Errors].
func Load(paths config.Paths, nameOrFile string) (f *Flow, err error) {
	l := &loader{paths: paths}
	d, err := l.open(nameOrFile, ".")
	if err != nil {
		return nil, err
	}
	if l.extend(d, 1) {
		f = l.flow(d)
	}
	if len(l.errs) > 0 {
		return nil, l.sortedErrors()
	}
	f.Name, f.Files = stem(filepath.Base(nameOrFile)), l.files
	return f, nil
}

// stem returns name without the ending .toml, in any case.
func stem(name string) string {
	if ext := filepath.Ext(name); strings.EqualFold(ext, ".toml") {
		return strings.TrimSuffix(name, ext)
	}
	return name
}

// A loader collects the errors of one flow, so that all are reported at once.
type loader struct {
	paths config.Paths
	files []string
	errs  []positionedError
}

type positionedError struct {
	position
	err error
}

func (l *loader) report(at position, err error) {
	if many, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range many.Unwrap() {
			l.report(at, err)
		}
	} else if err != nil {
		l.errs = append(l.errs, positionedError{at, err})
	}
}

func (l *loader) sortedErrors() Errors {
	slices.SortStableFunc(l.errs, func(a, b positionedError) int {
		return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line))
	})
	errs := make(Errors, len(l.errs))
	for i, f := range l.errs {
		errs[i] = hint.With(fmt.Errorf("%s:%d: %w", f.file, f.line, f.err), cmp.Or(hint.Of(f.err), "docs/reference/flow-files.md describes every key"))
	}
	return errs
}

// open finds and parses one flow. A relative path starts at dir.
func (l *loader) open(name, dir string) (*document, error) {
	file := l.paths.Expand(name)
	if !strings.Contains(name, "/") && stem(name) == name {
		file = filepath.Join(flowsDir(l.paths), name+".toml")
		_, missing := os.Lstat(file)
		raw, err := builtin.ReadFile("builtin/" + name + ".toml")
		switch {
		case err == nil && missing == nil:
			return nil, errorWithHint(fmt.Sprintf("rename it, and start it with extends = %q", name), "%s has the name of a built-in flow", file)
		case err == nil:
			return parse("built-in "+name, string(raw))
		case errors.Is(missing, fs.ErrNotExist):
			return nil, errorWithHint("the flows are: "+list(Names(l.paths))+"; the name of a file ends in .toml", "there is no flow %q", name)
		}
	} else if !filepath.IsAbs(file) {
		file = filepath.Join(dir, file)
	}
	if absolute, _ := filepath.Abs(file); slices.Contains(l.files, absolute) {
		return nil, errorWithHint("remove one `extends`", "the flows extend each other in a circle, back to %s", file)
	}
	text, err := l.read(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errorWithHint("check the path, or name one of: "+list(Names(l.paths)), "there is no flow file %s", file)
	} else if err != nil {
		return nil, err
	}
	return parse(file, text)
}

func (l *loader) read(file string) (string, error) {
	absolute, err := filepath.Abs(file)
	if err != nil {
		return "", err
	}
	raw, err := textfile.Read(file, maxFileSize)
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	l.files = append(l.files, absolute)
	return text, nil
}

// extend merges into d the flow that it extends, and puts its stages in order.
// It reports whether the result is complete enough to be checked.
func (l *loader) extend(d *document, depth int) bool {
	base := &document{}
	if f, ok := d.top.fields["extends"]; ok {
		var name string
		err := text(&name)(f)
		if err == nil && depth == maxDepth {
			err = errorWithHint("merge some of them", "more than %d flows extend each other", maxDepth)
		}
		if err == nil {
			base, err = l.open(name, filepath.Dir(f.file))
		}
		if l.report(f.position, err); err != nil || !l.extend(base, depth+1) {
			return false
		}
		d.top, d.denied = overlay(base.top, d.top), append(base.denied, d.denied...)
	}
	own, seen := d.stages, map[string]bool{}
	d.stages = base.stages
	for _, t := range own {
		if len(d.stages) == maxStages && d.index(t.word("name")) < 0 {
			l.report(t.position, errorWithHint("split the flow", "a flow has at most %d stages", maxStages))
			return false
		}
		if name := t.word("name"); name != "" && seen[name] {
			l.report(t.at("name"), errorWithHint("give each stage its own name", "there is already a stage %q", name))
			continue
		}
		seen[t.word("name")] = true
		l.insert(d, t)
	}
	return true
}

// insert adds the stage t to d, or changes the stage that has its name.
func (l *loader) insert(d *document, t table) {
	name := t.word("name")
	if i := d.index(name); i >= 0 {
		if t.has("after") {
			l.report(t.at("after"), errorWithHint("remove `after`, or choose a new name", "the inherited stage %q cannot be moved", name))
		}
		if t.has("role") && t.word("role") != d.stages[i].word("role") {
			l.report(t.at("role"), errorWithHint("remove `role`, or choose a new name", "the inherited stage %q cannot change its role", name))
			delete(t.fields, "role")
		}
		d.stages[i] = overlay(d.stages[i], t)
		return
	}
	at, advice := len(d.stages), "give `after` one of: "+list(d.names())
	if at == 0 {
		advice = "remove `after`, or name the flow that has that stage in `extends`"
	}
	switch i := d.index(t.word("after")); {
	case i >= 0:
		// Stages that follow the same one keep the order of the file.
		for at = i + 1; at < len(d.stages) && d.stages[at].at("after").file == t.file && d.index(d.stages[at].word("after")) >= i; {
			at++
		}
	case t.has("after"):
		l.report(t.at("after"), errorWithHint(advice, "there is no stage %q to come after", fmt.Sprint(t.fields["after"].value)))
	case d.top.has("extends") && name != "":
		l.report(t.at("name"), errorWithHint(advice, "the stage %q is new, and does not say where it goes", name))
	}
	d.stages = slices.Insert(d.stages, at, t)
}

func overlay(base, over table) table {
	maps.Copy(base.fields, over.fields)
	return table{over.position, base.fields}
}

func (d *document) names() (names []string) {
	for _, t := range d.stages {
		names = append(names, t.word("name"))
	}
	return names
}

func (d *document) index(name string) int {
	if name == "" {
		return -1
	}
	return slices.Index(d.names(), name)
}

func (l *loader) flow(d *document) *Flow {
	f := &Flow{Over: Repo, Revisions: 2, Retries: 2}
	l.apply(d.top, "a flow", map[string]setter{
		"description":      text(&f.Description),
		"over":             oneOf(&f.Over, "workspace for a flow", Repo, DataRoom),
		"allowed_commands": each(&f.Rules.Allowed, func(s string) error { return policy.Rules{Allowed: []string{s}}.Validate() }),
		"revisions":        count(&f.Revisions, maxRepeats),
		"retries":          count(&f.Retries, maxRepeats),
		"denied_commands":  ignore,
		"extends":          ignore,
		"stage":            ignore,
	})
	f.Over = cmp.Or(f.Over, Repo)
	for _, field := range d.denied {
		var more []string
		l.report(field.position, each(&more, func(s string) error { return policy.Rules{Denied: []string{s}}.Validate() })(field))
		f.Rules.Denied = append(f.Rules.Denied, more...)
	}
	if len(d.stages) == 0 {
		l.report(d.top.position, errorWithHint(`add a [[stage]], or start with extends = "refactor"`, "the flow has no stage"))
	}
	for _, t := range d.stages {
		f.Stages = append(f.Stages, l.stage(f, t))
	}
	return f
}
