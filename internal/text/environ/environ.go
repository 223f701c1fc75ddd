// Package environ reads lists of NAME=VALUE, such as [os.Environ] returns.
package environ

import (
	"slices"
	"strings"
)

// Get returns the value of a variable, or "". As for a process that is started
// by package exec, the last entry of a name counts.
func Get(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
