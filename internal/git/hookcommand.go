package git

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	// runners are the programs, less any version, that run the file which they are given.
	runners = strings.Fields(`sh bash dash zsh fish source exec command env python node deno bun ruby perl php uv run`)

	// A hook starts at the top of the work tree.
	topOfWorkTree = strings.NewReplacer("$(git rev-parse --show-toplevel)", ".", "${PWD}", ".", "$PWD", ".", "$(pwd)", ".")
	unquoted      = strings.NewReplacer(`"`, "", "'", "", `\`, "")
)

// simpleCommands returns the words of each simple command in a script, without
// their quotes and not expanded. Like a shell, it stops at a syntax error.
func simpleCommands(script string) (commands [][]string) {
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

// scriptsOf returns the paths in a shell command that may be scripts which it runs.
func scriptsOf(command string) (scripts []string) {
	dir := ""
	for _, words := range simpleCommands(topOfWorkTree.Replace(command)) {
		if len(words) == 2 && words[0] == "cd" {
			dir = words[1] + "/"
		}
		for _, script := range scriptsIn(words) {
			if !filepath.IsAbs(script) && !strings.HasPrefix(script, "~/") {
				script = dir + script
			}
			scripts = append(scripts, script)
		}
	}
	return scripts
}

// scriptsIn returns the program if that is a path, or what a runner is given that looks like a file.
func scriptsIn(words []string) []string {
	for i, word := range words {
		switch {
		case word == "-c" && i+1 < len(words):
			return scriptsOf(words[i+1])
		case strings.HasPrefix(word, "-"), strings.Contains(word, "="):
		case word == "." || slices.Contains(runners, strings.TrimRight(filepath.Base(word), "0123456789.")):
		case strings.Contains(word, "/"), i > 0 && (strings.Contains(word, ".") || i == len(words)-1):
			return []string{word}
		case i == 0:
			return nil
		}
	}
	return nil
}
