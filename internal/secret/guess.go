package secret

import (
	"cmp"
	"slices"
	"strings"

	"sbx/internal/text/lazy"
)

// This file finds credentials in the user's settings and scripts, where no field
// is meant for them, as in a hook's command. It can only guess.

// Redacted stands where a credential was taken out.
const Redacted = "REDACTED"

const (
	secretWord = `(?:token|secret|passw(?:or)?d|credentials?|authorization|cookie|signature|(?:api|access|secret|private|subscription)[-_]?key|[-_]key|[-_]pat)`
	literal    = `[^\s"'$&;)*<{][^\s"'&;)]*` // a value, as opposed to a reference or a pattern
)

var (
	secretName  = lazy.Regexp(`(?i)^(?:key|auth|.*` + secretWord + `)$`)
	reference   = lazy.Regexp(`^(?:(?:Bearer|Basic|[Tt]oken) )?\$(?:\{[A-Za-z_]\w*\}|[A-Z_][A-Z0-9_]*)$`)
	placeholder = lazy.Regexp(`^(?:Bearer )?[\w-]{0,13}` + placeholderMark + `[A-Z2-7]{26}$`)
	knownKey    = lazy.Regexp(`\b(?:(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AIza|AGE-SECRET-KEY-|ya29\.)[\w-]{20,}` +
		`|(?:hf|npm)_[A-Za-z0-9]{30,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]+\.eyJ[\w-]+\.[\w-]*)`)

	// The first group is what leads up to the secret.
	labelledSecret = lazy.Regexp(`(?i)(` + secretWord + `["']?(?:=|: ?)["']?(?:(?:bearer|basic|token) +)?` +
		`|` + secretWord + `":\s*"|bearer +|[?&](?:key|sig|auth)=|\B-[\w-]*` + secretWord + ` +["']?)(` + literal + `)`)

	// The group is a value in a script, which counts if it has a digit.
	assignedSecret = lazy.Regexp(`(?im)(?:` + secretWord + `["']?\s*[=:]\s*["']|(?:bearer|basic) +)([^\s"'$<{(\[\\|]{8,})(?:["']|$)`)
	spelledSecret  = lazy.Regexp(`(?m)PRIVATE KEY-----\s+[\w+/]{20}|://[^\s/:@$]+:[^\s/@$<{*\[]+@|hooks\.slack\.com/services/T\w+/\w+/\w{16}|/api/webhooks/\d+/[\w-]{16}|/bot\d+:[\w-]{16}` +
		`|\bcurl\b.* (?:-u|--user)[ =]?["']?[^\s:]+:[^\s$"'{]|\b(?:mysql|mariadb|sshpass)\w* (?:.* )?-p ?["']?[^\s$"'{-]` +
		`|^\s*(?:export +)?\w*(?:TOKEN|SECRET|PASS|PASSWORD|PASSWD|_KEY|APIKEY|_PAT)=["']?[^\s"'$/~(|][^\s"'$(|]{5,}["']?\s*$`)

	// These two tell a switch from what might be a password.
	sensitiveName = lazy.Regexp(`(?i)pass|auth|key|secret|token|cred|cookie|session|salt|seed|phrase|identit|login|code$|(?:^|[-_])(?:pwd?|pin|pat|otp|dsn)(?:$|[-_])|pwd?$`)
	plainValue    = lazy.Regexp(`^(?:\d{1,7}|[a-z]{1,16}(?:[-_,/][a-z]{1,16}){0,3}(?:-\d)?|(?i:true|false|yes|no|on|off|trace|debug|info|warn|warning|error|utc|utf-8))$`)

	userInfo = lazy.Regexp(`://[^\s/@]+@`)

	// Some services put the key in the address, as a long random word.
	randomInURL = lazy.Regexp(`://[^\s/]+/\S*?([A-Za-z0-9]{24,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})`)
)

// RedactKeys replaces the keys of well-known services. It is safe for prose.
func RedactKeys(text string) string {
	return knownKey().ReplaceAllString(text, Redacted)
}

// RedactCommand also replaces whatever is labelled as a secret.
func RedactCommand(text string) string {
	text = labelledSecret().ReplaceAllStringFunc(RedactKeys(text), func(match string) string {
		parts := labelledSecret().FindStringSubmatch(match)
		if isScheme(parts[2]) { // as in "Authorization: Bearer $TOKEN"
			return match
		}
		return parts[1] + Redacted
	})
	return userInfo().ReplaceAllStringFunc(text, func(match string) string {
		user, password, _ := strings.Cut(match[len("://"):len(match)-1], ":")
		if user == "git" && password == "" || reference().MatchString(cmp.Or(password, user)) {
			return match
		}
		return "://" + Redacted + "@"
	})
}

func isScheme(word string) bool {
	word = strings.ToLower(word)
	return word == "bearer" || word == "basic" || word == "token"
}

// RedactSetting replaces a value that its name marks as a credential, and otherwise what RedactCommand does.
func RedactSetting(name, value string) string {
	if IsReference(value) {
		return value
	} else if value != "" && secretName().MatchString(name) {
		return Redacted
	}
	return RedactCommand(value)
}

// IsReference reports whether a value only stands for a credential, as a variable or a placeholder.
func IsReference(value string) bool {
	return reference().MatchString(value) || placeholder().MatchString(value)
}

// InCommand reports whether a command line or an address seems to hold a credential.
func InCommand(command string) bool {
	return RedactCommand(command) != command || randomInURL().MatchString(command)
}

// HoldsKey reports whether a script or a document seems to spell out a credential.
func HoldsKey(text string) bool {
	return knownKey().MatchString(text) || spelledSecret().MatchString(text) ||
		slices.ContainsFunc(assignedSecret().FindAllStringSubmatch(text, -1), func(match []string) bool {
			return strings.ContainsAny(match[1], "0123456789")
		})
}

// IsHarmless reports whether a variable or header is a switch, a number or a few plain words.
func IsHarmless(name, value string) bool {
	return !IsSensitiveName(name) && plainValue().MatchString(value)
}

// IsSensitiveName reports whether a setting or variable of that name may well be a credential.
func IsSensitiveName(name string) bool { return sensitiveName().MatchString(name) }
