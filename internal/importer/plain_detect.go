package importer

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"sbx/allowlists"
)

// whyNotPlain returns "" for a text that looks like a list of hosts: it has no
// settings or code, and at least half of its lines are hosts.
func whyNotPlain(name, text string) string {
	if ext := filepath.Ext(name); slices.Contains([]string{".yaml", ".yml", ".toml", ".sh"}, strings.ToLower(ext)) {
		return "it has none of the settings that sbx reads in a " + ext + " file"
	}
	if strings.HasPrefix(text, "#!") {
		return "it is a script"
	}
	// A key with its value, a [section], a tag, or a line that opens a block.
	code := regexp.MustCompile(`^(["']?[\w.-]+["']?\s*(=|:(\s|$))|\[+[\w. "-]+\]+$|<|[{\[]$|\S.* \{$)`)
	var lines, listed int
	var certain bool
	for number, line := range plainLines(text) {
		words := plainWords(line)
		switch {
		case len(words) == 0:
			continue
		case code.MatchString(line):
			return fmt.Sprintf("line %d is a setting or code, not a host", number)
		case slices.ContainsFunc(words, isDenyWord) && slices.ContainsFunc(words, isMarkedHost):
			listed, certain = listed+1, true // the reader refuses it, and says why
		case !slices.ContainsFunc(words, func(w string) bool { return !looksLikeHost(w) }):
			listed++
			certain = certain || slices.ContainsFunc(words, func(w string) bool { return !looksLikeFile(w) })
		}
		lines++
	}
	if lines > 0 && (!certain || 2*listed < lines) {
		return "too few of its lines are hosts"
	}
	return ""
}

func isMarkedHost(word string) bool { return looksLikeHost(strings.Trim(word, "!-|^")) }

// looksLikeHost is stricter than a rule's syntax, which also fits "main.go".
func looksLikeHost(word string) bool {
	if strings.Contains(word, `\.`) {
		return strings.ContainsAny(word[:1], `^(\.`) && strings.ContainsAny(word, "^$")
	}
	if strings.Contains(word, "://") || word == "localhost" || word == "*" {
		return true
	}
	pattern, err := allowlists.ParsePattern(strings.TrimLeft(word, "*."))
	if err != nil || word[0] == '-' {
		return false
	}
	p := split(pattern)
	dot := strings.LastIndexByte(p.host, '.')
	last := p.host[dot+1:]
	_, public := publicsuffix.PublicSuffix(last)
	private := []string{"test", "example", "invalid", "localhost", "internal", "local", "lan", "corp", "home", "svc"}
	return p.prefix.IsValid() || p.port != "" || word == p.host+"." || dot > 0 && (public || slices.Contains(private, last))
}

// looksLikeFile reports whether a name ends in a top-level domain that is also a common extension.
func looksLikeFile(word string) bool {
	return !strings.Contains(word, "://") && strings.Count(word, ".") == 1 &&
		slices.Contains([]string{".py", ".md", ".sh", ".rs", ".pl", ".pm", ".cc", ".so", ".tf", ".mk", ".ml", ".java", ".zip"}, strings.ToLower(filepath.Ext(word)))
}
