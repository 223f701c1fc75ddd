package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/hint"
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

	// Download makes it a login to a package registry, which is refused on a request that
	// could publish. It has no say in whether Hosts take other credentials.
	Download bool

	// RootCAs holds, as PEM, authorities that count for Hosts besides the server's.
	RootCAs []byte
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
	set, target := x.session.secrets, x.transfer.request.Target
	if name := set.DownloadLogin(target, out.Header); name != "" && !x.request.onlyReads() {
		err := hint.With(fmt.Errorf("%s is only for downloads", name),
			"to publish, give sbx the same token with --secret NAME="+strings.TrimSuffix(target.String(), ":443"))
		if s := x.session; s.Warn != nil && !s.warnedOfUpload.Swap(true) { // clients do not show the reply
			s.Warn(err)
		}
		return newFailure(http.StatusForbidden, reasonDownloadOnly, err)
	}
	if err := set.PrepareRequest(target, x.request.secure, out); err != nil {
		return newFailure(http.StatusBadGateway, reasonSecretFailed, err)
	}
	return nil
}

// auditPaths are where npm and its kin ask for advisories, which takes a POST.
var auditPaths = []string{"/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits", "/-/npm/v1/security/audits/quick"}

// onlyReads reports whether the request leaves a package registry as it is.
func (h *httpRequest) onlyReads() bool {
	isAudit := !strings.ContainsAny(h.path, ";%") && slices.ContainsFunc(auditPaths, func(audit string) bool { return strings.HasSuffix(h.path, audit) })
	return !h.webSocket && !slices.ContainsFunc(h.methods, func(method string) bool {
		return method != http.MethodGet && method != http.MethodHead && (method != http.MethodPost || !isAudit)
	})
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
