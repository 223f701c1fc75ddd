package config

import (
	"errors"
	"fmt"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
)

// ParseEnvFile reads lines of NAME=VALUE, with the comments, quotes and
// "export" that .env files have. Nothing is expanded and a bare name is an
// error, so a file never draws on the host's variables. No error quotes the
// file, which holds secrets.
func ParseEnvFile(name string, raw []byte) (map[string]string, error) {
	text, err := textfile.Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	env := map[string]string{}
	for rest := text; ; {
		rest = strings.TrimSpace(rest)
		line, next, _ := strings.Cut(rest, "\n")
		switch {
		case rest == "":
			return env, nil
		case strings.HasPrefix(line, "#"):
		default:
			var key, value string
			if key, value, next, err = cutAssignment(rest); err != nil {
				before := text[:strings.LastIndex(text, rest)]
				return nil, fmt.Errorf("%s:%d: %w", name, 1+strings.Count(before, "\n"), err)
			}
			env[key] = value
		}
		rest = next
	}
}

func cutAssignment(text string) (name, value, rest string, err error) {
	name, text, found := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(text, "export "), "export\t"), "=")
	if name = strings.Trim(name, " \t"); !found || !isVariableName(name) {
		return "", "", "", hint.With(errors.New("the line is not NAME=VALUE"),
			"to pass one of your own variables, use --env NAME")
	}
	line, rest, _ := strings.Cut(text, "\n")
	switch text = strings.TrimLeft(text, " \t"); {
	case strings.HasPrefix(text, "“"), strings.HasPrefix(text, "‘"):
		return "", "", "", hint.With(fmt.Errorf("the value of %s starts with a curly quote", name), `use straight ones (")`)
	case !strings.HasPrefix(text, `"`) && !strings.HasPrefix(text, "'"):
		value, _, _ = strings.Cut(line, " #")
		value, _, _ = strings.Cut(value, "\t#")
		return name, strings.TrimSpace(value), rest, nil
	}
	value, text, closed := cutQuoted(text)
	line, rest, _ = strings.Cut(text, "\n")
	if line = strings.TrimSpace(line); !closed || line != "" && line[0] != '#' {
		return "", "", "", hint.With(fmt.Errorf("the quotes of %s do not enclose its value", name), `write NAME="VALUE"`)
	}
	return name, value, rest, nil
}

// cutQuoted reads up to the quote that matches text[0], across lines. Double
// quotes know the escapes \n, \", \$ and \\.
func cutQuoted(text string) (value, rest string, closed bool) {
	var b strings.Builder
	for i := 1; i < len(text); i++ {
		c := text[i]
		if c == text[0] {
			return b.String(), text[i+1:], true
		}
		if c == '\\' && text[0] == '"' && i+1 < len(text) && strings.IndexByte(`n"$\`, text[i+1]) >= 0 {
			i++
			if c = text[i]; c == 'n' {
				c = '\n'
			}
		}
		b.WriteByte(c)
	}
	return "", "", false
}

func isVariableName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && r != '.' && r != '-' && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
	})
}
