package toolconfig

import (
	"cmp"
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
	// The groups are a URL, a password in either kind of quotes, and the name of a property that has one.
	gradleValue = lazy.Regexp(`(?i)["'](https?://[^"'\s]+)["']|\b(?:password|token|value)\b["']?\s*[=(:]?\s*(?:'([^'\n]+)'|"((?:\\\$|[^"$\n])+)"` +
		`|[^\n;]*?\b([\w.]+?)[._]?(?:password|token)\b)`)
	gradleSecret     = lazy.Regexp(`(?i)(?:password|token|secret|key)\w*\s*=\s*(?:'[^'\n]+'|"(?:\\\$|[^"$\n])+")`)
	gradleRepository = lazy.Regexp(`\b(?:maven|ivy)\s*(?:\([^{}\n]*\)\s*)?\{`)
	stringOrComment  = lazy.Regexp(`"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|//.*|(?s:/\*.*?\*/)`)
)

// gradleScript finds the literals of repositories in an init script. A password, or
// a property that has one, is for the URL in the same repository's block.
func gradleScript(text string) (settings []*setting, encode func() ([]byte, error), err error) {
	text = stringOrComment().ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '/' {
			return ""
		}
		return match
	})
	var parts []*setting
	end := 0
	replace := func(from, to int, key string) {
		s := &setting{key: key, name: key, value: text[from:to]}
		settings, parts, end = append(settings, s), append(parts, &setting{value: text[end:from]}, s), to
	}
	for _, at := range gradleValue().FindAllStringSubmatchIndex(text, -1) {
		block := repositoryAround(text, at[0])
		scope := fmt.Sprintf("repository-%d.", crc32.ChecksumIEEE([]byte(cmp.Or(block, text[at[0]:at[1]]))))
		switch {
		case at[2] >= 0:
			replace(at[2], at[3], scope+"url")
		case at[4] >= 0 || at[6] >= 0:
			replace(max(at[4], at[6]), max(at[5], at[7]), scope+"password")
		default:
			if u, _, _ := splitLogin(urlInText().FindString(block)); u != nil {
				settings = append(settings, &setting{key: strings.TrimPrefix(text[at[8]:at[9]], "project.") + ".url", value: u.String()})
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

// repositoryAround returns the block of the repository that holds an offset, or "".
func repositoryAround(text string, offset int) string {
	for _, at := range gradleRepository().FindAllStringIndex(text, -1) {
		end, depth := at[1], 1
		for ; depth > 0 && end < len(text); end++ {
			depth += map[byte]int{'{': 1, '}': -1}[text[end]]
		}
		if at[0] <= offset && offset < end {
			return text[at[0]:end]
		}
	}
	return ""
}
