package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	backdating   = 24 * time.Hour // for a clock that is corrected during the run
	caLifetime   = 10 * 365 * 24 * time.Hour
	leafLifetime = 30 * 24 * time.Hour // some verifiers refuse long ones, so they are renewed
	maxLeaves    = 1024
)

// A CA is the certificate authority that signs what one sandbox sees for the hosts
// that are intercepted. Its key exists only in memory.
type CA struct {
	key  *ecdsa.PrivateKey
	cert *x509.Certificate

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// NewCA makes a CA with a new key.
func NewCA() (*CA, error) {
	key, id, err := newKey()
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		// Verifiers find an issuer by its name, and nested sandboxes trust several.
		Subject:               pkix.Name{Organization: []string{"sbx"}, CommonName: fmt.Sprintf("sbx run authority %x", id[:8])},
		SubjectKeyId:          id,
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.Add(caLifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	cert, err := signCertificate(template, template, key, key)
	if err != nil {
		return nil, err
	}
	return &CA{key: key, cert: cert}, nil
}

// PEM returns the CA's certificate, without its key.
func (ca *CA) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.cert.Raw})
}

// MarshalBinary returns the certificate and the key, for a shared proxy.
func (ca *CA) MarshalBinary() ([]byte, error) {
	key, err := x509.MarshalPKCS8PrivateKey(ca.key)
	if err != nil {
		return nil, err
	}
	return append(ca.PEM(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), nil
}

// UnmarshalBinary reads what MarshalBinary wrote into an unused CA.
func (ca *CA) UnmarshalBinary(data []byte) error {
	pair, err := tls.X509KeyPair(data, data)
	if err != nil {
		return fmt.Errorf("reading the certificate authority: %w", err)
	}
	key, ok := pair.PrivateKey.(*ecdsa.PrivateKey)
	if !ok || pair.Leaf == nil || !pair.Leaf.IsCA {
		return errors.New("the certificate authority is not one that sbx made")
	}
	ca.key, ca.cert = key, pair.Leaf
	return nil
}

// certificate returns a certificate for a name, or an address without brackets.
func (ca *CA) certificate(host string) (*tls.Certificate, error) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if leaf := ca.leaves[host]; leaf != nil && time.Until(leaf.Leaf.NotAfter) > leafLifetime/2 {
		return leaf, nil
	}
	leaf, err := ca.issue(host)
	if err != nil {
		return nil, fmt.Errorf("making a certificate for %s: %w", host, err)
	}
	if ca.leaves == nil || len(ca.leaves) >= maxLeaves {
		ca.leaves = map[string]*tls.Certificate{}
	}
	ca.leaves[host] = leaf
	return leaf, nil
}

func (ca *CA) issue(host string) (*tls.Certificate, error) {
	key, id, err := newKey()
	if err != nil {
		return nil, err
	}
	const maxCommonName = 64
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"sbx"}, CommonName: host[:min(len(host), maxCommonName)]},
		SubjectKeyId:          id,
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.Add(leafLifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	cert, err := signCertificate(template, ca.cert, key, ca.key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{cert.Raw}, PrivateKey: key, Leaf: cert}, nil
}

// newKey returns a key and its identifier (RFC 7093, 2), which strict verifiers
// want in every certificate.
func newKey() (key *ecdsa.PrivateKey, id []byte, err error) {
	if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, nil, err
	}
	public, err := key.PublicKey.Bytes()
	sum := sha256.Sum256(public)
	return key, sum[:20], err
}

func signCertificate(template, issuer *x509.Certificate, key, issuerKey *ecdsa.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, &key.PublicKey, issuerKey)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
