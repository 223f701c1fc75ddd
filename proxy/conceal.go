package proxy

import (
	"fmt"
	"net/http"
)

// This file is where an exchange meets the vault.

// reveal readies a request for a host with a secret. Only TLS gets the value,
// and the pool writes nothing to that before the origin is verified.
func (x *exchange) reveal(out *http.Request) error {
	if !x.guarded {
		return nil
	}
	vault, target := x.flow.session.vault, x.flow.request.Target
	if !x.flow.call.secure() {
		if vault.exclusive(x.flow.session.secretsOf(target, false)) {
			vault.cookies.filter(target.Host(), out.Header)
		}
		askForScrubbable(out.Header)
		return nil
	}
	if err := vault.inject(target, out); err != nil {
		return newFailure(http.StatusBadGateway, reasonSecretFailed, err)
	}
	return nil
}

// conceal takes the values of secrets out of a response from a host with one.
func (x *exchange) conceal(resp *http.Response) error {
	if !x.guarded {
		return nil
	}
	if resp.StatusCode == http.StatusUnauthorized {
		x.flow.session.vault.refused(x.flow.request.Target)
	}
	if err := x.flow.session.vault.scrubResponse(resp); err != nil {
		return newFailure(http.StatusBadGateway, reasonSecretFailed,
			fmt.Errorf("the response from %s cannot be checked for secrets: %w", x.flow.request.Target, err))
	}
	if body, ok := resp.Body.(*scrubReader); ok {
		body.twoWay = func() bool { return !x.upload.complete() }
	}
	return nil
}

// concealError returns err, or a stand-in if its text holds a secret's value.
func (s *session) concealError(err error) error {
	if err == nil {
		return nil
	}
	return s.vault.scrubError(err)
}

// concealFailure is concealError for a reply.
func (s *session) concealFailure(f *failure) *failure {
	clean := &failure{status: f.status, reason: f.reason, err: s.concealError(f.err)}
	for _, line := range f.advice {
		clean.advice = append(clean.advice, s.vault.scrubText(line))
	}
	return clean
}
