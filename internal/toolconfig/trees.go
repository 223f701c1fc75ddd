package toolconfig

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"go.yaml.in/yaml/v3"

	"sbx/internal/tomlfile"
)

// In these formats a key is a path. An item of a list adds its ID or name to it, if it has one.

// A tree collects settings, and the steps that write them back, innermost first.
type tree struct {
	settings []*setting
	updates  []func()
}

func (t *tree) add(path []string, value string) *setting {
	s := &setting{key: strings.Join(path, "."), value: value}
	for _, name := range path {
		if name != "value" { // as in NAME = { value = "..." }
			s.name = name
		}
	}
	t.settings = append(t.settings, s)
	return s
}

func (t *tree) update() {
	for _, update := range t.updates {
		update()
	}
}

func below(path []string, name string) []string {
	if name == "" {
		return path
	}
	return append(slices.Clip(path), name)
}

func tomlFile(text string) ([]*setting, func() ([]byte, error), error) {
	top, err := tomlfile.Decode(text)
	if syntax, ok := errors.AsType[*tomlfile.SyntaxError](err); ok {
		return nil, nil, fmt.Errorf("line %d is not valid TOML", syntax.Line)
	} else if err != nil {
		return nil, nil, err
	}
	var t tree
	current := t.addTOML(nil, top)
	return t.settings, func() ([]byte, error) { return toml.Marshal(current()) }, nil
}

// addTOML returns a function that gives the value as it is by then, or nil if it was removed.
func (t *tree) addTOML(path []string, value any) (current func() any) {
	switch value := value.(type) {
	case string:
		s := t.add(path, value)
		return func() any {
			if s.removed {
				return nil
			}
			return s.value
		}
	case map[string]any:
		members := map[string]func() any{}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			members[name] = t.addTOML(below(path, name), value[name])
		}
		return func() any {
			for name, member := range members {
				value[name] = member()
			}
			maps.DeleteFunc(value, func(_ string, member any) bool { return member == nil })
			return value
		}
	case []map[string]any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = item
		}
		return t.addTOML(path, items)
	case []any:
		var items []func() any
		for i, item := range value {
			label := ""
			if table, ok := item.(map[string]any); ok {
				name, _ := table["name"].(string)
				service, _ := table["service"].(string)
				label = cmp.Or(name, service, fmt.Sprint(i))
			}
			items = append(items, t.addTOML(below(path, label), item))
		}
		return func() any {
			kept := []any{}
			for _, item := range items {
				if value := item(); value != nil {
					kept = append(kept, value)
				}
			}
			return kept
		}
	}
	return func() any { return value }
}

func yamlFile(text string) ([]*setting, func() ([]byte, error), error) {
	var top yaml.Node
	if yaml.Unmarshal([]byte(text), &top) != nil {
		return nil, nil, errors.New("it is not valid YAML")
	}
	var t tree
	t.addYAML(nil, &top)
	return t.settings, func() ([]byte, error) {
		if t.update(); top.IsZero() {
			return []byte{}, nil
		}
		return yaml.Marshal(&top)
	}, nil
}

// addYAML returns the setting of a scalar, and nil for any other node.
func (t *tree) addYAML(path []string, node *yaml.Node) *setting {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	if node.Kind == yaml.ScalarNode {
		s := t.add(path, node.Value)
		t.updates = append(t.updates, func() {
			if s.value != node.Value {
				node.SetString(s.value)
			}
		})
		return s
	}
	width := 1
	if node.Kind == yaml.MappingNode {
		width = 2
	}
	var kept []*yaml.Node
	for member := range slices.Chunk(node.Content, width) {
		name := ""
		if width == 2 {
			name, member[0].HeadComment, member[0].LineComment, member[0].FootComment = member[0].Value, "", "", ""
		}
		s := t.addYAML(below(path, name), member[width-1])
		t.updates = append(t.updates, func() {
			if s == nil || !s.removed {
				kept = append(kept, member...)
			}
		})
	}
	t.updates = append(t.updates, func() { node.Content = kept })
	return nil
}

// An element is XML without attributes, which Maven's settings need none of.
type element struct {
	XMLName  xml.Name
	Text     string     `xml:",chardata"`
	Children []*element `xml:",any"`

	removed bool
}

func xmlFile(text string) ([]*setting, func() ([]byte, error), error) {
	var top element
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.Entity = xml.HTMLEntity
	decoder.CharsetReader = func(_ string, text io.Reader) (io.Reader, error) { return text, nil } // it is UTF-8 by now
	err := decoder.Decode(&top)
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		return nil, nil, fmt.Errorf("line %d is not valid XML", syntax.Line)
	} else if err != nil {
		return nil, nil, errors.New("it is not valid XML")
	}
	var t tree
	t.addXML(nil, &top)
	return t.settings, func() ([]byte, error) {
		t.update()
		return xml.MarshalIndent(&top, "", "  ")
	}, nil
}

func (t *tree) addXML(path []string, e *element) {
	e.XMLName.Space, e.Text = "", strings.TrimSpace(e.Text)
	if len(e.Children) == 0 {
		s := t.add(path, e.Text)
		t.updates = append(t.updates, func() { e.Text, e.removed = s.value, s.removed })
		return
	}
	if i := slices.IndexFunc(e.Children, func(child *element) bool { return child.XMLName.Local == "id" }); i >= 0 {
		path = below(path, strings.TrimSpace(e.Children[i].Text))
	}
	for _, child := range e.Children {
		t.addXML(below(path, child.XMLName.Local), child)
	}
	t.updates = append(t.updates, func() {
		e.Text, e.Children = "", slices.DeleteFunc(e.Children, func(child *element) bool { return child.removed })
		e.removed = len(e.Children) == 0
	})
}
