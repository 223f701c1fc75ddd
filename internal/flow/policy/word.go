package policy

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A word is an argument without its quotes, as far as it is known before it runs.
type word struct {
	text    string
	partial bool // only its beginning is known, and is in text
	splits  bool // it holds an unquoted expansion, and may become any words at all
}

func (w word) isOption() bool {
	return strings.HasPrefix(w.text, "-") || strings.HasPrefix(w.text, "+")
}

func (w word) mayMatch(pattern string) bool {
	if !w.partial {
		return glob(pattern, w.text)
	}
	start, _, star := strings.Cut(pattern, "*")
	return strings.HasPrefix(start, w.text) || star && strings.HasPrefix(w.text, start)
}

// A command is a program and its arguments. It is never empty.
type command []word

func (c command) program() string { return path.Base(c[0].text) }

func (c command) known() bool { return !slices.ContainsFunc(c, func(w word) bool { return w.partial }) }

func (c command) String() string {
	words := make([]string, len(c))
	for i, w := range c {
		words[i] = w.text
		if w.partial {
			words[i] += "…"
		}
	}
	return strings.Join(words, " ")
}

// substituted returns c as it is after find or xargs has put a name in place of mark.
func (c command) substituted(mark string) command {
	c = slices.Clone(c)
	for i, w := range c {
		if before, _, ok := strings.Cut(w.text, mark); ok {
			c[i] = word{text: before, partial: true}
		}
	}
	return c
}

// unquote reads a word as the shell would, up to the first thing that it expands.
func unquote(w *syntax.Word) word {
	// bare is as long as text, and keeps only the characters that were not quoted.
	var text, bare []byte
	quoted := func(s string) {
		text, bare = append(text, s...), append(bare, make([]byte, len(s))...)
	}
	unknown := func() { text, bare = append(text, '*'), append(bare, '*') }
	for _, part := range w.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			for i := 0; i < len(part.Value); i++ {
				if c := part.Value[i]; c == '\\' && i+1 < len(part.Value) {
					i++
					quoted(part.Value[i : i+1])
				} else {
					text, bare = append(text, c), append(bare, c)
				}
			}
		case *syntax.SglQuoted:
			if part.Dollar && strings.Contains(part.Value, `\`) {
				unknown()
			}
			quoted(part.Value)
		case *syntax.DblQuoted:
			for _, inner := range part.Parts {
				if lit, ok := inner.(*syntax.Lit); ok {
					quoted(unescape(lit.Value))
				} else if p, ok := inner.(*syntax.ParamExp); ok && (p.Index != nil || p.Param == nil || p.Param.Value == "@") {
					return word{partial: true, splits: true}
				} else {
					unknown()
				}
			}
		case *syntax.ProcSubst:
			quoted("/dev/fd/")
			unknown()
		default:
			return word{partial: true, splits: true}
		}
	}
	if i := firstPattern(string(bare)); i >= 0 {
		return word{text: string(text[:i]), partial: true}
	}
	return word{text: string(text)}
}

// unescape removes the backslashes that count between double quotes.
func unescape(s string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`", "\\\n", "").Replace(s)
}

// firstPattern returns where a file pattern or a brace expansion begins, or -1.
func firstPattern(s string) int {
	bracket, brace := strings.LastIndex(s, "]"), strings.LastIndex(s, "}")
	list := max(strings.LastIndex(s[:brace+1], ","), strings.LastIndex(s[:brace+1], ".."))
	for i, c := range s {
		if c == '*' || c == '?' || c == '[' && i < bracket || c == '{' && i < list {
			return i
		}
	}
	return -1
}
