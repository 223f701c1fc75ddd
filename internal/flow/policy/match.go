package policy

import (
	"path"
	"slices"
	"strings"
)

// allows reports whether c is sure to match the pattern.
func allows(pattern string, c command) bool {
	// What is unknown, and a space inside a word, can be matched only by a star.
	words := make([]string, len(c))
	for i, w := range c {
		words[i] = strings.ReplaceAll(w.text, " ", "\x00")
		if w.partial {
			words[i] += "\x00"
		}
	}
	pattern, line := singleSpaced(pattern), strings.Join(words, " ")
	return glob(pattern, line) || glob(strings.TrimSuffix(pattern, " *"), line)
}

// denies reports whether c could match the pattern.
func denies(pattern string, c command) bool {
	if prefix, ok := strings.CutSuffix(pattern, ":*"); ok { // Claude Code's older spelling
		pattern = prefix + "*"
	}
	want := strings.Fields(pattern)
	if len(want) == 0 {
		return false
	}
	if allows(pattern, c) {
		return true
	}
	if !glob(path.Base(want[0]), c.program()) {
		return false
	}
	var operands []string
	for _, p := range want[1:] {
		if !strings.HasPrefix(p, "-") {
			operands = append(operands, p)
		} else if !hasOption(c[1:], p) {
			return false
		}
	}
	return hasOperands(c[1:], operands)
}

// hasOption finds an option anywhere in args; -rf is also -fr and -r -f.
func hasOption(args []word, option string) bool {
	if slices.ContainsFunc(args, func(w word) bool { return w.mayMatch(option) || w.mayMatch(option+"=*") }) {
		return true
	}
	var letters strings.Builder
	for _, w := range args {
		if strings.HasPrefix(w.text, "-") && !strings.HasPrefix(w.text, "--") {
			letters.WriteString(w.text[1:])
		}
	}
	missing := func(r rune) bool { return !strings.ContainsRune(letters.String(), r) }
	return len(option) > 1 && option[1] != '-' && !strings.ContainsFunc(option[1:], missing)
}

// hasOperands reports whether the operands of args could begin with want. Nothing
// says which options take a value, so the word after one is tried both ways.
func hasOperands(args []word, want []string) bool {
	at := make([]bool, len(args)+1) // where the next operand may stand
	at[0] = true
	for _, p := range want {
		next := make([]bool, len(at))
		for i, w := range args {
			if !at[i] {
				continue
			}
			if p == "*" {
				at[i+1] = true
				continue
			}
			if w.mayMatch(p) {
				next[i+1] = true
				next[i] = next[i] || w.partial // it may be several words
			}
			if w.isOption() || w.partial {
				at[i+1] = true
			}
			if w.isOption() && !strings.Contains(w.text, "=") && i+1 < len(args) {
				at[i+2] = true
			}
		}
		if p != "*" {
			at = next
		}
	}
	return slices.Contains(at, true)
}

// glob matches s against a pattern in which only the star is special.
func glob(pattern, s string) bool {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return pattern == s
	}
	s, ok := strings.CutPrefix(s, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if !ok {
			break
		}
		_, s, ok = strings.Cut(s, part)
	}
	return ok && strings.HasSuffix(s, parts[len(parts)-1])
}
