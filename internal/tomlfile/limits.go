package tomlfile

import "strings"

// The library recurses for each level, and keeps the whole path of every key. So
// a few hundred kilobytes could take gigabytes.
const (
	maxDepth = 64

	// The paths together may take freeBytes, and bytesPerByte for each of the text.
	freeBytes    = 8 << 20
	bytesPerByte = 16
	bytesPerPart = 16 // a string's header
)

// A keySize is the size of a key with the tables and arrays around it.
type keySize struct{ depth, bytes int }

// A container is an open array or inline table.
type container struct {
	keySize
	table bool
}

// overLimit returns the offset at which text passes a limit. It need be right only
// as far as the text is valid, since the library stops there.
func overLimit(text string) (at int, found bool) {
	var header, current keySize
	var open []container
	budget, inKey := freeBytes+bytesPerByte*len(text), true
	endPart := func() {
		current = keySize{current.depth + 1, current.bytes + bytesPerPart}
		budget -= current.bytes
	}
	for i, size := 0, 0; i < len(text); i += size {
		size = tokenSize(text[i:])
		switch c, top := text[i], len(open) == 0; {
		case c == '\n' && top:
			current, inKey = header, true
		case c == '[' && top && inKey:
			current = keySize{}
		case c == ']' && top && inKey:
			endPart()
			header, inKey = current, false
		case c == '[' || c == '{':
			if inKey = c == '{'; !inKey {
				current.depth++
			}
			open = append(open, container{current, inKey})
		case (c == ']' || c == '}') && !top:
			open, inKey = open[:len(open)-1], false
		case c == ',' && !top:
			current, inKey = open[len(open)-1].keySize, open[len(open)-1].table
		case (c == '.' || c == '=') && inKey:
			endPart()
			inKey = c == '.'
		case inKey && c > ' ' && c != '#':
			current.bytes += size
		}
		if max(current.depth, len(open)) > maxDepth || budget < 0 {
			return i, true
		}
	}
	return 0, false
}

// tokenSize returns the length of the string or comment that text starts with, or 1.
func tokenSize(text string) int {
	quote := text[:1]
	switch {
	case quote == "#":
		comment, _, _ := strings.Cut(text, "\n")
		return len(comment)
	case quote != `"` && quote != "'":
		return 1
	case strings.HasPrefix(text, `"""`), strings.HasPrefix(text, "'''"):
		quote = text[:3]
	}
	for i := len(quote); i < len(text); i++ {
		switch {
		case text[i] == '\\' && quote[0] == '"':
			i++
		case !strings.HasPrefix(text[i:], quote):
		case len(quote) == 1:
			return i + 1
		default: // its last characters may be quotes
			return len(text) - len(strings.TrimLeft(text[i:], quote))
		}
	}
	return len(text)
}
