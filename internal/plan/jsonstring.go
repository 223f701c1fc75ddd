package plan

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON has no spelling for a byte that is not UTF-8, and encoding/json replaces
// it. Plans spell it as the lone surrogate byteEscape+b, as Python does.
const byteEscape = 0xdc00

// appendString appends s as a JSON string in which all characters are printable.
func appendString(b []byte, s string) []byte {
	b = append(b, '"')
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			b = fmt.Appendf(b, `\u%04x`, byteEscape+int(s[0]))
		case r == '"', r == '\\':
			b = append(b, '\\', s[0])
		case r == '\n':
			b = append(b, `\n`...)
		case unicode.IsPrint(r):
			b = append(b, s[:size]...)
		default:
			for _, code := range utf16.AppendRune(nil, r) {
				b = fmt.Appendf(b, `\u%04x`, code)
			}
		}
		s = s[size:]
	}
	return append(b, '"')
}

// unquote is the reverse of appendString. The literal must be valid JSON.
func unquote(literal string) (string, error) {
	var b []byte
	for rest := literal[1 : len(literal)-1]; ; {
		plain, escape, found := strings.Cut(rest, `\`)
		b = append(b, plain...)
		if !found {
			return string(b), nil
		}
		if i := strings.IndexByte(`"\/bfnrt`, escape[0]); i >= 0 {
			b, rest = append(b, "\"\\/\b\f\n\r\t"[i]), escape[1:]
			continue
		}
		r := hexRune(escape[1:5])
		if rest = escape[5:]; strings.HasPrefix(rest, `\u`) {
			if pair := utf16.DecodeRune(r, hexRune(rest[2:6])); pair != utf8.RuneError {
				r, rest = pair, rest[6:]
			}
		}
		switch {
		case byteEscape+0x80 <= r && r <= byteEscape+0xff:
			b = append(b, byte(r-byteEscape))
		case utf16.IsSurrogate(r):
			return "", errors.New("holds half of a surrogate pair")
		default:
			b = utf8.AppendRune(b, r)
		}
	}
}

func hexRune(digits string) rune {
	n, _ := strconv.ParseUint(digits, 16, 16) // valid JSON has four digits here
	return rune(n)
}
