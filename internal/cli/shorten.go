package cli

import "sbx/internal/text/table"

func shortened(text string, width int) string { return table.Clip(text, width) }

func firstFew[S ~string](items []S, most int, separator string) string {
	return table.FirstFew(items, most, separator)
}
