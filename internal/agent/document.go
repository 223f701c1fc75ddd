package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/tailscale/hujson"

	"sbx/internal/secret"
	"sbx/internal/text/textfile"
	"sbx/internal/tomlfile"
)

// A document is a JSON object or a TOML table in somebody else's schema. Keys
// that we do not know must survive a copy, so it has no stricter type. Reading
// a key that is missing or of another type gives the zero value.
type document map[string]any

// The parsers' own errors quote the text, which may be a secret. Ours give the line.

func parseJSON(text []byte) (document, error) {
	doc := document{}
	if len(bytes.TrimSpace(text)) == 0 {
		return doc, nil
	}
	if err := textfile.CheckJSONDepth(text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(&doc)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not valid JSON", 1+bytes.Count(text[:syntax.Offset-1], []byte("\n")))
	}
	if err != nil || doc == nil {
		return nil, errors.New("the file is not a whole JSON object")
	}
	return doc, nil
}

func parseCommentedJSON(text []byte) (document, error) {
	if err := textfile.CheckJSONDepth(text); err != nil {
		return nil, err
	}
	if plain, err := hujson.Standardize(append(bytes.Clone(text), '\n')); err == nil {
		text = plain
	}
	return parseJSON(text)
}

func parseTOML(text []byte) (document, error) {
	doc, err := tomlfile.Decode(string(text))
	if syntax, ok := errors.AsType[*tomlfile.SyntaxError](err); ok && syntax.Message != tomlfile.TooDeep {
		return nil, fmt.Errorf("line %d is not valid TOML", syntax.Line)
	}
	return doc, err
}

func (d document) encodeJSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(d)
	return text.Bytes(), err
}

func (d document) encodeTOML() ([]byte, error) { return toml.Marshal(d) }

// at returns the table at a path of keys, or nil.
func (d document) at(path ...string) document {
	for _, key := range path {
		d, _ = d[key].(map[string]any)
	}
	return d
}

// ensure is at, but makes the tables that are missing.
func (d document) ensure(path ...string) document {
	for _, key := range path {
		if d.at(key) == nil {
			d[key] = map[string]any{}
		}
		d = d.at(key)
	}
	return d
}

// text returns a string, number or boolean as a variable would hold it.
func (d document) text(key string) string {
	switch value := d[key].(type) {
	case string, json.Number, bool:
		return fmt.Sprint(value)
	}
	return ""
}

func (d document) texts(key string) []string {
	items, _ := d[key].([]any)
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return texts
}

// tables returns those in the list at key.
func (d document) tables(key string) (tables []document) {
	switch items := d[key].(type) {
	case []map[string]any:
		for _, table := range items {
			tables = append(tables, table)
		}
	case []any:
		for _, item := range items {
			if table, ok := item.(map[string]any); ok {
				tables = append(tables, table)
			}
		}
	}
	return tables
}

// unixTime reads a count of units since 1970.
func (d document) unixTime(key string, unit time.Duration) time.Time {
	number, _ := d[key].(json.Number)
	n, err := number.Float64()
	if err != nil || n <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(n) * unit.Milliseconds())
}

func (d document) variables() map[string]string {
	env := make(map[string]string, len(d))
	for name := range d {
		env[name] = d.text(name)
	}
	return env
}

func (d document) remove(keys ...string) {
	for _, key := range keys {
		delete(d, key)
	}
}

func (d document) keepKeys(wanted func(key string) bool) {
	for key := range d {
		if !wanted(key) {
			delete(d, key)
		}
	}
}

// copyKeys copies those of the keys that other has.
func (d document) copyKeys(other document, keys ...string) {
	for _, key := range keys {
		if value, ok := other[key]; ok {
			d[key] = value
		}
	}
}

// merge lays other over d, table by table. They share no table afterwards.
func (d document) merge(other document) {
	for key, value := range other {
		if table := other.at(key); table != nil {
			d.ensure(key).merge(table)
		} else {
			d[key] = value
		}
	}
}

// defaultToFalse sets key to false, unless the user has chosen.
func (d document) defaultToFalse(key string) {
	if _, ok := d[key]; !ok {
		d[key] = false
	}
}

// rewrite replaces every string, at any depth. It passes the nearest key, and
// leaves alone whatever is below one of the keys to skip.
func (d document) rewrite(skip []string, replace func(key, text string) string) {
	var walk func(key string, value any) any
	walk = func(key string, value any) any {
		if slices.Contains(skip, key) {
			return value
		}
		switch value := value.(type) {
		case string:
			return replace(key, value)
		case map[string]any:
			for key, item := range value {
				value[key] = walk(key, item)
			}
		case []map[string]any:
			for _, item := range value {
				walk(key, item)
			}
		case []any:
			for i, item := range value {
				value[i] = walk(key, item)
			}
		}
		return value
	}
	walk("", map[string]any(d))
}

// redactSettings replaces secrets in place. Removing their keys instead could
// make the file invalid, and the agent would then drop its deny rules too.
func redactSettings(settings document) {
	// These hold names of variables, or rules that a wrong guess would weaken.
	untouched := []string{"env_key", "env_http_headers", "bearer_token_env_var", "deny"}
	settings.rewrite(untouched, secret.RedactSetting)
}
