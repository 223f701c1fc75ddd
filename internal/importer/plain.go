package importer

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// readPlain reads hosts as people list them. Such a list only allows.
func (r *reader) readPlain(text string) {
	for i, line := range strings.Split(text, "\n") {
		if denyHeading().MatchString(line) {
			r.seemsToDeny(r.at(i+1), strings.TrimSpace(line))
			return
		}
	}
	for number, line := range plainLines(text) {
		if r.err == nil {
			r.readPlainLine(r.at(number), line)
		}
	}
}

// plainLines yields each line with its number, and without its bullet and comment.
func plainLines(text string) iter.Seq2[int, string] {
	comment := regexp.MustCompile(`^\s*;.*|(^|\s)//.*|(^|[^/])#.*`)
	bullet := regexp.MustCompile(`^\s*([-*•]|\d+[.)])\s+`)
	return func(yield func(int, string) bool) {
		for i, line := range strings.Split(text, "\n") {
			if strings.ContainsAny(line, "#;/") {
				line = comment.ReplaceAllString(line, "$2")
			}
			if line != "" && !yield(i+1, strings.TrimSpace(bullet.ReplaceAllString(line, ""))) {
				return
			}
		}
	}
}

func plainWords(line string) []string {
	return strings.FieldsFunc(line, func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(`,;"'“”‘’`+"`", c) })
}

func (r *reader) readPlainLine(at position, line string) {
	words := plainWords(line)
	hostsFile := len(words) > 1 && (words[0] == "0.0.0.0" || words[0] == "127.0.0.1" && !strings.Contains(line, ","))
	switch {
	case hostsFile || slices.ContainsFunc(words, isDenyWord):
		r.seemsToDeny(at, line)
		return
	case slices.ContainsFunc(words, isProse):
		// The other words may say anything about the hosts beside them.
		r.notef(at, "skipped %.80q, which is not a list of hosts; a name of one label needs a final dot", line)
		return
	}
	for _, word := range words {
		if looksLikeFile(word) {
			r.notef(at, "%.80q is read as a host, though it may name a file", word)
		}
		if strings.ContainsAny(word, `^$\()`) {
			r.addRegexp(allow, entry{text: word, at: at})
		} else {
			r.addDomain(allow, entry{text: word, at: at})
		}
	}
}

func (r *reader) seemsToDeny(at position, line string) {
	r.unsupported(deny, at, fmt.Errorf("%.80q seems to deny, but a plain list only allows", line))
}

// denyHeading matches a key such as "deniedDomains:", and a comment that is only
// a title such as "# Blocked hosts". The hosts below either are not to be allowed.
var denyHeading = sync.OnceValue(func() *regexp.Regexp {
	const words = `(deny|denied|block|blacklist|forbid|disallow|exclude|reject|never)`
	return regexp.MustCompile(`(?i)^\s*(["']?[\w-]*` + words + `[\w -]*["']?\s*[:=]|(#+|//|;)\s*` + words + `(e?d|den|list)?( \w+)?:?\s*$)`)
})

// isDenyWord reports whether word is a mark or keyword with which lists deny a host.
func isDenyWord(word string) bool {
	isFlag := strings.HasPrefix(word, "--")
	if strings.ContainsAny(word[:1], "!-") && strings.Contains(word, ".") && !isFlag || strings.HasPrefix(word, "||") || word == "!" {
		return true
	}
	switch strings.ToLower(strings.Trim(word, "[]:=")) {
	case "deny", "denied", "denylist", "block", "blocked", "blocklist", "blacklist", "reject", "except":
		return true
	}
	return false
}

// isProse reports whether word is ordinary text rather than a host.
func isProse(word string) bool {
	return word != "localhost" && word != "*" && !strings.ContainsAny(strings.TrimSuffix(word, ":"), ".:")
}
