package term

import (
	"io"
	"strings"

	"sbx/internal/text/table"
)

// A Table aligns columns, and escapes its cells.
type Table = table.Table

// NewTable is [table.New].
func NewTable(w io.Writer, header ...string) Table { return table.New(w, header...) }

// Clip is [table.Clip].
func Clip(text string, width int) string { return table.Clip(text, width) }

// OneLine joins the words of text with single spaces, and clips the result.
func OneLine(text string, width int) string {
	return Clip(strings.Join(strings.Fields(text), " "), width)
}
