package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/tomlfile"
)

// A document walks a TOML file key by key, so that no key is dropped unseen
// and every error has a line.
type document struct {
	name    string
	meta    toml.MetaData
	places  map[string]int // see placesOf
	project bool           // it is a project's, which may say less
}

type entry struct {
	key   string
	path  toml.Key
	value toml.Primitive
}

func (d *document) parse(text string) ([]entry, error) {
	var top map[string]toml.Primitive
	var err error
	if d.meta, err = tomlfile.Decode(text, &top); err == nil {
		d.places = placesOf(d.meta.Keys())
		return d.inOrder(nil, top), nil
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
	return d.inOrder(e.path, table), nil
}

// inOrder returns the entries of the table at parent as the file has them.
func (d *document) inOrder(parent toml.Key, table map[string]toml.Primitive) []entry {
	entries, places := []entry{}, map[string]int{}
	for key, value := range table {
		path := append(slices.Clip(parent), key)
		entries, places[key] = append(entries, entry{key, path, value}), d.places[path.String()]
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(places[a.key], places[b.key]), cmp.Compare(a.key, b.key))
	})
	return entries
}

// placesOf numbers keys and the tables above them by their first mention.
func placesOf(keys []toml.Key) map[string]int {
	places := map[string]int{}
	for i, key := range keys {
		for ; len(key) > 0 && places[key.String()] == 0; key = key[:len(key)-1] {
			places[key.String()] = i + 1
		}
	}
	return places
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
	return d.line(d.inOrder(e.path, table)[0])
}

type refuser struct{}

func (*refuser) UnmarshalTOML(any) error { return errors.ErrUnsupported }

// isLink tells a broken link, behind which settings may be missing, from no file.
func isLink(file string) bool {
	_, err := os.Readlink(file)
	return err == nil
}
