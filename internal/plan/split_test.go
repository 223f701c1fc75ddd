package plan

import (
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	for _, c := range []struct{ script, conflict, skipped string }{
		{"write a; write b", "a", "a"},
		{"move d e; write e/f; write g", "d/f", "d e/f"},
		{"move a t; move b a; move t b; write c", "b", "a b t"},
		{"delete! d; write dd", "d/new", "d"},
		{"write d/a; write d/b", "d/a", "d/a"},
		{"write .git/index; write .git/refs/x; write .git/modules/s/index; write a", ".git/refs/x", ".git"},
		{"write .git/index; write s/.git/index; write t/.git/index", "s/.git/index", ".git s/.git"},
	} {
		p := script(c.script)
		rest, skipped := p.Split(Report{Conflicts: []string{c.conflict}})
		if got := strings.Join(Names(skipped), " "); got != c.skipped || len(rest)+len(skipped) != len(p.Operations) {
			t.Errorf("%s, with a conflict in %s: skipped %s, want %s", c.script, c.conflict, got, c.skipped)
		}
	}
}
