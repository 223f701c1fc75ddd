package tomlfile

import (
	"cmp"
	"slices"
)

// An Item is a value, and the line that first mentions it.
type Item struct {
	Key      string // empty for an element of an array
	Line     int
	Value    any    // as [Decode] gives it
	Children []Item // a table's keys or an array's elements, in the order of the text
}

// IsTable reports whether the item is a table, with a header or inline.
func (it Item) IsTable() bool {
	_, ok := it.Value.(map[string]any)
	return ok
}

// Parse returns the top-level table of text, or a [*SyntaxError].
func Parse(text string) (Item, error) {
	values, err := Decode(text)
	if err != nil {
		return Item{}, err
	}
	root := &position{line: 1}
	for _, n := range Layout(text) {
		root.add(n)
	}
	return root.item("", values), nil
}

// A position is where a value is first mentioned. Positions nest as values do,
// whereas nodes nest as the text does: [a.b] is one node and two positions.
type position struct {
	line, offset int
	keys         map[string]*position
	elements     []*position
}

// add records n, which is a node inside p.
func (p *position) add(n Node) {
	for _, key := range n.path {
		if len(p.elements) > 0 { // [a.b] belongs to the latest [[a]]
			p = p.elements[len(p.elements)-1]
		}
		if p.keys == nil {
			p.keys = map[string]*position{}
		}
		if p.keys[key] == nil {
			p.keys[key] = &position{line: n.Line, offset: n.Start}
		}
		p = p.keys[key]
	}
	if n.element {
		element := &position{line: n.Line, offset: n.Start}
		p.elements = append(p.elements, element)
		p = element
	}
	for _, child := range n.Children {
		p.add(child)
	}
}

// item joins value with the positions at and below p. The values lead, so none
// is dropped: one that has no position gets its parent's line.
func (p *position) item(key string, value any) Item {
	it := Item{Key: key, Line: p.line, Value: value}
	unknown := &position{line: p.line, offset: p.offset}
	addElement := func(i int, value any) {
		at := unknown
		if i < len(p.elements) {
			at = p.elements[i]
		}
		it.Children = append(it.Children, at.item("", value))
	}
	switch value := value.(type) {
	case map[string]any:
		at := func(key string) *position { return cmp.Or(p.keys[key], unknown) }
		for key, v := range value {
			it.Children = append(it.Children, at(key).item(key, v))
		}
		slices.SortFunc(it.Children, func(a, b Item) int {
			return cmp.Or(cmp.Compare(at(a.Key).offset, at(b.Key).offset), cmp.Compare(a.Key, b.Key))
		})
	case []map[string]any:
		for i, v := range value {
			addElement(i, v)
		}
	case []any:
		for i, v := range value {
			addElement(i, v)
		}
	}
	return it
}
