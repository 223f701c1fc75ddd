package proxy

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/dev/testnet"
)

func TestCAIsTrustedOnlyByItsOwnCertificate(t *testing.T) {
	a, other, copied := must(NewCA()), must(NewCA()), new(CA)
	if err := copied.UnmarshalBinary(must(a.MarshalBinary())); err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(a.PEM(), []byte("KEY")) || bytes.Equal(a.cert.RawSubject, other.cert.RawSubject) || new(CA).UnmarshalBinary(a.PEM()) == nil {
		t.Error("the certificate has the key, or its subject is not unique")
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(a.PEM())
	for _, host := range []string{"a.test", "203.0.113.7", "2001:db8::1", strings.Repeat("long.", 30) + "test"} {
		for issuer, trusted := range map[*CA]bool{a: true, copied: true, other: false} {
			options := x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: time.Now().Add(-time.Hour)}
			if _, err := must(issuer.certificate(host)).Leaf.Verify(options); (err == nil) != trusted {
				t.Errorf("%s, trusted %v: got %v", host, trusted, err)
			}
		}
	}
}

func TestCAPassesStrictVerification(t *testing.T) {
	openssl := testnet.Program(t, "openssl")
	a, root := must(NewCA()), filepath.Join(t.TempDir(), "root.pem")
	if err := os.WriteFile(root, a.PEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	verify := exec.Command(openssl, "verify", "-x509_strict", "-purpose", "sslserver", "-verify_hostname", "a.test", "-CAfile", root)
	verify.Stdin = bytes.NewReader(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(a.certificate("a.test")).Leaf.Raw}))
	if out, err := verify.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestCACachesRenewsAndForgets(t *testing.T) {
	a := must(NewCA())
	first := must(a.certificate("a.test"))
	if must(a.certificate("a.test")) != first {
		t.Error("not cached")
	}
	first.Leaf.NotAfter = time.Now().Add(time.Hour)
	if must(a.certificate("a.test")) == first {
		t.Error("not renewed")
	}
	for i := range maxLeaves + 1 {
		must(a.certificate(fmt.Sprintf("h%d.test", i)))
	}
	if len(a.leaves) > maxLeaves {
		t.Errorf("%d are kept", len(a.leaves))
	}
}

func BenchmarkNewCA(b *testing.B) {
	for b.Loop() {
		must(NewCA())
	}
}
