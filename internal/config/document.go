package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/tomlfile"
)

// A document is a settings file that is being read. It is walked key by key, so
// that no key is ignored and every error has a line.
type document struct {
	name    string
	project bool // it is a project's file, which may set fewer options
}

// parse returns the top-level keys of text, in order.
func (d *document) parse(text string) ([]tomlfile.Item, error) {
	root, err := tomlfile.Parse(text)
	if syntax, ok := errors.AsType[*tomlfile.SyntaxError](err); ok {
		err = hint.With(fmt.Errorf("%s:%d: %s", d.name, syntax.Line, redactedMessage(syntax, text)),
			cmp.Or(textfile.Diagnose(text), `the file is TOML: text goes in quotes, as in timeout = "4h", and a list in [ ] with commas`))
	}
	return root.Children, err
}

// redactedMessage returns the library's message, which quotes the text, unless
// the text there may be a password.
func redactedMessage(syntax *tomlfile.SyntaxError, text string) string {
	near := syntax.LastKey
	if lines := strings.Split(text, "\n"); syntax.Line >= 1 && syntax.Line <= len(lines) {
		near += lines[syntax.Line-1]
	}
	near = strings.ToLower(near)
	secretKeys := []string{"password", "secret", "url", "ntfy", "webhook"}
	if slices.ContainsFunc(secretKeys, func(key string) bool { return strings.Contains(near, key) }) {
		return "the line is not valid TOML, or repeats a key"
	}
	return syntax.Message
}

// table returns the keys of e, which must be a table with a header like example.
func (d *document) table(e tomlfile.Item, example string) ([]tomlfile.Item, error) {
	if !e.IsTable() {
		return nil, d.errorAt(e, hint.With(fmt.Errorf("%q is not a table", e.Key), "start one with the line "+example))
	}
	return e.Children, nil
}

func (d *document) errorAt(e tomlfile.Item, err error) error {
	return fmt.Errorf("%s:%d: %w", d.name, e.Line, err)
}
