package git

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/text/shell"
)

var (
	// runners are the programs, less any version, that run the file which they are given.
	runners = strings.Fields(`sh bash dash zsh fish source exec command env python node deno bun ruby perl php uv run`)

	// A hook starts at the top of the work tree.
	topOfWorkTree = strings.NewReplacer("$(git rev-parse --show-toplevel)", ".", "${PWD}", ".", "$PWD", ".", "$(pwd)", ".")
)

// scriptsOf returns the paths in a shell command that may be scripts which it runs.
func scriptsOf(command string) (scripts []string) {
	dir := ""
	for _, words := range shell.Commands(topOfWorkTree.Replace(command)) {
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
