package toolconfig

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"sbx/internal/secret"
	"sbx/internal/text/lazy"
)

var errHoldsKey = errors.New("it seems to hold a credential")

// plainText is for a file with no settings to change, such as a version's number.
func plainText(text string) ([]*setting, func() ([]byte, error), error) {
	if secret.HoldsKey(text) {
		return nil, nil, errHoldsKey
	}
	return nil, func() ([]byte, error) { return []byte(text), nil }, nil
}

var (
	// The groups are a URL, a password and the name of a property that has one.
	gradleValue = lazy.Regexp(`(?i)["'](https?://[^"'\s]+)["']|\b(?:password|token|value)\b["']?\s*[=(:]?\s*(?:["']([^"'$\n]+)["']` +
		`|[^\n;]*?\b([\w.]+?)[._]?(?:password|token)\b)`)
	gradleSecret  = lazy.Regexp(`(?i)(?:password|token|secret|key)\w*\s*=\s*["'][^"'$\n]+["']`)
	gradleComment = lazy.Regexp(`(?m)^\s*//.*\n`)
)

// gradleScript finds the literals of repositories in an init script. A password, or
// a property that has one, is for the URL before it.
func gradleScript(text string) (settings []*setting, encode func() ([]byte, error), err error) {
	text = gradleComment().ReplaceAllString(text, "")
	var parts []*setting
	var repository, address string
	end := 0
	replace := func(from, to int, key string) {
		s := &setting{key: key, name: key, value: text[from:to]}
		settings, parts, end = append(settings, s), append(parts, &setting{value: text[end:from]}, s), to
	}
	for _, at := range gradleValue().FindAllStringSubmatchIndex(text, -1) {
		switch {
		case at[2] >= 0:
			address = text[at[2]:at[3]]
			repository = fmt.Sprintf("script%08x.", crc32.ChecksumIEEE([]byte(address)))
			replace(at[2], at[3], repository+"url")
		case at[4] >= 0:
			replace(at[4], at[5], repository+"password")
		default:
			if u, _, _ := splitLogin(address); u != nil {
				scope := strings.TrimPrefix(text[at[6]:at[7]], "project.")
				settings = append(settings, &setting{key: scope + ".url", value: u.String()})
			}
		}
	}
	parts = append(parts, &setting{value: text[end:]})
	for _, part := range parts {
		if part.key == "" && (secret.HoldsKey(part.value) || gradleSecret().MatchString(part.value)) {
			return nil, nil, errHoldsKey
		}
	}
	return settings, func() (text []byte, _ error) {
		for _, part := range parts {
			if !part.removed {
				text = append(text, part.value...)
			}
		}
		return text, nil
	}, nil
}
