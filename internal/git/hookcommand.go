package git

import (
	"path/filepath"
	"slices"
	"strings"
)

var (
	// runners are the programs, less any version, that run the file which they are given.
	runners  = strings.Fields(`sh bash dash zsh fish source exec env python node deno bun ruby perl php uv run`)
	keywords = strings.Fields(`if then elif else while until do ! { time command`)

	// A hook starts at the top of the work tree.
	topOfWorkTree = strings.NewReplacer("$(git rev-parse --show-toplevel)", ".", "${PWD}", ".", "$PWD", ".", "$(pwd)", ".")
)

// scriptsOf returns the paths in a shell command that may be scripts which it runs.
func scriptsOf(command string) (scripts []string) {
	dir := ""
	for _, simple := range strings.FieldsFunc(topOfWorkTree.Replace(command), func(r rune) bool { return strings.ContainsRune(";&|()\n", r) }) {
		words := slices.DeleteFunc(shellWords(simple), func(word string) bool {
			return slices.Contains(keywords, word) || strings.HasPrefix(word, "-") || strings.Contains(word, "=")
		})
		if len(words) == 2 && words[0] == "cd" {
			dir = words[1] + "/"
		} else if script := scriptIn(words); filepath.IsAbs(script) || strings.HasPrefix(script, "~/") {
			scripts = append(scripts, script)
		} else if script != "" {
			scripts = append(scripts, dir+script)
		}
	}
	return scripts
}

// scriptIn returns the program if that is a path, or what a runner is given that looks like a file.
func scriptIn(words []string) string {
	for i, word := range words {
		switch {
		case word == "." || slices.Contains(runners, strings.TrimRight(filepath.Base(word), "0123456789.")):
		case strings.Contains(word, "/"), i > 0 && (strings.Contains(word, ".") || i == len(words)-1):
			return word
		case i == 0:
			return ""
		}
	}
	return ""
}

// shellWords splits at the spaces outside quotes, and drops the quotes.
func shellWords(text string) (words []string) {
	var quote rune
	for _, word := range strings.FieldsFunc(text, func(r rune) bool {
		if r == quote {
			quote = 0
		} else if quote == 0 && (r == '"' || r == '\'') {
			quote = r
		}
		return quote == 0 && (r == ' ' || r == '\t')
	}) {
		words = append(words, strings.NewReplacer(`"`, "", `'`, "").Replace(word))
	}
	return words
}
