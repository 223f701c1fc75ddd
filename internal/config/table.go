package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/tomlfile"
)

// A setting is one key of a table such as [proxy], bound to the field that it sets.
type setting struct {
	key   string
	arity Arity
	set   func(value string) error
}

func (s setting) apply(value string) error {
	if strings.TrimSpace(value) == "" {
		return hint.With(errors.New("the value is empty"), "give one, or leave the option out")
	}
	return s.set(value)
}

// assign sets a field whose last value wins.
func assign[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(value string) (err error) {
		*field, err = parse(value)
		return err
	}
}

// appendText adds to a field in which a value may repeat.
func appendText(field *[]string) func(string) error {
	return func(value string) error {
		*field = append(*field, value)
		return nil
	}
}

// appendUnique skips a duplicate, since a flag may repeat a value of the file.
func appendUnique[T comparable](field *[]T, parse func(string) (T, error)) func(string) error {
	return func(value string) error {
		item, err := parse(value)
		if err == nil && !slices.Contains(*field, item) {
			*field = append(*field, item)
		}
		return err
	}
}

// keyMeans reports whether key is a spelling of name: with hyphens or with
// underscores, and also in the plural if it takes many values.
func keyMeans(key, name string, arity Arity) bool {
	key = strings.ReplaceAll(key, "_", "-")
	return key == name || key == name+"s" && arity == Many
}

func findSetting(settings []setting, key, header string) (setting, error) {
	var keys []string
	for _, s := range settings {
		if keyMeans(key, s.key, s.arity) {
			return s, nil
		}
		keys = append(keys, s.key)
	}
	return setting{}, hint.With(fmt.Errorf("unknown key %q", key), "the keys of "+header+" are: "+strings.Join(keys, ", "))
}

// readSettings applies each key of the table section.
func (d *document) readSettings(section tomlfile.Item, settings []setting) error {
	header := "[" + section.Key + "]"
	entries, err := d.table(section, header)
	if err != nil {
		return err
	}
	return d.applySettings(entries, header, settings)
}

func (d *document) applySettings(entries []tomlfile.Item, header string, settings []setting) error {
	for _, e := range entries {
		s, err := findSetting(settings, e.Key, header)
		if err != nil {
			return d.errorAt(e, err)
		}
		items, err := flagValues(e, s.arity)
		if err != nil {
			return d.errorAt(e, err)
		}
		for _, item := range items {
			if err := s.apply(item); err != nil {
				return d.errorAt(e, fmt.Errorf("%s: %w", e.Key, err))
			}
		}
	}
	return nil
}

// flagValues returns the values of e, in the form that a flag has.
func flagValues(e tomlfile.Item, arity Arity) ([]string, error) {
	_, isArray := e.Value.([]any)
	texts, ok := asTexts(e.Value)
	if !ok || isArray && arity != Many {
		want := map[Arity]string{One: `"VALUE"`, Many: `["VALUE", "VALUE"]`, Switch: "true", Choice: `"VALUE"`}[arity]
		return nil, hint.With(fmt.Errorf("%s has the wrong kind of value", e.Key), "write "+e.Key+" = "+want)
	}
	return texts, nil
}

// asTexts flattens arrays, and reports false for a table or a date.
func asTexts(value any) (texts []string, ok bool) {
	switch value := value.(type) {
	case string, bool, int64, float64:
		return []string{fmt.Sprint(value)}, true
	case []any:
		for _, element := range value {
			more, ok := asTexts(element)
			if !ok {
				return nil, false
			}
			texts = append(texts, more...)
		}
		return texts, true
	}
	return nil, false
}
