package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
)

// A yamlText is a scalar with its line.
type yamlText struct {
	text string
	line int
}

func (t *yamlText) UnmarshalYAML(node *yaml.Node) error {
	t.line = node.Line
	return node.Decode(&t.text)
}

// otherKeys holds the keys of a mapping that its struct has no field for.
type otherKeys = map[string]yaml.Node

func (r *reader) unknownKeys(other otherKeys) {
	for _, key := range slices.Sorted(maps.Keys(other)) {
		r.unknownKey(r.at(other[key].Line), key)
	}
}

// parseYAML decodes the one document of text, or fails the import.
func (r *reader) parseYAML(text string, v any) bool {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var next otherKeys
	if err := decodeYAML(decoder, v); err != nil && !errors.Is(err, io.EOF) {
		r.failYAML(err, textfile.Diagnose(text))
	} else if regexp.MustCompile(`(?m)^[ \t]*(- |(- )?(version|host|path|method): )[“‘]`).MatchString(text) {
		r.failYAML(errors.New("it takes curly quotes for a part of the value"), textfile.Diagnose(text))
	} else if err := decodeYAML(decoder, &next); err != nil && !errors.Is(err, io.EOF) || len(next) > 0 {
		r.fail(r.at(0), hint.With(errors.New("there is more than one YAML document"), "import them one by one"))
	}
	return r.err == nil
}

func (r *reader) failYAML(err error, advice string) {
	if _, wrongType := errors.AsType[*yaml.TypeError](err); wrongType {
		advice = cmp.Or(advice, "mend that line: a key is repeated, or a list, a mapping or a text stands where another belongs")
	}
	why, _, _ := strings.Cut(strings.NewReplacer("yaml: ", "", "unmarshal errors:\n  ", "", "importer.", "").Replace(err.Error()), "\n")
	r.fail(r.at(0), hint.With(fmt.Errorf("this is not %s's YAML: %.200s", r.Format, why),
		cmp.Or(advice, `indent with spaces, and put quotes around a wildcard: - "*.example.com"`)))
}

// decodeYAML reads the next document, unless that would cost too much. The library
// compares every two keys of a mapping, and words an error for each equal pair.
func decodeYAML(decoder *yaml.Decoder, v any) error {
	var document yaml.Node
	if err := decoder.Decode(&document); err != nil {
		return err
	}
	budget := 2 * maxSize
	for open := []*yaml.Node{&document}; len(open) > 0; {
		node := open[len(open)-1]
		node = cmp.Or(node.Alias, node)
		open = append(open[:len(open)-1], node.Content...)
		if budget -= len(node.Content) + len(node.Value); node.Kind == yaml.MappingNode {
			budget -= len(node.Content) * len(node.Content)
		}
		if budget < 0 {
			return fmt.Errorf("line %d: there are too many keys or aliases", node.Line)
		}
	}
	return document.Decode(v)
}
