package plan

import (
	"iter"
	"strings"
)

// A value is valid JSON without space around it. It is split in place, after
// encoding/json has checked it. That keeps what unmarshalling drops (repeated
// keys, their case, lone surrogates), and copies nothing: a json.Decoder would
// buffer a plan of MaxSize again at each level, and takes three times as long.
type value string

const space = " \t\r\n"

// A kind is the type of a value, as a message names it.
type kind string

const (
	anObject kind = "an object"
	aList    kind = "a list"
	aString  kind = "a string"
	aBoolean kind = "true or false"
	aNumber  kind = "a number"
	null     kind = "null"
)

func (v value) kind() kind {
	switch v[0] {
	case '{':
		return anObject
	case '[':
		return aList
	case '"':
		return aString
	case 't', 'f':
		return aBoolean
	case 'n':
		return null
	}
	return aNumber
}

// items yields the elements of a list, or an object's keys and values in turn.
func (v value) items() iter.Seq[value] {
	return func(yield func(value) bool) {
		start, depth, quoted := 1, 0, false
		for i := 1; i < len(v); i++ {
			switch c := v[i]; {
			case c == '\\':
				i++
			case c == '"':
				quoted = !quoted
			case quoted:
			case c == '{', c == '[':
				depth++
			case depth > 0 && (c == '}' || c == ']'):
				depth--
			case depth == 0 && (c == ',' || c == ':' || i == len(v)-1):
				item := value(strings.Trim(string(v[start:i]), space))
				if start = i + 1; item == "" || !yield(item) {
					return
				}
			}
		}
	}
}

// members yields the keys and values of an object.
func (v value) members() iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		var literal value
		for item := range v.items() {
			if literal == "" {
				literal = item
				continue
			}
			key, err := unquote(string(literal))
			if err != nil {
				key = string(literal) // which no object knows
			}
			if literal = ""; !yield(key, item) {
				return
			}
		}
	}
}
