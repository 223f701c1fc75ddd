package textfile

import "strings"

// Diagnose names a common accident of copying or saving that may be why text
// did not parse. It returns "" if it finds none.
func Diagnose(text string) string {
	switch {
	case strings.ContainsAny(text, "“”‘’"):
		return `the file has curly quotes; it needs straight ones (")`
	case strings.Contains(text, "```"):
		return "remove the ``` lines, which came along from Markdown"
	case strings.Count(text, "\r") > strings.Count(text, "\r\n"):
		return "a line ends in a carriage return alone; save the file with LF or CRLF line ends"
	case strings.Contains(text, "\u00a0"):
		return "the file has no-break spaces, as text from a web page does; replace them with plain ones"
	}
	return ""
}
