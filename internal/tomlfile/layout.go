package tomlfile

import (
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// A Node is one piece of a TOML text: a key with its value, an element of an
// array, or a [header] with the keys below it. Offsets count bytes.
type Node struct {
	Key        string // without quotes, and with dots between its parts; empty in an array
	Line       int
	Start, End int  // the key included
	Value      int  // where the value starts, or the header ends
	Comma      int  // the comma that follows, or 0
	Header     bool // it is a table with a header
	Children   []Node

	path    []string // the parts of Key
	element bool     // it is in an array, or is an [[array's table]]
}

// Layout returns the top-level keys and headers of a text that [Decode] accepts.
func Layout(text string) []Node {
	s := scanner{text: text, line: 1}
	var top []Node
	for s.skipSpace(); s.more(); s.skipSpace() {
		switch last := len(top) - 1; {
		case s.at("["):
			top = append(top, s.header())
		case last >= 0 && top[last].Header:
			field := s.pair()
			top[last].Children, top[last].End = append(top[last].Children, field), field.End
		default:
			top = append(top, s.pair())
		}
	}
	return top
}

// Entries returns the nodes of key's elements, or of its [[key]] tables.
func Entries(top []Node, key string) []Node {
	var tables []Node
	for _, n := range top {
		if n.Key == key && !n.Header {
			return n.Children
		} else if n.Key == key {
			tables = append(tables, n)
		}
	}
	return tables
}

// A scanner finds nodes. It checks no syntax, which is the library's job.
type scanner struct {
	text      string
	pos, line int
}

func (s *scanner) header() Node {
	n := Node{Start: s.pos, Line: s.line, Header: true, element: strings.HasPrefix(s.text[s.pos:], "[[")}
	s.skipAll("[")
	n.Key, n.path = s.key()
	s.skipAll("]")
	n.Value, n.End = s.pos, s.pos
	return n
}

func (s *scanner) pair() Node {
	start := s.pos
	key, path := s.key()
	s.skipAll("= \t")
	n := s.value()
	n.Start, n.Key, n.path = start, key, path
	return n
}

func (s *scanner) element() Node {
	n := s.value()
	n.element = true
	return n
}

func (s *scanner) key() (key string, path []string) {
	for {
		start := s.pos
		for s.more() && !s.at(".=]\n") {
			s.next()
		}
		path = append(path, unquote(strings.TrimSpace(s.text[start:s.pos])))
		if !s.at(".") {
			return strings.Join(path, "."), path
		}
		s.next()
	}
}

// unquote returns the name that one part of a key stands for.
func unquote(part string) string {
	if !strings.ContainsAny(part, `"'`) {
		return part
	}
	var quoted struct{ Name string }
	if _, err := toml.Decode("Name = "+part, &quoted); err != nil {
		return part
	}
	return quoted.Name
}

func (s *scanner) value() Node {
	n := Node{Start: s.pos, Value: s.pos, Line: s.line}
	switch {
	case s.at(`"'`):
		s.next()
	case s.at("["):
		n.Children = s.members("]", s.element)
	case s.at("{"):
		n.Children = s.members("}", s.pair)
	case s.more(): // a number, a boolean or a time, which may hold a space
		for s.next(); s.more() && !s.at(",]}#\r\n"); {
			s.next()
		}
		s.pos = n.Start + max(1, len(strings.TrimRight(s.text[n.Start:s.pos], " \t")))
	}
	n.End = s.pos
	return n
}

// members reads an array or an inline table, with its brackets.
func (s *scanner) members(closer string, member func() Node) []Node {
	var nodes []Node
	s.next()
	for s.skipSpace(); s.more() && !s.at(closer); s.skipSpace() {
		n := member()
		if s.skipSpace(); s.at(",") {
			n.Comma = s.pos
			s.next()
		}
		if len(nodes) == cap(nodes) { // append alone grows a long array in small steps
			nodes = slices.Grow(nodes, max(3, len(nodes)))
		}
		nodes = append(nodes, n)
	}
	s.next()
	return nodes
}

// skipSpace skips comments and line ends too.
func (s *scanner) skipSpace() { s.skipAll(" \t\r\n#") }

func (s *scanner) skipAll(set string) {
	for s.at(set) {
		s.next()
	}
}

// next steps over a string, a comment or one other byte.
func (s *scanner) next() {
	if s.more() {
		end := s.pos + tokenSize(s.text[s.pos:])
		s.line += strings.Count(s.text[s.pos:end], "\n")
		s.pos = end
	}
}

func (s *scanner) more() bool { return s.pos < len(s.text) }

// at reports whether the next byte is in set.
func (s *scanner) at(set string) bool { return s.more() && strings.IndexByte(set, s.text[s.pos]) >= 0 }
