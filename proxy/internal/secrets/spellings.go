package secrets

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/url"
	"strings"
)

// A spelling is one way to write a secret, and what the sandbox gets instead.
type spelling struct{ text, replacement string }

// minSpelling keeps out fragments of base64 that would turn up by chance.
const minSpelling = 8

// spellingsOf returns the forms in which origins commonly echo a value. The
// placeholder is encoded in the same way, so that the response still decodes.
func spellingsOf(value, placeholder string) []spelling {
	encoders := []func(string) string{
		url.QueryEscape,
		url.PathEscape,
		html.EscapeString,
		func(s string) string { return lowerEscapes(url.QueryEscape(s)) },
		func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") },                      // JavaScript
		func(s string) string { return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(s)) }, // Python
		func(s string) string { return escapeJSON(s, false) },
		func(s string) string { return escapeJSON(s, true) },
		func(s string) string { return strings.ReplaceAll(escapeJSON(s, false), "/", `\/`) }, // PHP
		func(s string) string { return hex.EncodeToString([]byte(s)) },
	}
	for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		encoders = append(encoders, func(s string) string { return alphabet.EncodeToString([]byte(s)) })
		for offset := range 3 {
			encoders = append(encoders, func(s string) string { return base64Within(alphabet, offset, s) })
		}
	}
	all := []spelling{{value, placeholder}}
	seen := map[string]bool{value: true}
	for _, encode := range encoders {
		if text := encode(value); len(text) >= minSpelling && !seen[text] {
			seen[text] = true
			all = append(all, spelling{text, encode(placeholder)})
		}
	}
	return all
}

// base64Within returns the characters that s alone decides, when it is encoded
// as part of something longer and starts offset bytes into a group of three.
func base64Within(alphabet *base64.Encoding, offset int, s string) string {
	encoded := alphabet.EncodeToString(append(make([]byte, offset), s...))
	first, end := (offset*8+5)/6, (offset+len(s))*8/6
	return encoded[min(first, end):end]
}

func lowerEscapes(escaped string) string {
	parts := strings.Split(escaped, "%")
	for i, part := range parts[1:] {
		parts[i+1] = strings.ToLower(part[:2]) + part[2:]
	}
	return strings.Join(parts, "%")
}

func escapeJSON(s string, forHTML bool) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(forHTML)
	_ = encoder.Encode(s) // every string can be encoded
	return quoted.String()[len(`"`) : quoted.Len()-len("\"\n")]
}
