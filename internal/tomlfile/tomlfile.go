// Package tomlfile reads TOML with line numbers, at a cost in proportion to its
// size. BurntSushi/toml does all the decoding, but does not tell where a value is.
//
// Start with [Parse], which gives each value its line. To edit the text, use
// [Decode] for the values and [Layout] for their offsets.
package tomlfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/BurntSushi/toml"
)

// A SyntaxError is the error for text that is not TOML, or that passes a limit.
type SyntaxError struct {
	Line    int
	Message string // it may quote the text
	LastKey string // the key that was being read, if any
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// TooDeep is the Message for text that passes a limit.
const TooDeep = "this is nested too deeply, or has too many keys below a long name"

// Decode returns the top-level table of text, or a [*SyntaxError].
func Decode(text string) (map[string]any, error) {
	if at, found := overLimit(text); found {
		return nil, &SyntaxError{Line: 1 + strings.Count(text[:at], "\n"), Message: TooDeep}
	}
	values := map[string]any{}
	_, err := toml.Decode(text, &values)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		return nil, &SyntaxError{Line: syntax.Position.Line, Message: syntax.Message, LastKey: syntax.LastKey}
	}
	return values, err
}
