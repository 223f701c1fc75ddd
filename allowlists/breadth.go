package allowlists

import (
	"fmt"
	"strings"

	"golang.org/x/net/publicsuffix"

	"sbx/internal/hint"
)

// checkBreadth refuses an allow rule that spans a whole registry, and warns of
// one that admits hosts which anybody can get.
func checkBreadth(p Pattern) (warning string, err error) {
	if p.prefix.IsValid() {
		if spansGuarded(p.prefix) {
			warning = fmt.Sprintf("%q also opens private or link-local addresses", p)
		}
		return warning, nil
	}
	shared := p.name == "storage.googleapis.com" || p.name == "s3.amazonaws.com"
	if p.Wildcard() {
		// Asking about a child also finds suffixes that are listed as *.NAME.
		suffix, icann := publicsuffix.PublicSuffix("x" + p.name)
		isSuffix := len(suffix) >= len(p.name)-1
		if isSuffix && icann {
			return "", hint.With(fmt.Errorf("%q would allow every domain that anybody registers there", p),
				fmt.Sprintf("name one domain, as in %q", "*.example"+p.name))
		}
		shared = isSuffix && strings.Contains(suffix, ".") || isCloudDomain(p.name[1:])
	}
	if shared {
		warning = fmt.Sprintf("%q is shared hosting: anybody can serve or receive data there", p)
	}
	return warning, nil
}

// SharedHosting reports whether anybody can get a name at or below host's
// domain, or receive data there. host is spelled as [Target.Host] spells it.
func SharedHosting(host string) bool {
	for name, more := host, true; more; _, name, more = strings.Cut(name, ".") {
		if isCloudDomain(name) {
			return true
		}
	}
	suffix, icann := publicsuffix.PublicSuffix("x." + host)
	if suffix == "googleapis.com" { // listed for its buckets; the other names are Google's own
		return host == suffix || host == "www.googleapis.com" || strings.Contains(host, "storage")
	}
	return !icann && strings.Contains(suffix, ".")
}

// isCloudDomain knows shared hosting that the public suffix list has only in
// parts, or not at all.
func isCloudDomain(name string) bool {
	switch name {
	case "amazonaws.com", "on.aws", "windows.net", "core.windows.net", "azure.com", "cloudapp.azure.com",
		"googleusercontent.com", "storage.googleapis.com", "aliyuncs.com", "digitaloceanspaces.com",
		"cloudflarestorage.com", "r2.cloudflarestorage.com", "fastly.net", "github.dev":
		return true
	}
	return false
}
