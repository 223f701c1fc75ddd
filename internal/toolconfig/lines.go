package toolconfig

import (
	"encoding/json"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"sbx/internal/secret"
	"sbx/internal/text/lazy"
)

// A setting is one value in a file. A judge may change or remove it.
type setting struct {
	key     string // its whole path
	name    string // the last part of that
	value   string
	removed bool

	sensitive []string // what variables with a credential's name have put in value
}

// A format reads a file. encode writes the settings as they are by then, and no
// comments, in which people keep their old tokens. No error quotes the text.
type format func(text string) (settings []*setting, encode func() ([]byte, error), err error)

// A lineSyntax describes a file with a setting on each line.
type lineSyntax struct {
	comment func() *regexp.Regexp
	unfold  func(string) string   // puts each setting on one line; nil if it is already
	setting func() *regexp.Regexp // the key, what separates it from the value, and the value
	unquote func(string) string
	quote   func(string) string
}

var (
	npmrc = lineSyntax{
		comment: lazy.Regexp(`(?m)^[ \t]*[#;].*`),
		setting: lazy.Regexp(`^([^=#;]*?)(\s*=\s*|\s*$)("(?:[^"\\]|\\.)*"|'[^']*'|(?:\\.|[^#;])*?)\s*(?:[#;].*)?$`),
		unquote: func(value string) string {
			if plain := unquote(value); plain != value {
				return plain
			}
			return strings.NewReplacer(`\#`, "#", `\;`, ";").Replace(value)
		},
		quote: func(value string) string {
			if strings.ContainsAny(value, "#;\"'\\\n") {
				return strconv.Quote(value)
			}
			return value
		},
	}.parse
	yarnrc = lineSyntax{
		comment: lazy.Regexp(`(?m)^[ \t]*#.*`),
		setting: lazy.Regexp(`^("[^"]*"|[^\s"]+)(\s+)("(?:[^"\\]|\\.)*"|\S+)\s*(?:#.*)?$`),
		unquote: unquote, quote: strconv.Quote,
	}.parse
	pipConf = lineSyntax{
		comment: lazy.Regexp(`(?m)^[ \t]*[#;].*`),
		unfold:  unfoldIndented,
		setting: lazy.Regexp(`^([^=:]+?)(\s*[=:]\s*)(.*)$`),
		unquote: strings.TrimSpace, quote: strings.TrimSpace,
	}.parse
	goEnv = lineSyntax{
		comment: lazy.Regexp(`(?m)^[ \t]*#.*`),
		setting: lazy.Regexp(`^(\w+)(=)(.*)$`),
		unquote: strings.TrimSpace, quote: strings.TrimSpace,
	}.parse
	properties = lineSyntax{
		comment: lazy.Regexp(`(?m)^[ \t]*[#!].*`),
		unfold:  func(text string) string { return escapedBreak().ReplaceAllString(text, "") },
		setting: lazy.Regexp(`^((?:\\.|[^\s=:])+)(\s*[=:]\s*|\s*)(.*)$`),
		unquote: func(value string) string { return escaped().ReplaceAllString(value, "$1") },
		quote:   strings.NewReplacer(`\`, `\\`).Replace,
	}.parse

	escaped      = lazy.Regexp(`\\([^u])`)
	escapedBreak = lazy.Regexp(`\\\n[ \t]*`)
	section      = lazy.Regexp(`^\[([^\]]*)\]`)
)

// unfoldIndented joins a line to the setting above it if it is indented further, as Python does.
func unfoldIndented(text string) string {
	var out strings.Builder
	depth := math.MaxInt
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(line)
		switch indent := strings.Index(line, content); {
		case content == "":
		case indent > depth:
			out.WriteString(" " + content)
		case section().MatchString(content):
			depth = math.MaxInt
			out.WriteString("\n" + content)
		default:
			depth = indent
			out.WriteString("\n" + content)
		}
	}
	return out.String()
}

func unquote(text string) string {
	if len(text) > 1 && text[0] == '\'' && text[len(text)-1] == '\'' {
		return text[1 : len(text)-1]
	}
	plain := text
	if strings.HasPrefix(text, `"`) {
		_ = json.Unmarshal([]byte(text), &plain) // then the quotes are a part of it
	}
	return plain
}

func (syntax lineSyntax) parse(text string) (settings []*setting, encode func() ([]byte, error), err error) {
	text = syntax.comment().ReplaceAllString(text, "")
	if syntax.unfold != nil {
		text = syntax.unfold(text)
	}
	var lines []func() string
	prefix := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if header := section().FindStringSubmatch(line); header != nil {
			prefix, lines = header[1]+".", append(lines, func() string { return header[0] + "\n" })
			continue
		} else if line == "" {
			continue
		}
		parts := syntax.setting().FindStringSubmatch(line)
		if parts == nil {
			return nil, nil, errors.New("one of its lines is not a setting")
		}
		if parts[2] == "" && (isRandom(parts[1]) || secret.InCommand(parts[1])) {
			continue // a token that was pasted alone, which the tool ignores too
		}
		old := syntax.unquote(parts[3])
		s := &setting{key: prefix + unquote(parts[1]), name: unquote(parts[1]), value: old}
		settings, lines = append(settings, s), append(lines, func() string {
			switch {
			case s.removed:
				return ""
			case s.value == old:
				return parts[1] + parts[2] + parts[3] + "\n"
			}
			return parts[1] + parts[2] + syntax.quote(s.value) + "\n"
		})
	}
	return settings, func() (text []byte, _ error) { //nolint:unparam // other formats can fail
		for _, line := range lines {
			text = append(text, line()...)
		}
		return text, nil
	}, nil
}
