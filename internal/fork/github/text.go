package github

import (
	"strings"

	"sbx/internal/text/lazy"
	"sbx/internal/text/printable"
)

// In characters. GitHub takes 256 in a title and 65,536 in a body.
const (
	maxTitle = 100
	maxBlock = 20_000
)

// Title returns the first line of text, with nothing in it that GitHub acts on.
func Title(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return truncate(escapeTriggers(strings.TrimSpace(strings.TrimLeft(line, "#"))), maxTitle)
}

// Block returns Markdown that shows text as it is: no image loads, and no link,
// mention or closing keyword works.
func Block(text string) string {
	var lines []string
	for line := range strings.Lines(truncate(strings.TrimSpace(text), maxBlock)) {
		// Unlike a fence, an indent has no end that the text could supply.
		lines = append(lines, "    "+escapeTriggers(strings.TrimRight(line, "\r\n")))
	}
	return "\n" + truncate(strings.Join(lines, "\n"), maxBlock) + "\n\n"
}

// triggers matches the start of a mention or of a reference to an issue.
var triggers = lazy.Regexp(`(?i)@\b|#\d|\bgh-\d|/(issues|pull)/\d`)

// escapeTriggers puts a space into each trigger. Markdown is not enough: bots read the
// raw text, and a squash merge can make it a commit message.
func escapeTriggers(line string) string {
	line = printable.Line(strings.ReplaceAll(line, "\t", "    "))
	return triggers().ReplaceAllStringFunc(line, func(trigger string) string {
		if trigger == "@" {
			return "@ "
		}
		digit := len(trigger) - 1
		return trigger[:digit] + " " + trigger[digit:]
	})
}

// truncate cuts text to limit characters, and marks the cut.
func truncate(text string, limit int) string {
	for i := range text {
		if limit--; limit < 0 {
			return text[:i] + "…"
		}
	}
	return text
}
