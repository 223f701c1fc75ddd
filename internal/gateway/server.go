package gateway

import (
	"crypto/x509"
	"os"
	"sync"

	"sbx/internal/config"
	"sbx/internal/config/parentproxy"
	"sbx/proxy"
)

// NewServer returns a proxy that goes through the parent which the settings or
// the host's variables name, and trusts the CAs that the host does.
func NewServer(settings *config.Config, getenv func(string) string) (*proxy.Server, error) {
	parents, err := parentproxy.Find(settings.Parent, getenv)
	if err != nil {
		return nil, err
	}
	return newServer(parents, getenv), nil
}

func newServer(parents parentproxy.Parents, getenv func(string) string) *proxy.Server {
	return &proxy.Server{Parent: parents.Router(), RootCAs: hostRoots(getenv)}
}

// caVariables name files of certificates that the host's tools trust.
var caVariables = []string{"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"}

// hostRoots returns the CAs by which an intercepted origin is verified.
// They are read on first use, since most runs intercept nothing. A file that cannot
// be read is left out, which only trusts less.
func hostRoots(getenv func(string) string) func() (*x509.CertPool, error) {
	return sync.OnceValues(func() (*x509.CertPool, error) {
		pool, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		for _, name := range caVariables {
			if pem, err := os.ReadFile(getenv(name)); err == nil {
				pool.AppendCertsFromPEM(pem)
			}
		}
		return pool, nil
	})
}
