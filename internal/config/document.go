package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"sbx/internal/hint"
	"sbx/internal/textfile"
	"sbx/internal/tomlfile"
)

// A document walks a TOML file key by key, so that no key is dropped unseen
// and every error has a line.
type document struct {
	name    string
	meta    toml.MetaData
	project bool // it is a project's, which may say less
}

type entry struct {
	key   string
	value toml.Primitive
}

func (d *document) parse(text string) ([]entry, error) {
	var top map[string]toml.Primitive
	var err error
	if d.meta, err = tomlfile.Decode(text, &top); err == nil {
		return d.inOrder(top), nil
	}
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		err = fmt.Errorf("%s:%d: %s", d.name, syntax.Position.Line, discreet(syntax, text))
	}
	return nil, hint.With(err, cmp.Or(textfile.Diagnose(text),
		`the file is TOML: text goes in quotes, as in timeout = "4h", and a list in [ ] with commas`))
}

// discreet returns the library's message, which quotes the text, unless the
// text there may be a password.
func discreet(syntax toml.ParseError, text string) string {
	near := syntax.LastKey
	if lines := strings.Split(text, "\n"); syntax.Position.Line >= 1 && syntax.Position.Line <= len(lines) {
		near += lines[syntax.Position.Line-1]
	}
	if near = strings.ToLower(near); slices.ContainsFunc([]string{"password", "secret", "url", "ntfy", "webhook"}, func(key string) bool { return strings.Contains(near, key) }) {
		return "the line is not valid TOML, or repeats a key"
	}
	return syntax.Message
}

// table returns the entries of e, which must be a table with a header like the
// example.
func (d *document) table(e entry, example string) ([]entry, error) {
	var table map[string]toml.Primitive
	if err := d.meta.PrimitiveDecode(e.value, &table); err != nil || table == nil {
		return nil, d.errorAt(e, hint.With(fmt.Errorf("%q is not a table", e.key), "start one with the line "+example))
	}
	return d.inOrder(table), nil
}

func (d *document) inOrder(table map[string]toml.Primitive) []entry {
	entries, lines := []entry{}, map[string]int{}
	for key, value := range table {
		entries = append(entries, entry{key, value})
		lines[key] = d.line(entry{key, value})
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(lines[a.key], lines[b.key]), cmp.Compare(a.key, b.key))
	})
	return entries
}

func (d *document) errorAt(e entry, err error) error {
	return fmt.Errorf("%s:%d: %w", d.name, d.line(e), err)
}

// line finds where e stands. The library tells a position only in an error, so
// this provokes one.
func (d *document) line(e entry) int {
	failure, _ := errors.AsType[toml.ParseError](d.meta.PrimitiveDecode(e.value, new(refuser)))
	if failure.Position.Line > 0 {
		return failure.Position.Line
	}
	// The "a" of a header [a.b] has no position of its own.
	var table map[string]toml.Primitive
	if d.meta.PrimitiveDecode(e.value, &table) != nil || len(table) == 0 {
		return 1
	}
	first := math.MaxInt
	for key, value := range table {
		first = min(first, d.line(entry{key, value}))
	}
	return first
}

type refuser struct{}

func (*refuser) UnmarshalTOML(any) error { return errors.ErrUnsupported }

// isLink tells a broken link, behind which settings may be missing, from no file.
func isLink(file string) bool {
	_, err := os.Readlink(file)
	return err == nil
}
