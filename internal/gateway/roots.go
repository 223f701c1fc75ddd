package gateway

import (
	"crypto/x509"
	"os"
	"sync"
)

// authorityVariables name files of certificates that the host's tools trust.
var authorityVariables = []string{"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"}

// hostRoots returns the authorities by which an intercepted origin is verified.
// They are read on first use, since most runs intercept nothing. A file that cannot
// be read is left out, which only trusts less.
func hostRoots(getenv func(string) string) func() (*x509.CertPool, error) {
	return sync.OnceValues(func() (*x509.CertPool, error) {
		pool, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		for _, name := range authorityVariables {
			if pem, err := os.ReadFile(getenv(name)); err == nil {
				pool.AppendCertsFromPEM(pem)
			}
		}
		return pool, nil
	})
}
