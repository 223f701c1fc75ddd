package sandbox

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/sandbox/truststore"
	"sbx/launcher"
)

// Where distributions keep their CAs.
var (
	systemBundles = []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/pki/tls/cert.pem", "/etc/pki/tls/cacert.pem", "/usr/lib/ssl/cert.pem",
	}
	hashedDirs    = []string{"/etc/ssl/certs", "/etc/pki/tls/certs"}
	javaKeyStores = []string{
		"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts", "/etc/pki/ca-trust/extracted/java/cacerts", "/var/lib/ca-certificates/java-cacerts",
	}
)

// bundleVariables lead the programs that bring a bundle of their own to ours.
var bundleVariables = []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"}

// trustCA adds the run's CA to what is trusted inside.
// Every run has one, since a request rule can arrive at any time. Files keep
// their paths and what they held, so the user's own CAs go on working.
func (b *specBuilder) trustCA(ca []byte) {
	const caFile = launcher.ReservedDir + "/authority.pem"
	b.addContent(caFile, ca)
	bundle, extended := "", map[string]bool{}
	extend := func(file, at string) bool {
		if extended[at] {
			return true
		}
		old, err := b.readUnlessHidden(file)
		if bytes.Contains(old, []byte("PRIVATE KEY-----")) {
			old = b.certificatesIn(file)
		}
		if extended[at] = err == nil && bytes.Contains(old, []byte("-----BEGIN ")); extended[at] {
			b.addContent(at, append(append(old, '\n'), ca...))
		}
		return extended[at]
	}
	for _, file := range slices.Backward(systemBundles) {
		if r, err := fstree.Resolve(file); err == nil && extend(r.Path, r.Path) {
			bundle = file
		}
	}
	for _, name := range certificateVariables {
		value := b.env.value(name)
		r, err := b.history.Resolve(b.absolute(value))
		switch copied := launcher.ReservedDir + "/" + name + ".pem"; {
		case value == "" || err != nil:
		case b.isWritable(r.Path): // a file in the project must stay as it is
			if extend(r.Path, copied) {
				b.env.given[name] = copied
			}
		case value == b.env.trusted[name] && b.safeToShow(r.Path):
			extend(r.Path, r.Path)
		}
	}
	for _, file := range b.toolSettings.Authorities {
		if r, err := b.history.Resolve(file); err == nil && !b.isWritable(r.Path) && extend(r.Path, r.Path) {
			b.addLinks(r)
		}
	}
	bundle = cmp.Or(b.env.value("SSL_CERT_FILE"), bundle, b.env.value("NIX_SSL_CERT_FILE"), b.env.value("CURL_CA_BUNDLE"))
	if bundle == "" {
		bundle = b.bundleHashed(ca)
	}
	if bundle == "" {
		b.trustBesideUnknownBundle(ca)
	} else {
		for _, name := range bundleVariables {
			b.env.setDefault(name, bundle)
		}
	}
	b.env.setDefault("NODE_EXTRA_CA_CERTS", caFile)
	b.trustInJava(ca, b.env.trusted["JAVA_HOME"])
	b.trustInChromium(ca)
}

// certificatesIn returns the certificates of a PEM file, without any key beside them.
func (p *mountPlan) certificatesIn(file string) (bundle []byte) {
	text, _ := p.readUnlessHidden(file) // its tool says so too
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "CERTIFICATE") {
			bundle = append(bundle, pem.EncodeToMemory(block)...)
		}
	}
	return bundle
}

// bundleHashed makes a bundle of ca and of OpenSSL's hashed directories, and
// returns its path, or "" if they hold nothing.
func (b *specBuilder) bundleHashed(ca []byte) string {
	dirs := hashedDirs
	if named := b.env.trusted["SSL_CERT_DIR"]; named != "" {
		dirs = filepath.SplitList(named)
	}
	var bundle []byte
	for _, dir := range dirs {
		files, _ := filepath.Glob(escapeGlob(b.absolute(dir)) + "/????????.[0-9]")
		for _, file := range files {
			bundle = append(bundle, b.certificatesIn(file)...)
		}
	}
	if bundle == nil {
		return ""
	}
	const path = launcher.ReservedDir + "/bundle.pem"
	b.addContent(path, append(bundle, ca...))
	return path
}

// trustBesideUnknownBundle names a hashed directory with ca. Programs read
// that as well as their bundle, which a file of ours would replace.
func (b *specBuilder) trustBesideUnknownBundle(ca []byte) {
	const dir = launcher.ReservedDir + "/authorities"
	block, _ := pem.Decode(ca)
	if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
		b.addContent(fmt.Sprintf("%s/%08x.0", dir, subjectHash(certificate.Subject)), ca)
		b.env.given["SSL_CERT_DIR"] = strings.TrimSuffix(dir+":"+b.env.value("SSL_CERT_DIR"), ":")
		b.env.setDefault("GIT_SSL_CAPATH", dir)
	}
}

// subjectHash is OpenSSL's, for a name in lower case and with single spaces.
func subjectHash(subject pkix.Name) uint32 {
	type attribute struct {
		Type  asn1.ObjectIdentifier
		Value any `asn1:"utf8"`
	}
	sum := sha1.New()
	for _, name := range subject.Names {
		der, _ := asn1.MarshalWithParams([]attribute{attribute(name)}, "set") // it was parsed from DER
		sum.Write(der)
	}
	return binary.LittleEndian.Uint32(sum.Sum(nil))
}

// trustInJava extends the key stores, since Java reads no variable without
// saying so on stderr at every start.
func (b *specBuilder) trustInJava(ca []byte, javaHome string) {
	block, _ := pem.Decode(ca)
	for _, file := range append(slices.Clone(javaKeyStores), filepath.Join("/", javaHome, "lib/security/cacerts")) {
		r, err := b.history.Resolve(file)
		if err != nil || r.Info == nil || b.isWritable(r.Path) {
			continue
		}
		old, _ := b.readUnlessHidden(r.Path)
		if store, ok := truststore.AddToKeyStore(old, block.Bytes); ok {
			b.addContent(r.Path, store)
		}
	}
}

// trustInChromium gives the run a database of its own, since runs share the home and not their CA.
func (b *specBuilder) trustInChromium(ca []byte) {
	dir := b.home + "/.pki/nssdb"
	block, _ := pem.Decode(ca)
	if store, err := truststore.NewNSS(block.Bytes); err == nil && !b.shows(dir) {
		b.add(launcher.Mount{Kind: launcher.Scratch, Path: dir})
		b.add(launcher.Mount{Kind: launcher.Content, Path: dir + "/cert9.db", Data: store, Editable: true})
	}
}
