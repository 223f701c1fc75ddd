package agent

import (
	"cmp"
	"regexp"
	"slices"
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

	// The group is a value in a script, which counts if it has a digit.
	assignedSecret = lazyRegexp(`(?im)(?:` + secretWord + `["']?\s*[=:]\s*["']|(?:bearer|basic) +)([^\s"'$<{(\[\\|]{8,})(?:["']|$)`)
	spelledSecret  = lazyRegexp(`(?m)PRIVATE KEY-----\s+[\w+/]{20}|://[^\s/:@$]+:[^\s/@$<{*\[]+@|hooks\.slack\.com/services/T\w+/\w+/\w{16}|/api/webhooks/\d+/[\w-]{16}|/bot\d+:[\w-]{16}` +
		`|^\s*(?:export +)?\w*(?:TOKEN|SECRET|PASS|PASSWORD|PASSWD|_KEY|APIKEY|_PAT)=["']?[^\s"'$/~(|][^\s"'$(|]{5,}["']?\s*$`)

	// These two tell a switch from what might be a password.
	sensitiveName = lazyRegexp(`(?i)pass|auth|key|secret|token|cred|cookie|session|salt|seed|phrase|login|code$|(?:^|[-_])(?:pwd?|pin|pat|otp|dsn)(?:$|[-_])|pwd?$`)
	plainValue    = lazyRegexp(`^(?:\d{1,7}|[a-z]{1,16}(?:[-_,/][a-z]{1,16}){0,3}(?:-\d)?|(?i:true|false|yes|no|on|off|trace|debug|info|warn|warning|error|utc|utf-8))$`)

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
	untouched := []string{"env_key", "env_http_headers", "bearer_token_env_var", "deny"}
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

// HoldsKey reports whether a script or a document seems to spell out a credential.
func HoldsKey(text string) bool {
	return knownKey().MatchString(text) || spelledSecret().MatchString(text) ||
		slices.ContainsFunc(assignedSecret().FindAllStringSubmatch(text, -1), func(match []string) bool {
			return strings.ContainsAny(match[1], "0123456789")
		})
}

// isHarmless reports whether a variable or header is a switch, a number or a few plain words.
func isHarmless(name, value string) bool {
	return !sensitiveName().MatchString(name) && plainValue().MatchString(value)
}
