package allowlists

import (
	"slices"
	"strings"
	"time"

	"sbx/internal/tomlfile"
)

// decodeValues returns the value of each top-level key, as the TOML library
// would, except that a table may come as fieldValues.
//
// The library needs seconds for 100,000 tables. So array elements in the plain
// forms that sbx itself writes are read here and taken out of the text, and the
// library judges and reads all the rest.
func decodeValues(text string, top []node) (map[string]any, error) {
	var rest strings.Builder
	done, plain := 0, map[string][]any{}
	for _, array := range top {
		if array.table || !strings.HasPrefix(text[array.value:], "[") {
			continue
		}
		items := make([]any, len(array.children))
		for i, n := range array.children {
			// With a comma on each side, taking it out can mend no error.
			if n.comma != n.end || i > 0 && array.children[i-1].comma == 0 {
				continue
			}
			if items[i] = plainValue(text, n); items[i] != nil {
				rest.WriteString(text[done:n.start])
				rest.WriteByte(' ')
				done = n.comma + 1
			}
		}
		plain[array.key] = items
	}
	rest.WriteString(text[done:])
	var values map[string]any
	if _, err := tomlfile.Decode(rest.String(), &values); err != nil {
		return nil, err
	}
	for key, items := range plain {
		others, _ := values[key].([]any)
		for i := range items {
			if items[i] == nil && len(others) > 0 {
				items[i], others = others[0], others[1:]
			}
		}
		values[key] = items
	}
	return values, nil
}

// plainValue returns nil unless n is spelled exactly as an Editor spells it.
func plainValue(text string, n node) any {
	s := text[n.value:n.end]
	switch {
	case s == "true":
		return true
	case strings.HasPrefix(s, "{"):
		return plainTable(text, n)
	case strings.HasPrefix(s, `["`):
		return plainStrings(text, n)
	case len(s) >= 2 && s[0] == '"' && s[len(s)-1] == '"':
		if inner := s[1 : len(s)-1]; !strings.ContainsFunc(inner, needsCare) {
			return strings.Clone(inner) // or one rule would keep the whole text alive
		}
	case strings.HasSuffix(s, "Z") && len(s) > 19 && s[13] == ':' && !strings.Contains(s, ","):
		if t, err := time.Parse(time.RFC3339, s); err == nil {
			return t
		}
	}
	return nil
}

func needsCare(r rune) bool { return r < ' ' || r == 0x7f || r == '"' || r == '\\' }

func plainStrings(text string, n node) any {
	items, pos, before := make([]any, len(n.children)), n.value, "["
	for i, item := range n.children {
		if text[pos:item.value] != before || text[item.value] != '"' {
			return nil
		}
		if items[i] = plainValue(text, item); items[i] == nil {
			return nil
		}
		pos, before = item.end, ", "
	}
	if text[pos:n.end] != "]" {
		return nil
	}
	return items
}

// fieldValues holds the values of a table, in the order of its node's children.
type fieldValues []any

func fieldsOf(table map[string]any, n node) fieldValues {
	values := make(fieldValues, len(n.children))
	for i, f := range n.children {
		values[i] = table[f.key]
	}
	return values
}

func plainTable(text string, n node) any {
	values, pos, before, seen := make(fieldValues, len(n.children)), n.value, "{ ", 0
	for i, f := range n.children {
		k := slices.Index(ruleKeys, f.key)
		if k < 0 || seen&(1<<k) != 0 || text[pos:f.value] != before+f.key+" = " || strings.HasPrefix(text[f.value:], "{") {
			return nil
		}
		if values[i] = plainValue(text, f); values[i] == nil {
			return nil
		}
		pos, before, seen = f.end, ", ", seen|1<<k
	}
	if text[pos:n.end] != " }" {
		return nil
	}
	return values
}
