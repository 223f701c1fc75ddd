// Package printable keeps text from users and agents inert in a terminal and
// in the commands that sbx suggests.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns s with line breaks, escape sequences, direction overrides and
// invalid UTF-8 spelled out as Go escapes.
func Line(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case visible(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		s = s[size:]
	}
	return b.String()
}

// Word returns s as one word that a shell reads back as s.
func Word(s string) string {
	switch {
	case s != "" && !strings.ContainsFunc(s, special):
		return s
	case Line(s) == s:
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	// Inside $'...' a quote is written in hex too, so that a shell without
	// this form still finds the word's end where we put it.
	var b strings.Builder
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '\'' || c == '\\' {
			fmt.Fprintf(&b, `\x%02x`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return "$'" + b.String() + "'"
}

// Command returns args as a command line that a shell reads back as args.
func Command(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = Word(arg)
	}
	return strings.Join(words, " ")
}

func special(r rune) bool {
	alphanumeric := r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
	return !alphanumeric && !strings.ContainsRune("@%+=:,./_-", r)
}

// visible leaves out the marks and fillers that count as printable but show
// nothing, and so could hide text from a reviewer.
func visible(r rune) bool {
	return unicode.IsPrint(r) && (r < utf8.RuneSelf || !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point))
}
