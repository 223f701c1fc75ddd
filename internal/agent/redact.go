package agent

import (
	"cmp"
	"regexp"
	"strings"
	"sync"
)

// Fields that are meant for credentials are removed by name. This file finds
// the ones pasted elsewhere, such as in a hook's command, and can only guess.

const (
	redacted   = "REDACTED"
	secretWord = `(?:token|secret|passw(?:or)?d|credentials?|authorization|cookie|signature|(?:api|access|secret|private|subscription)[-_]?key|[-_]key|[-_]pat)`
	literal    = `[^\s"'$&;)*<{][^\s"'&;)]*` // a value, as opposed to a reference or a pattern
)

// lazyRegexp compiles on first use, which keeps it out of every other command's start.
func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	secretName = lazyRegexp(`(?i)^(?:key|auth|.*` + secretWord + `)$`)
	reference  = lazyRegexp(`^(?:(?:Bearer|Basic|[Tt]oken) )?\$(?:\{[A-Za-z_]\w*\}|[A-Z_][A-Z0-9_]*)$`)
	knownKey   = lazyRegexp(`\b(?:(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AIza|ya29\.)[\w-]{20,}` +
		`|(?:hf|npm)_[A-Za-z0-9]{30,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]+\.eyJ[\w-]+\.[\w-]*)`)

	// The first group is what leads up to the secret.
	labelledSecret = lazyRegexp(`(?i)(` + secretWord + `["']?(?:=|: ?)["']?(?:(?:bearer|basic|token) +)?` +
		`|` + secretWord + `":\s*"|bearer +|[?&](?:key|sig|auth)=|\B-[\w-]*` + secretWord + ` +["']?)(` + literal + `)`)

	userInfo = lazyRegexp(`://[^\s/@]+@`)

	// Some services put the key in the address, as a long random word.
	randomInURL = lazyRegexp(`://[^\s/]+/\S*?([A-Za-z0-9]{24,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})`)
)

// redactKeys replaces the keys of well-known services. It is safe for prose.
func redactKeys(text string) string {
	return knownKey().ReplaceAllString(text, redacted)
}

// redactCommand also replaces whatever is labelled as a secret.
func redactCommand(text string) string {
	text = labelledSecret().ReplaceAllStringFunc(redactKeys(text), func(match string) string {
		parts := labelledSecret().FindStringSubmatch(match)
		if isScheme(parts[2]) { // as in "Authorization: Bearer $TOKEN"
			return match
		}
		return parts[1] + redacted
	})
	return userInfo().ReplaceAllStringFunc(text, func(match string) string {
		user, password, _ := strings.Cut(match[len("://"):len(match)-1], ":")
		if user == "git" && password == "" || reference().MatchString(cmp.Or(password, user)) {
			return match
		}
		return "://" + redacted + "@"
	})
}

func isScheme(word string) bool {
	word = strings.ToLower(word)
	return word == "bearer" || word == "basic" || word == "token"
}

// redactSettings replaces secrets in place. Removing their keys instead could
// make the file invalid, and the agent would then drop its deny rules too.
func redactSettings(settings document) {
	// These hold names of variables, or rules that a wrong guess would weaken.
	untouched := []string{"env_key", "env_http_headers", "deny"}
	settings.rewrite(untouched, func(key, text string) string {
		if text != "" && secretName().MatchString(key) && !reference().MatchString(text) {
			return redacted
		}
		return redactCommand(text)
	})
}

func holdsSecret(command string) bool {
	return redactCommand(command) != command || randomInURL().MatchString(command)
}
