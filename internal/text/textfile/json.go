package textfile

import "errors"

// maxJSONDepth is far below the limit of encoding/json, at which 20 KB of brackets
// take 200 MB once they are indented.
const maxJSONDepth = 100

// CheckJSONDepth refuses JSON that is nested too deeply to be parsed or indented
// cheaply. The text may have comments. Its syntax is not judged.
func CheckJSONDepth(text []byte) error {
	depth, closer := 0, "" // of the string or comment that is open
	for i := 0; i < len(text); i++ {
		switch c, pair := text[i], string(text[i:min(i+2, len(text))]); {
		case closer == `"` && c == '\\':
			i++
		case len(closer) == 1 && c == closer[0]:
			closer = ""
		case closer == "*/" && pair == closer:
			closer, i = "", i+1
		case closer != "":
		case c == '"':
			closer = `"`
		case pair == "//":
			closer = "\n"
		case pair == "/*":
			closer, i = "*/", i+1
		case c == ']' || c == '}':
			depth--
		case c == '[' || c == '{':
			if depth++; depth > maxJSONDepth {
				return errors.New("the JSON is nested too deeply")
			}
		}
	}
	return nil
}
