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

// Map returns the variables by name.
func Map(env []string) map[string]string {
	values := make(map[string]string, len(env))
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return values
}
