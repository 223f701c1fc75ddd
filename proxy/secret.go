package proxy

import (
	"fmt"
	"net/http"

	"sbx/allowlists"
	"sbx/proxy/internal/secrets"
)

// A Secret is a credential that a sandbox may use and cannot read. It does not
// allow its hosts.
type Secret struct {
	Name        string
	Placeholder string               // what the sandbox holds in its place
	Hosts       []allowlists.Pattern // one that states no port means 443 only

	// Value returns the current value. It is called for each request, from many
	// goroutines, so it must be quick. Its errors must not quote the value.
	Value func() (string, error)

	// Refused, if set, is called when one of Hosts answers 401, so that Value can
	// have a new value for the client's next try. It must be quick too.
	Refused func()

	Foreign bool // other credentials may go to Hosts too
}

func newSecretSet(list []Secret) *secrets.Set {
	converted := make([]secrets.Secret, len(list))
	for i, secret := range list {
		converted[i] = secrets.Secret(secret)
	}
	return secrets.New(converted)
}

// hasSecret reports whether the exchange is with a host that has a secret.
func (x *exchange) hasSecret() bool {
	return x.session.secrets.Covers(x.transfer.request.Target, x.request.secure)
}

// injectSecrets puts the values of secrets in a request. The transport writes
// nothing before it has verified the origin.
func (x *exchange) injectSecrets(out *http.Request) error {
	if err := x.session.secrets.PrepareRequest(x.transfer.request.Target, x.request.secure, out); err != nil {
		return newFailure(http.StatusBadGateway, reasonSecretFailed, err)
	}
	return nil
}

// scrubSecrets takes the values of secrets out of a response from a host with one.
func (x *exchange) scrubSecrets(resp *http.Response) error {
	if !x.hasSecret() {
		return nil
	}
	set, target := x.session.secrets, x.transfer.request.Target
	if resp.StatusCode == http.StatusUnauthorized {
		set.Refused(target)
	}
	if err := set.ScrubResponse(resp, func() bool { return !x.upload.complete() }); err != nil {
		return newFailure(http.StatusBadGateway, reasonSecretFailed,
			fmt.Errorf("the response from %s cannot be checked for secrets: %w", target, err))
	}
	return nil
}

// scrubFailure takes the values of secrets out of the proxy's own reply.
func (s *session) scrubFailure(f *failure) *failure {
	clean := &failure{status: f.status, reason: f.reason, err: s.secrets.ScrubError(f.err)}
	for _, line := range f.advice {
		clean.advice = append(clean.advice, s.secrets.ScrubText(line))
	}
	return clean
}
