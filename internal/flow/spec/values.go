package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/hint"
)

// A setter checks the value of a key and stores it.
type setter func(field) error

// apply gives each field of t to its setter.
func (l *loader) apply(t table, what string, setters map[string]setter) {
	for _, key := range slices.Sorted(maps.Keys(t.fields)) {
		if set, ok := setters[key]; ok {
			l.report(t.at(key), set(t.fields[key]))
		} else {
			l.report(t.at(key), errorWithHint("the keys of "+what+" are: "+list(slices.Sorted(maps.Keys(setters))), "unknown key %q", key))
		}
	}
}

func errorWithHint(advice, format string, args ...any) error {
	return hint.With(fmt.Errorf(format, args...), advice)
}

func (f field) wrongKind(example string) error {
	return errorWithHint("write "+f.key+" = "+example, "%s has the wrong kind of value", f.key)
}

func list[T ~string](words []T) string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = string(word)
	}
	return strings.Join(texts, ", ")
}

func parsed[T any](to *T, example string, parse func(string) (T, error)) setter {
	return func(f field) (err error) {
		text, ok := f.value.(string)
		if !ok {
			return f.wrongKind(example)
		}
		*to, err = parse(strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")))
		return err
	}
}

func text(to *string) setter {
	return parsed(to, `"TEXT"`, func(s string) (string, error) { return s, nil })
}

func oneOf[T ~string](to *T, what string, choices ...T) setter {
	return parsed(to, fmt.Sprintf("%q", choices[0]), func(s string) (T, error) {
		if !slices.Contains(choices, T(s)) {
			return "", errorWithHint("choose from: "+list(choices), "unknown %s %q", what, s)
		}
		return T(s), nil
	})
}

// each stores a list of texts, and reports every one that check refuses.
func each(to *[]string, check func(string) error) setter {
	return func(f field) error {
		items, ok := f.value.([]any)
		if !ok {
			items = []any{f.value}
		}
		*to = []string{}
		var errs []error
		for _, item := range items {
			word, ok := item.(string)
			if !ok {
				return f.wrongKind(`["TEXT", "TEXT"]`)
			}
			*to, errs = append(*to, word), append(errs, check(word))
		}
		return errors.Join(errs...)
	}
}

func count(to *int, most int64) setter {
	return func(f field) error {
		n, ok := f.value.(int64)
		if !ok {
			return f.wrongKind("2")
		}
		if n < 0 || n > most {
			return errorWithHint(fmt.Sprintf("give 0 to %d", most), "%s cannot be %d", f.key, n)
		}
		*to = int(n)
		return nil
	}
}

func flag(to *bool) setter {
	return func(f field) error {
		var ok bool
		if *to, ok = f.value.(bool); !ok {
			return f.wrongKind("true")
		}
		return nil
	}
}

// ignore stands for a key that was dealt with when the files were merged.
func ignore(field) error { return nil }
