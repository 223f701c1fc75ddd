package allowlists

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"sbx/internal/hint"
)

const maxPath = 16 << 10

// No Path holds a control byte, so these can keep apart what decoding would merge.
const (
	wildcardMark = "\x00" // a star in a pattern, as opposed to %2A
	slashMark    = "\x01" // %2F, as opposed to a slash
)

// A Path is the path of a request in its one spelling, so that what is matched
// is what is logged and sent on. Paths are comparable. The zero Path is "/".
type Path struct{ escaped string }

// ParsePath normalises a path as it stands in a request line, without its
// query. It resolves dot segments, doubled slashes and needless escapes, and
// refuses whatever a server might read differently from the matcher.
func ParsePath(raw string) (Path, error) {
	raw, _, _ = strings.Cut(raw, "?")
	escaped, err := normalisePath(raw)
	switch {
	case len(raw) > maxPath || len(escaped) > maxPath:
		return Path{}, fmt.Errorf("the path is longer than the limit of %d bytes", maxPath)
	case err != nil:
		return Path{}, hint.With(fmt.Errorf("the path %q %w", raw, err), "write it plainly, as in /repos/me/tool")
	case escaped == "/":
		return Path{}, nil
	}
	return Path{escaped}, nil
}

// String returns the escaped form, which ParsePath reads back.
func (p Path) String() string { return cmp.Or(p.escaped, "/") }

// decoded returns the text that a server would see, with its slashMarks.
func (p Path) decoded() string { return decodePath(p.String()) }

func decodePath(escaped string) string {
	text, _ := url.PathUnescape(strings.ReplaceAll(escaped, "%2F", slashMark)) // normalised, so it cannot fail
	return text
}

func normalisePath(raw string) (string, error) {
	if len(raw) > maxPath || raw != "" && raw[0] != '/' {
		return "", errors.New("does not start with a slash")
	}
	var kept []string
	endsInSlash := false
	for segment := range strings.SplitSeq(raw, "/") {
		text, err := url.PathUnescape(segment)
		endsInSlash = text == "" || text == "." || text == ".."
		switch {
		case err != nil:
			return "", errors.New("is ambiguous: it has a % that starts no escape")
		case strings.Contains(segment, "#"):
			return "", errors.New("is ambiguous: it has a #")
		case text == ".." && len(kept) == 0:
			return "", errors.New("is ambiguous: it climbs above the root")
		case text == "..":
			kept = kept[:len(kept)-1]
		case !endsInSlash:
			if flaw := ambiguityIn(text); flaw != "" {
				return "", errors.New("is ambiguous: it has " + flaw)
			}
			kept = append(kept, normaliseSegment(segment))
		}
	}
	if endsInSlash {
		kept = append(kept, "")
	}
	return "/" + strings.Join(kept, "/"), nil
}

// ambiguityIn names what servers disagree about in a decoded segment, if anything.
func ambiguityIn(text string) string {
	switch {
	case strings.Contains(text, `\`):
		return "a backslash"
	case strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return "a control character"
	case !utf8.ValidString(text): // such as the overlong dot, %C0%AE
		return "bytes that are not UTF-8"
	}
	for _, rest, more := strings.Cut(text, "%"); more; _, rest, more = strings.Cut(rest, "%") {
		// Some servers also decode %uXXXX.
		if digits := strings.TrimLeft(rest, "uU"); len(digits) >= 2 && isHex(digits[0]) && isHex(digits[1]) {
			return "an escape within an escape"
		}
	}
	for piece := range strings.SplitSeq(text, "/") {
		if end := strings.IndexAny(piece, ";?#"); end >= 0 {
			piece = piece[:end]
		}
		if piece = strings.Trim(piece, " "); piece == "." || piece == ".." {
			return "dots that only some servers take for a step"
		}
	}
	return ""
}

// normaliseSegment unescapes the unreserved characters of a valid segment, and escapes
// those that no URL has. A delimiter stays as it came, since a server may care.
func normaliseSegment(segment string) string {
	var b strings.Builder
	for i := 0; i < len(segment); i++ {
		c, escaped := segment[i], segment[i] == '%'
		if escaped {
			c = hexValue(segment[i+1])<<4 | hexValue(segment[i+2])
			i += 2
		}
		if isUnreserved(c) || !escaped && strings.IndexByte("!$&'()*+,;=:@[]", c) >= 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}

func isUnreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~", c) >= 0
}

func isHex(c byte) bool { return strings.IndexByte("0123456789abcdefABCDEF", c) >= 0 }

func hexValue(c byte) byte {
	if c <= '9' {
		return c - '0'
	}
	return c&0xf + 9
}
