package run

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

	"sbx/internal/secret"
	"sbx/launcher"
)

// Where distributions keep their certificate authorities.
var (
	systemBundles = []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/pki/tls/cert.pem", "/etc/pki/tls/cacert.pem", "/usr/lib/ssl/cert.pem",
	}
	hashedFolders = []string{"/etc/ssl/certs", "/etc/pki/tls/certs"}
	javaKeyStores = []string{
		"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts", "/etc/pki/ca-trust/extracted/java/cacerts", "/var/lib/ca-certificates/java-cacerts",
	}
)

// bundleVariables lead the programs that bring a bundle of their own to ours.
var bundleVariables = []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"}

// trustAuthority adds the run's certificate authority to what is trusted inside.
// Every run has one, since a request rule can arrive at any time. Files keep
// their paths and what they held, so the user's own authorities go on working.
func (v *view) trustAuthority(authority []byte, env *environment) {
	const alone = launcher.OwnFolder + "/authority.pem"
	v.addContent(alone, authority)
	bundle, extended := "", map[string]bool{}
	extend := func(file, at string) bool {
		if extended[at] {
			return true
		}
		old, err := v.readUnlessHidden(file)
		if extended[at] = err == nil && bytes.Contains(old, []byte("-----BEGIN ")); extended[at] {
			v.addContent(at, append(append(old, '\n'), authority...))
		}
		return extended[at]
	}
	for _, file := range slices.Backward(systemBundles) {
		if t, err := walk(file); err == nil && extend(t.path, t.path) {
			bundle = file
		}
	}
	for _, name := range certificateVariables {
		value := env.value(name)
		t, err := v.ledger.follow(v.absolute(value))
		switch copied := launcher.OwnFolder + "/" + name + ".pem"; {
		case value == "" || err != nil:
		case v.rootOf(t.path) != "": // a file in the project must stay as it is
			if extend(t.path, copied) {
				env.given[name] = copied
			}
		case value == env.trusted[name] && v.showable(t.path):
			extend(t.path, t.path)
		}
	}
	bundle = cmp.Or(env.value("SSL_CERT_FILE"), bundle, env.value("NIX_SSL_CERT_FILE"), env.value("CURL_CA_BUNDLE"))
	if bundle == "" {
		bundle = v.bundleHashed(authority, env)
	}
	if bundle == "" {
		v.trustBesideUnknownBundle(authority, env)
	} else {
		for _, name := range bundleVariables {
			env.setDefault(name, bundle)
		}
	}
	env.setDefault("NODE_EXTRA_CA_CERTS", alone)
	v.trustInJava(authority, env.trusted["JAVA_HOME"])
}

// bundleHashed makes a bundle of authority and of OpenSSL's hashed folders, and
// returns its path, or "" if they hold nothing.
func (v *view) bundleHashed(authority []byte, env *environment) string {
	folders := hashedFolders
	if named := env.trusted["SSL_CERT_DIR"]; named != "" {
		folders = filepath.SplitList(named)
	}
	var bundle []byte
	for _, dir := range folders {
		files, _ := filepath.Glob(escapeGlob(v.absolute(dir)) + "/????????.[0-9]")
		for _, file := range files {
			text, _ := v.readUnlessHidden(file)
			for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
				if strings.HasSuffix(block.Type, "CERTIFICATE") {
					bundle = append(bundle, pem.EncodeToMemory(block)...)
				}
			}
		}
	}
	if bundle == nil {
		return ""
	}
	const path = launcher.OwnFolder + "/bundle.pem"
	v.addContent(path, append(bundle, authority...))
	return path
}

// trustBesideUnknownBundle names a hashed folder with authority. Programs read
// that as well as their bundle, which a file of ours would replace.
func (v *view) trustBesideUnknownBundle(authority []byte, env *environment) {
	const dir = launcher.OwnFolder + "/authorities"
	block, _ := pem.Decode(authority)
	if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
		v.addContent(fmt.Sprintf("%s/%08x.0", dir, subjectHash(certificate.Subject)), authority)
		env.given["SSL_CERT_DIR"] = strings.TrimSuffix(dir+":"+env.value("SSL_CERT_DIR"), ":")
		env.setDefault("GIT_SSL_CAPATH", dir)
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
func (v *view) trustInJava(authority []byte, javaHome string) {
	block, _ := pem.Decode(authority)
	for _, file := range append(slices.Clone(javaKeyStores), filepath.Join("/", javaHome, "lib/security/cacerts")) {
		t, err := v.ledger.follow(file)
		if err != nil || t.info == nil || v.rootOf(t.path) != "" {
			continue
		}
		old, _ := v.readUnlessHidden(t.path)
		if store, ok := secret.AddToKeyStore(old, block.Bytes); ok {
			v.addContent(t.path, store)
		}
	}
}
