// Package lazy keeps work out of the start of commands that do not need it.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles an expression on first use.
func Regexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
