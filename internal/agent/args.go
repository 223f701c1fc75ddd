package agent

import (
	"slices"
	"strings"
)

// flags returns the arguments before "--". What follows is a prompt.
func flags(args []string) []string {
	if end := slices.Index(args, "--"); end >= 0 {
		return args[:end]
	}
	return args
}

func hasFlag(args []string, names ...string) bool {
	return slices.ContainsFunc(flags(args), func(arg string) bool { return slices.Contains(names, arg) })
}

// flagValues returns each value given as "NAME VALUE" or "NAME=VALUE".
func flagValues(args []string, names ...string) []string {
	var values []string
	args = flags(args)
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, name):
		case joined:
			values = append(values, value)
		case i+1 < len(args):
			values = append(values, args[i+1])
		}
	}
	return values
}

// lastFlagValue returns the value that counts for a flag that takes one.
func lastFlagValue(args []string, names ...string) (string, bool) {
	values := flagValues(args, names...)
	if len(values) == 0 {
		return "", false
	}
	return values[len(values)-1], true
}

// withFlag returns args with value as the only one of a flag.
func withFlag(args []string, name, value string) []string {
	return append([]string{name, value}, withoutFlag(args, name)...)
}

// withoutFlag removes a flag that has one of the names, with its value if it has one.
func withoutFlag(args []string, names ...string) (kept []string) {
	end := len(flags(args))
	for i := 0; i < len(args); i++ {
		switch flag, _, joined := strings.Cut(args[i], "="); {
		case i >= end || !slices.Contains(names, flag):
			kept = append(kept, args[i])
		case !joined && i+1 < end && !isFlag(args[i+1]):
			i++
		}
	}
	return kept
}

// isFlag is false for a text that starts as a list does.
func isFlag(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return len(name) > 1 && name[0] == '-' && !strings.ContainsAny(name, " \n")
}
