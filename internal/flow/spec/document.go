package spec

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/tomlfile"
)

// A place is a line of a flow file.
type place struct {
	file string
	line int
}

// A field is the value of a key, as the TOML library gives it.
type field struct {
	place
	key   string
	value any
}

// A table is the top of a file, or one [[stage]].
type table struct {
	place
	fields map[string]field
}

// at returns where key stands, or else where the table starts.
func (t table) at(key string) place { return cmp.Or(t.fields[key].place, t.place) }

func (t table) has(key string) bool {
	_, ok := t.fields[key]
	return ok
}

// word returns the value of key if that is text.
func (t table) word(key string) string {
	text, _ := t.fields[key].value.(string)
	return text
}

// A document is a flow file whose values are not yet checked.
type document struct {
	top    table
	stages []table
	denied []field // its denied_commands, and those of the flows that it extends
}

func parse(file, text string) (*document, error) {
	var values map[string]any
	if _, err := tomlfile.Decode(text, &values); err != nil {
		if syntax, ok := errors.AsType[toml.ParseError](err); ok {
			err = fmt.Errorf("%s:%d: %s", file, syntax.Position.Line, syntax.Message)
		}
		return nil, hint.With(err, cmp.Or(textfile.Diagnose(text),
			`the file is TOML: text goes in quotes, as in timeout = "10m", and each stage starts with [[stage]]`))
	}
	lines := locate(text)
	newTable := func(n int, values map[string]any) table {
		t := table{place{file, cmp.Or(lines[spot{n, ""}], 1)}, map[string]field{}}
		for key, value := range values {
			t.fields[key] = field{place{file, cmp.Or(lines[spot{n, key}], t.line)}, key, value}
		}
		return t
	}
	d := &document{top: newTable(0, values)}
	stages, ok := values["stage"].([]map[string]any)
	if !ok && d.top.has("stage") {
		return nil, hint.With(fmt.Errorf("%s:%d: this is not how a stage starts", file, d.top.at("stage").line),
			"start each with the line [[stage]], in double brackets")
	}
	delete(d.top.fields, "stage")
	for i, stage := range stages {
		d.stages = append(d.stages, newTable(i+1, stage))
	}
	if d.top.has("denied_commands") {
		d.denied = []field{d.top.fields["denied_commands"]}
	}
	return d, nil
}

// A spot is a key of the nth stage, or of the top if n is 0. The key "" is the
// stage's header.
type spot struct {
	n   int
	key string
}

// tokens matches strings, comments, brackets and line ends: enough to tell
// where a statement of valid TOML ends.
var tokens = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[\[\]{}\n]`)
})

// locate finds the line of each key in valid TOML. The library keeps one
// position for the same key of all stages, so it gets a statement at a time.
func locate(text string) map[spot]int {
	lines, stage, line := map[spot]int{}, 0, 1
	nested := false // below a header such as [stage.schema]
	note := func(s spot) { lines[s] = cmp.Or(lines[s], line) }
	for _, statement := range statements(text) {
		if meta, err := toml.Decode(statement, new(map[string]any)); err == nil && len(meta.Keys()) > 0 {
			key, header := meta.Keys()[0], strings.HasPrefix(strings.TrimSpace(statement), "[")
			switch {
			case !header && !nested:
				note(spot{stage, key[0]})
			case !header:
			case key[0] != "stage":
				note(spot{0, key[0]})
				nested = true
			case len(key) > 1:
				note(spot{stage, key[1]})
				nested = true
			default:
				stage, nested = stage+1, false
				note(spot{0, "stage"})
				note(spot{stage, ""})
			}
		}
		line += strings.Count(statement, "\n")
	}
	return lines
}

func statements(text string) (all []string) {
	start, depth := 0, 0
	for _, token := range tokens().FindAllStringIndex(text, -1) {
		switch text[token[0]] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case '\n':
			if depth == 0 {
				all, start = append(all, text[start:token[1]]), token[1]
			}
		}
	}
	return append(all, text[start:])
}
