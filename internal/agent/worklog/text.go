package worklog

import (
	"strings"

	"sbx/internal/agent/headless"
	"sbx/internal/text/printable"
)

const maxHeadline = 200

func label(kind headless.Kind) string {
	switch kind {
	case headless.Message:
		return "message"
	case headless.ToolCall:
		return "tool"
	case headless.ToolResult:
		return "result"
	case headless.Error:
		return "error"
	default:
		return "event"
	}
}

// Headline returns the start of text as one printable line.
func Headline(text string) string {
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return printable.Line(Clip(first, maxHeadline))
}

// Clip cuts s to about n bytes.
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return strings.ToValidUTF8(s[:n], "") + "..."
}
