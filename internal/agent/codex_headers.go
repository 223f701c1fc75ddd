package agent

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"sbx/internal/hint"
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
	switch {
	case b.host.Conceal == nil || b.handled[name] || accountHeader().MatchString(header):
		return value, nil
	case keyHeader().MatchString(header):
		return b.concealHeader(name, value, []string{cmp.Or(p.trustedURL, codexKeyAPI)})
	case !b.offline && b.host.Given[name] == "" && looksSecret(header, value):
		return "", hint.With(fmt.Errorf("the header %q of Codex's provider looks like a credential, and cannot be concealed", header),
			"name a variable for it in env_http_headers, and pass that with --env; the sandbox can then read it")
	case b.offline:
		return "", nil
	}
	return value, nil
}
