package agent

import (
	"cmp"
	"strings"

	"sbx/internal/secret"
	"sbx/internal/text/lazy"
)

var (
	// keyHeader matches the common headers in which the proxy replaces a placeholder.
	keyHeader    = lazy.Regexp(`(?i)^(?:(?:cf-aig-|x-)?authorization|(?:x-)?api-?key|(?:x-)?api-token|x-(?:access|auth)-token|private-token|x-goog-api-key|ocp-apim-subscription-key)$`)
	secretHeader = lazy.Regexp(`(?i)auth|[a-z0-9]{24}`)

	// accountHeader matches headers whose long values name an account but are no credential.
	accountHeader = lazy.Regexp(`(?i)^(?:openai-(?:organization|project)|chatgpt-account-id)$`)

	// keyScheme matches the schemes after which the proxy finds a placeholder, or nothing.
	keyScheme = lazy.Regexp(`(?i)^(?:(?:bearer|token|key|api-?key|bot) +)?`)
)

func looksSecret(header, value string) bool {
	line := header + ": " + value
	return secretHeader().MatchString(line) || secret.InCommand(line)
}

// concealHeader returns the value of a keyHeader, with a placeholder for its credential.
func (b *builder) concealHeader(name, value string, baseURLs []string) (string, error) {
	scheme := keyScheme().FindString(value)
	token := value[len(scheme):]
	if ok, err := b.concealable(name, token, baseURLs); !ok {
		return value, err
	}
	placeholder := b.host.Conceal(token)
	b.addCredential(name, token, placeholder, baseURLs)
	return scheme + placeholder, nil
}

// concealHeaders conceals the credentials in a variable that lists headers. It must
// follow the agent's own key, which decides whether the API takes other credentials.
func (b *builder) concealHeaders(variable, separator string, baseURLs []string) error {
	if b.host.Conceal == nil {
		return nil
	}
	entries, before := strings.Split(cmp.Or(b.Env[variable], b.host.Given[variable]), separator), len(b.Credentials)
	for i, entry := range entries {
		header, value, _ := strings.Cut(entry, ":")
		switch header, value = strings.TrimSpace(header), strings.TrimSpace(value); {
		case value == "" || accountHeader().MatchString(header):
		case keyHeader().MatchString(header):
			value, err := b.concealHeader(variable, value, baseURLs)
			if err != nil {
				return err
			}
			entries[i] = header + ": " + value
		case looksSecret(header, value):
			b.differencef("the header %q of %s goes into the sandbox as it is", header, variable)
		}
	}
	for i := before; i < len(b.Credentials); i++ {
		b.Credentials[i].Shared = true // the client may also sign with a cloud's keys
		b.Env[variable] = strings.Join(entries, separator)
	}
	return nil
}
