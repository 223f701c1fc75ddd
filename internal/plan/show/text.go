package show

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"sbx/internal/plan"
	"sbx/internal/text/units"
)

func effects() []Effect { return []Effect{Deleted, Overwritten, Moved, Created, Permissions} }

// label is in capitals if data is lost.
func (e Effect) label() string {
	switch e {
	case Deleted, Overwritten:
		return strings.ToUpper(string(e))
	case Permissions:
		return "given other permissions"
	default:
		return string(e)
	}
}

// WriteText prints the changes by their effect, the most serious first. Only sbx's
// own words start a line.
func (s Summary) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, effect := range effects() {
		label := effect.label()
		heading := "\n" + strings.ToUpper(label[:1]) + label[1:] + "\n"
		for _, c := range s.Changes {
			if c.Effect != effect {
				continue
			}
			fmt.Fprintf(out, "%s%5d  %s\n", heading, c.Operation, c)
			heading = ""
			for _, line := range c.Diff {
				fmt.Fprintf(out, "       | %s\n", line.Text)
			}
			if c.Note != "" {
				fmt.Fprintf(out, "       (%s)\n", c.Note)
			}
		}
	}
	for _, git := range s.Git {
		fmt.Fprintf(out, "\nInside %s, git's own records: %s\n", git.Dir, formatCounts(git.Effects))
	}
	fmt.Fprintf(out, "\nIn all: %s\n", s.Total())
	return out.Flush()
}

// Counts counts the changes outside .git.
func (s Summary) Counts() map[Effect]int {
	counts := map[Effect]int{}
	for _, c := range s.Changes {
		counts[c.Effect] += c.count()
	}
	return counts
}

// Total has the Counts in one line.
func (s Summary) Total() string {
	counts := s.Counts()
	if len(counts) == 0 && len(s.Git) > 0 {
		return "no changes but those to git's records"
	} else if len(counts) == 0 {
		return "no changes"
	}
	return formatCounts(counts)
}

func formatCounts(counts map[Effect]int) string {
	var parts []string
	for _, effect := range effects() {
		if counts[effect] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[effect], effect.label()))
		}
	}
	return strings.Join(parts, ", ")
}

// String describes the change in one line, for a list under its effect.
func (c Change) String() string {
	name := c.Path.String()
	var facts []string
	add := func(format string, args ...any) { facts = append(facts, fmt.Sprintf(format, args...)) }
	switch c.Op {
	case plan.Move:
		if c.Effect == Moved {
			name += " -> " + c.To.String()
			break
		}
		name = c.To.String()
		add("%s is moved here", c.Path)
	case plan.Copy:
		name = c.To.String()
		add("a copy of %s", c.Path)
	case plan.Symlink:
		add("a link to %s", c.To)
	case plan.Mkdir:
		add("a folder")
	case plan.Write, plan.Delete, plan.Chmod:
	}
	if c.Size != nil {
		add("%s", units.Bytes(*c.Size))
	}
	switch {
	case c.Loss != nil && c.Effect == Overwritten:
		add("in place of %s", c.Loss)
	case c.Loss != nil:
		add("%s", c.Loss)
	}
	switch {
	case c.Effect == Overwritten && c.Mode == c.OldMode:
	case c.Effect == Created && (c.Op == plan.Write && c.Mode == "644" || c.Op == plan.Mkdir && c.Mode == "755"): // the usual
	case c.OldMode != "":
		add("permissions %s -> %s", c.OldMode, c.Mode)
	case c.Mode != "":
		add("permissions %s", c.Mode)
	}
	if c.Carries != "" {
		add("TAKES ALONG the protected %s", c.Carries)
	}
	if c.Faulty {
		add("HAS A PROBLEM")
	}
	if len(facts) == 0 {
		return name
	}
	return name + "  (" + strings.Join(facts, "; ") + ")"
}

// String says how much is lost.
func (l Loss) String() string {
	text := "a file or link"
	switch {
	case l.IsDir && l.Files == 0:
		text = "a folder with no files"
	case l.IsDir:
		text = "a folder with " + units.Count(l.Files, "file")
	case l.Size != nil:
		text = units.Bytes(*l.Size)
	}
	if l.Today != "" {
		text += ", which today is " + l.Today.String()
	}
	return text
}
