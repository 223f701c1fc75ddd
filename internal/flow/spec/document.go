package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/tomlfile"
)

// A position is a line of a flow file.
type position struct {
	file string
	line int
}

// A field is the value of a key, as the TOML library gives it.
type field struct {
	position
	key   string
	value any
}

// A table is the top of a file, or one [[stage]].
type table struct {
	position
	fields map[string]field
}

// at returns where key stands, or else where the table starts.
func (t table) at(key string) position { return cmp.Or(t.fields[key].position, t.position) }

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
	root, err := tomlfile.Parse(text)
	if syntax, ok := errors.AsType[*tomlfile.SyntaxError](err); ok {
		err = hint.With(fmt.Errorf("%s:%d: %s", file, syntax.Line, syntax.Message), cmp.Or(textfile.Diagnose(text),
			`the file is TOML: text goes in quotes, as in timeout = "10m", and each stage starts with [[stage]]`))
	}
	if err != nil {
		return nil, err
	}
	d := &document{top: newTable(file, root)}
	delete(d.top.fields, "stage")
	if i := slices.IndexFunc(root.Children, func(it tomlfile.Item) bool { return it.Key == "stage" }); i >= 0 {
		stages := root.Children[i]
		if _, ok := stages.Value.([]map[string]any); !ok {
			return nil, hint.With(fmt.Errorf("%s:%d: this is not how a stage starts", file, stages.Line),
				"start each with the line [[stage]], in double brackets")
		}
		for _, stage := range stages.Children {
			d.stages = append(d.stages, newTable(file, stage))
		}
	}
	if d.top.has("denied_commands") {
		d.denied = []field{d.top.fields["denied_commands"]}
	}
	return d, nil
}

func newTable(file string, it tomlfile.Item) table {
	t := table{position{file, it.Line}, map[string]field{}}
	for _, child := range it.Children {
		t.fields[child.Key] = field{position{file, child.Line}, child.Key, child.Value}
	}
	return t
}
