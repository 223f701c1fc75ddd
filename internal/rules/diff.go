package rules

import (
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"sbx/internal/audit"
)

// Diff returns the unified difference between two versions of a file.
func Diff(name, before, after string) string {
	text := string(diff.Diff(name, []byte(before), name, []byte(after)))
	_, text, _ = strings.Cut(text, "\n") // drop the "diff OLD NEW" line
	return text
}

// ChangedLines returns the lines that a change removed and added, each after a
// "-" or a "+", without those that only hold brackets.
func ChangedLines(c audit.ListChange) []string {
	var lines []string
	for line := range strings.Lines(Diff("", string(c.Before), string(c.After))) {
		sign, text := line[:1], strings.TrimSuffix(strings.TrimSpace(line[1:]), ",")
		header := strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "+++ ")
		if (sign == "+" || sign == "-") && !header && text != "" && text != "]" && !strings.HasSuffix(text, "[") {
			lines = append(lines, sign+" "+text)
		}
	}
	return lines
}

// lacks reports whether text is without the change c: the lines that c changed are
// as they were before it, between the same neighbours.
func lacks(text string, c audit.ListChange) bool {
	if before, after := string(c.Before), string(c.After); text == before || text == after {
		return text != after
	}
	const edge = "\x00\n" // the neighbour of the first and last lines
	was, is, start, end := compareLines(edge+string(c.Before)+edge, edge+string(c.After)+edge)
	has := func(lines []string) bool {
		return strings.Contains("\n"+edge+text+edge, "\n"+strings.Join(lines[start-1:len(lines)-max(0, end-1)], ""))
	}
	return has(was) && !has(is)
}

// compareLines returns the lines of two texts, and how many they share at each end.
func compareLines(before, after string) (was, is []string, start, end int) {
	was, is = slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	for start < min(len(was), len(is)) && was[start] == is[start] {
		start++
	}
	for start+end < min(len(was), len(is)) && was[len(was)-1-end] == is[len(is)-1-end] {
		end++
	}
	return was, is, start, end
}

// revert turns after back into before within current, which may have been edited
// elsewhere. The changed lines must occur exactly once, next to one of their old
// neighbours. That keeps an entry from going back into the wrong array.
func revert(current, before, after string) (string, bool) {
	if current == after {
		return before, true
	}
	was, is, start, end := compareLines(before, after)
	for _, context := range [][2]int{{1, 1}, {1, 0}, {0, 1}} {
		from, to := max(0, start-context[0]), max(0, end-context[1])
		changed, original := strings.Join(is[from:len(is)-to], ""), strings.Join(was[from:len(was)-to], "")
		// A closing bracket alone does not say which array it closes.
		if strings.Trim(changed, "] \t\r\n") != "" && strings.Count("\n"+current, "\n"+changed) == 1 {
			return strings.Replace("\n"+current, "\n"+changed, "\n"+original, 1)[1:], true
		}
	}
	return "", false
}
