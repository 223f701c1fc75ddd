package plan

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/text/printable"
)

// maxProblems bounds what a hostile plan can make sbx collect and print.
const maxProblems = 1000

// A Problem is a reason to refuse a plan. Its text is safe to print.
type Problem struct {
	Operation int    `json:"operation"` // counted from 1; 0 is the whole plan
	Cause     string `json:"cause"`
	Hint      string `json:"hint"`
}

// String returns the cause, after the operation's number if there is one.
func (p Problem) String() string {
	if p.Operation == 0 {
		return p.Cause
	}
	return fmt.Sprintf("operation %d: %s", p.Operation, p.Cause)
}

// Problems is all that is wrong with a plan.
type Problems []Problem

// Error lists the problems, one a line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// add records err, unless it is nil.
func (ps *Problems) add(operation int, err error) {
	if err == nil || ps.full() {
		return
	}
	*ps = append(*ps, Problem{operation, printable.Line(err.Error()), hint.Of(err)})
	if len(*ps) == maxProblems {
		*ps = append(*ps, Problem{0, fmt.Sprintf("stopped after %d problems", maxProblems), "mend these, and submit the plan again"})
	}
}

func (ps *Problems) full() bool { return len(*ps) > maxProblems }

// fault returns an error with advice.
func fault(advice, format string, args ...any) error {
	return hint.With(fmt.Errorf(format, args...), advice)
}

// quote returns a plan's text in quotes, and only both ends of a long one.
func quote(s string) string {
	const end = 100
	if len(s) > 2*end {
		s = s[:end] + "…" + s[len(s)-end:]
	}
	return strconv.Quote(s)
}

// unreadable is the error for a part of the real tree that cannot be read.
func unreadable(path string, err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fault("check that you can list it and the folders above it", "cannot read %s: %w", quote(path), err)
}
