package agent

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/secret"
	"sbx/internal/text/lazy"
)

var (
	// keyHeader matches the common headers in which the proxy replaces a placeholder.
	keyHeader    = lazy.Regexp(`(?i)^(?:(?:cf-aig-|x-)?authorization|(?:x-)?api-?key|(?:x-)?api-token|x-(?:access|auth)-token|private-token|x-goog-api-key|ocp-apim-subscription-key)$`)
	secretHeader = lazy.Regexp(`(?i)auth|[a-z0-9]{24}`)

	// accountHeader matches headers whose long values name an account but are no credential.
	accountHeader = lazy.Regexp(`(?i)^(?:openai-(?:organization|project)|chatgpt-account-id)$`)
)

// passHeaders keeps the provider's headers, which may hold its key or choose an account.
func (p *codexProvider) passHeaders(b *builder) error {
	headers, named := p.table.at("http_headers").variables(), p.table.at("env_http_headers").variables()
	for header, variable := range named {
		if value := lastValue(variable, p.config.variablesOf(b), b.host.Given); value != "" {
			headers[header] = value
		} else {
			delete(named, header)
		}
	}
	for _, header := range slices.Sorted(maps.Keys(headers)) {
		value, err := p.concealHeader(b, header, cmp.Or(named[header], "the header "+header), headers[header])
		if err != nil {
			return err
		}
		if variable := named[header]; variable == "" {
			p.changes.ensure("http_headers")[header] = value
		} else if !b.handled[variable] {
			b.Env[variable], b.handled[variable] = value, true
		}
	}
	return nil
}

func (p *codexProvider) concealHeader(b *builder, header, name, value string) (string, error) {
	line := header + ": " + value
	switch {
	case b.host.Conceal == nil || b.handled[name] || accountHeader().MatchString(header):
		return value, nil
	case keyHeader().MatchString(header):
		token, bound := value[strings.LastIndex(value, " ")+1:], []string{cmp.Or(p.trustedURL, codexKeyAPI)}
		if ok, err := b.concealable(name, token, bound); !ok {
			return value, err
		}
		placeholder := b.host.Conceal(token)
		b.addCredential(name, token, placeholder, bound)
		return strings.TrimSuffix(value, token) + placeholder, nil
	case !b.offline && b.host.Given[name] == "" && (secretHeader().MatchString(line) || secret.InCommand(line)):
		return "", hint.With(fmt.Errorf("the header %q of Codex's provider looks like a credential, and cannot be concealed", header),
			"name a variable for it in env_http_headers, and pass that with --env; the sandbox can then read it")
	case b.offline:
		return "", nil
	}
	return value, nil
}
