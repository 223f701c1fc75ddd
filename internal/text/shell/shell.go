// Package shell finds the commands in a line of shell, without running it.
package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var unquoted = strings.NewReplacer(`"`, "", "'", "", `\`, "")

// Commands returns the words of each simple command in a script, without their
// quotes and not expanded. Like a shell, it stops at a syntax error.
func Commands(script string) (commands [][]string) {
	file, _ := syntax.NewParser().Parse(strings.NewReader(script), "")
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			var words []string
			for _, word := range call.Args {
				words = append(words, unquoted.Replace(script[word.Pos().Offset():word.End().Offset()]))
			}
			commands = append(commands, words)
		}
		return true
	})
	return commands
}
