package allowlists

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"sbx/internal/hint"
	"sbx/internal/text/printable"
	"sbx/internal/text/textfile"
)

// DefaultList names the list that applies when no other is named. It need not
// exist.
const DefaultList = "default"

const (
	listExtension   = ".toml"
	maxFileSize     = 32 << 20
	maxIncludeDepth = 16
	maxNotices      = 20
)

// A Source says where rules come from.
type Source struct {
	Dir string // the directory of list files
	// Lists names files in Dir, without ".toml", or else presets. "@npm" is
	// always the preset.
	Lists []string
	Rules []Rule // from flags and profiles
	// Partial leaves out the notices about rules that make others ineffective. Set
	// it if the rules will be part of a later load, which gives those notices.
	Partial bool
}

// Load reads the lists of src, with all that they include.
func Load(src Source) (*Set, error) {
	return load(src, func(origin Origin) (*List, bool, error) {
		raw, err := readFile(origin.File)
		if err != nil {
			return nil, false, err
		}
		l, err := decodeList(raw, origin)
		return l, false, err
	})
}

// An opener returns the list in a file, or fs.ErrNotExist. If the file has been
// deleted, it may return what was in it, and then only deny rules count.
type opener func(Origin) (l *List, deleted bool, err error)

type loader struct {
	dir  string
	open opener

	parts          [][]Rule // joined at the end, to copy a long list only once
	lists, notices []string

	visited    map[string]bool // by Origin.List
	included   map[string]bool // likewise
	chain      []string        // the lists being included, outermost first
	deleted    []*List         // the last content of files that are gone
	deniesOnly bool
}

func load(src Source, open opener) (*Set, error) {
	ld := loader{dir: src.Dir, open: open, visited: map[string]bool{}, included: map[string]bool{}}
	for _, name := range src.Lists {
		l, err := ld.find(name, Origin{})
		if err == nil {
			err = ld.add(l)
		}
		if err != nil {
			return nil, err
		}
	}
	// Deleted lists add only deny rules. They come last, so that a list which is
	// also included by a live one has been added in full by then.
	ld.deniesOnly = true
	for i := 0; i < len(ld.deleted); i++ {
		if err := ld.add(ld.deleted[i]); err != nil {
			return nil, err
		}
	}
	s := indexRules(slices.Concat(append(ld.parts, src.Rules)...))
	if !src.Partial {
		ld.notices = append(s.ineffective(time.Now()), ld.notices...)
	}
	if extra := len(ld.notices) - maxNotices; extra > 0 {
		ld.notices = append(ld.notices[:maxNotices:maxNotices], fmt.Sprintf("and %d more like these", extra))
	}
	s.lists, s.notices, s.included = ld.lists, ld.notices, ld.included
	return s, nil
}

// find returns the list or preset called name, or nil if it was added already or
// is deleted. from is the include that names it, if any.
func (ld *loader) find(name string, from Origin) (*List, error) {
	preset, explicit := strings.CutPrefix(name, "@")
	if !explicit {
		origin, err := listOrigin(ld.dir, name)
		if err != nil {
			return nil, namedAt(from, err)
		}
		preset = origin.List
		if ownName := origin.List == from.List && isPreset(preset); !ownName {
			l, err := ld.findFile(origin)
			if !errors.Is(err, fs.ErrNotExist) {
				return l, err
			}
			if origin.List == DefaultList {
				return &List{Origin: Origin{List: DefaultList}}, nil
			}
			if !isPreset(preset) {
				return nil, namedAt(from, hint.With(fmt.Errorf("there is no list or preset %q", name), fmt.Sprintf(
					"make %s with `sbx allow add HOST --list %s`, or name a preset: %s", origin.File, printable.Word(preset), strings.Join(Presets(), ", "))))
			}
		}
	}
	if ld.visited["@"+preset] {
		return nil, nil
	}
	l, err := readPreset(preset)
	return l, namedAt(from, err)
}

func (ld *loader) findFile(origin Origin) (*List, error) {
	if ld.dir == "" {
		return nil, fs.ErrNotExist
	}
	if ld.visited[origin.List] {
		return &List{Origin: origin}, nil // enough for add to tell a cycle from a repeat
	}
	l, deleted, err := ld.open(origin)
	if deleted && !ld.deniesOnly {
		ld.deleted = append(ld.deleted, l)
		return nil, nil
	}
	return l, err
}

func (ld *loader) add(l *List) error {
	if l == nil || ld.visited[l.Origin.List] {
		return nil
	}
	name := l.Origin.List
	ld.visited[name] = true
	if ld.deniesOnly {
		ld.parts = append(ld.parts, l.denies())
	} else {
		ld.parts, ld.lists, ld.notices = append(ld.parts, l.Rules), append(ld.lists, name), append(ld.notices, l.notices...)
	}
	ld.chain = append(ld.chain, name)
	for i, included := range l.Includes {
		if err := ld.include(included, l.at(l.includeLines[i])); err != nil {
			return err
		}
	}
	ld.chain = ld.chain[:len(ld.chain)-1]
	if isPreset(name) && !ld.visited["@"+name] {
		ld.notices = append(ld.notices, fmt.Sprintf("%q means your %s; the preset of that name is %q", name, name+listExtension, "@"+name))
	}
	return nil
}

func (ld *loader) include(name string, from Origin) error {
	l, err := ld.find(name, from)
	if l == nil || err != nil {
		return err
	}
	if i := slices.Index(ld.chain, l.Origin.List); i >= 0 {
		cycle := strings.Join(ld.chain[i:], " -> ") + " -> " + l.Origin.List
		return namedAt(from, hint.With(fmt.Errorf("the lists include each other: %s", cycle), "remove one of these includes"))
	}
	if len(ld.chain) > maxIncludeDepth {
		return namedAt(from, hint.With(fmt.Errorf("includes are nested deeper than the limit of %d", maxIncludeDepth),
			"include the inner lists from "+ld.chain[0]+listExtension))
	}
	if !ld.deniesOnly {
		ld.included[l.Origin.List] = true
	}
	return ld.add(l)
}

// namedAt adds the place of an include to an error about it.
func namedAt(from Origin, err error) error {
	if err == nil || from == (Origin{}) {
		return err
	}
	return fmt.Errorf("%s: %w", from, err)
}

func (l *List) denies() (rules []Rule) {
	for _, r := range l.Rules {
		if r.Deny {
			rules = append(rules, r)
		}
	}
	return rules
}

// listOrigin finds the file of the list called name, with ".toml" or without.
func listOrigin(dir, name string) (Origin, error) {
	name = strings.TrimSuffix(name, listExtension)
	return Origin{List: name, File: filepath.Join(dir, name+listExtension)}, checkListName(name)
}

func checkListName(name string) error {
	invalid := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	}
	if name == "" || name[0] == '.' || name[0] == '-' || strings.ContainsFunc(name, invalid) {
		return hint.With(fmt.Errorf("%q is not the name of a list", name),
			"a list is a file NAME.toml in sbx's allowlists folder, and NAME has letters, digits, dots, hyphens and underscores")
	}
	return nil
}

// readFile does not treat a broken symlink as a missing file, since its target
// may have held deny rules.
func readFile(path string) ([]byte, error) {
	raw, err := textfile.Read(path, maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		if target, linkErr := os.Readlink(path); linkErr == nil {
			return nil, hint.With(fmt.Errorf("%s is a link to %s, which does not exist", path, target), "mend the link, or remove it")
		}
	}
	return raw, err
}

func decodeList(raw []byte, origin Origin) (*List, error) {
	text, err := textfile.Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Base(origin.File), err)
	}
	return ParseList(text, origin)
}
