package git

import (
	"path/filepath"
	"slices"
	"strings"
)

// runners are the programs, less any version, that run the file which they are given.
var runners = strings.Fields(`sh bash dash zsh fish . source exec env python node deno bun ruby perl php uv run`)

// scriptsOf returns the words of a shell command that may be scripts which it runs.
func scriptsOf(command string) (scripts []string) {
	for _, simple := range strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(";&|()\n", r) }) {
		afterRunner := false
		for _, word := range shellWords(simple) {
			if slices.Contains(runners, strings.TrimRight(filepath.Base(word), "0123456789.")) || word == "." {
				afterRunner = true
			} else if !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
				if afterRunner || strings.Contains(word, "/") {
					scripts = append(scripts, word)
				}
				break
			}
		}
	}
	return scripts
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
