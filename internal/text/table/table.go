// Package table aligns text in columns, and shortens what is too wide for one.
package table

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"sbx/internal/text/printable"
)

// A Table aligns columns. It escapes its cells, so they may hold untrusted text.
type Table struct{ w *tabwriter.Writer }

// New starts a table, with a header if one is given.
func New(w io.Writer, header ...string) Table {
	t := Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(header) > 0 {
		t.Row(header...)
	}
	return t
}

// Row adds one line. With no cells it is an empty line.
func (t Table) Row(cells ...string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = printable.Line(cell)
	}
	fmt.Fprintln(t.w, strings.TrimRight(strings.Join(safe, "\t"), "\t"))
}

// Flush writes the table.
func (t Table) Flush() error { return t.w.Flush() }

// Clip shortens text to width characters. It drops the middle, since both ends
// of a host name or a path say something.
func Clip(text string, width int) string {
	runes := []rune(text)
	if len(runes) <= width {
		return text
	}
	head := width / 3
	tail := width - head - 1
	return string(runes[:head]) + "…" + string(runes[len(runes)-tail:])
}

// ClipEnd is [Clip] for text whose start matters most, such as a prompt.
func ClipEnd(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return text
}

// OneLine joins the words of text with single spaces, and clips the result.
func OneLine(text string, width int) string {
	return Clip(strings.Join(strings.Fields(text), " "), width)
}

// FirstFew joins at most so many items, and counts the rest, as in "a b +3".
func FirstFew[S ~string](items []S, most int, separator string) string {
	var texts []string
	for _, item := range items[:min(len(items), most)] {
		texts = append(texts, string(item))
	}
	if len(items) > most {
		texts = append(texts, "+"+strconv.Itoa(len(items)-most))
	}
	return strings.Join(texts, separator)
}

// Wrap breaks text at spaces into lines of at most width bytes, but for a longer word.
func Wrap(text string, width int) (lines []string) {
	for word := range strings.SplitSeq(text, " ") {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
