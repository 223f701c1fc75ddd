package agent

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/text/lazy"
)

// minConcealed is the shortest value that can be concealed. A shorter one would
// be found in responses by chance, and replaced there.
const minConcealed = 8

// dummyKey matches what people give a local model that wants no key.
var dummyKey = lazy.Regexp(`(?i)^(?:.{0,7}|.{0,12}(?:dummy|fake|llama|lm-?studio|local|no-?key|none|not[-_]?(?:needed|required)|placeholder|unused).{0,12})$`)

// conceal puts a placeholder in a credential's variable, if that is set. The
// value may then go to the hosts of the base URLs, which must be the user's own
// choice. Empty ones are ignored. The first call for a name decides.
func (b *builder) conceal(name string, baseURLs ...string) error {
	value := cmp.Or(b.Env[name], b.host.Given[name])
	if b.handled[name] {
		return nil
	}
	b.handled[name] = true
	if ok, err := b.concealable(name, value, baseURLs); !ok {
		return err
	}
	b.Env[name] = b.host.Conceal(value)
	b.addCredential(name, value, b.Env[name], baseURLs)
	return nil
}

func (b *builder) concealed(name string) bool {
	return slices.ContainsFunc(b.Credentials, func(c Credential) bool { return c.Name == name })
}

// concealable reports whether a value is to stay outside, and gives a notice for
// one that cannot.
func (b *builder) concealable(name, value string, baseURLs []string) (bool, error) {
	if b.host.Conceal == nil || value == "" {
		return false, nil
	}
	if strings.ContainsAny(value, "\r\n") {
		return false, hint.With(fmt.Errorf("%s has a line break", name), "set it to the credential alone, on one line")
	}
	why := ""
	for _, raw := range baseURLs {
		switch u := parseBaseURL(raw); {
		case u == nil:
		case isLocal(u.Hostname()):
			why = "its API is on this machine"
		case u.Scheme != "https":
			why = "its API is not served over https"
		}
	}
	if why != "" && dummyKey().MatchString(value) {
		return false, nil
	}
	if variable := b.untrustedRoute(value, baseURLs); variable != "" {
		return false, hint.With(fmt.Errorf("%s chooses where %s goes, and is from an --env-file that a sandbox could write", variable, name),
			"check its value; then set it with --env, or keep the file outside the folders that sandboxes write")
	}
	if why == "" && len(value) >= minConcealed {
		return true, nil
	}
	b.differencef("%s goes into the sandbox as it is: %s", name, cmp.Or(why, "it is too short to conceal"))
	return false, nil
}

var (
	// routeVariable matches the names of those that become a part of a base URL.
	routeVariable = lazy.Regexp(`^(?:ANTHROPIC|AWS|CLOUD_ML|CODE_ASSIST|GOOGLE|OPENAI)_\w*(?:BASE_URL|API_BASE|ENDPOINT|RESOURCE|REGION|LOCATION)$|^VERTEX_REGION_`)

	// vendorRoute matches an assignment that keeps a credential with its vendor.
	vendorRoute = lazy.Regexp(`^\w*(?:REGION\w*|LOCATION)=[a-z0-9-]+$|^\w+=https://(?:api\.(?:anthropic|openai)|generativelanguage\.googleapis)\.com(?:/|$)`)
)

// untrustedRoute returns a variable by which a sandbox may have chosen one of a
// credential's base URLs, or "". By naming plain http, it would get the value.
func (b *builder) untrustedRoute(value string, baseURLs []string) (variable string) {
	for _, name := range slices.Sorted(maps.Keys(b.host.Untrusted)) {
		text := b.host.Untrusted[name]
		if strings.Contains(text, value) {
			return "" // that sandbox could read the credential too
		}
		if text != "" && text != b.host.Environ[name] && routeVariable().MatchString(name) && !vendorRoute().MatchString(name+"="+text) &&
			slices.ContainsFunc(baseURLs, func(u string) bool { return strings.Contains(u, text) }) {
			variable = name
		}
	}
	return variable
}

func isLocal(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || addr.IsUnspecified() || strings.HasSuffix("."+strings.ToLower(host), ".localhost")
}

func (b *builder) addCredential(name, value, placeholder string, baseURLs []string) {
	c := Credential{Name: name, Placeholder: placeholder, Value: func() (string, error) { return value, nil }}
	if source, ok := b.renewable[name]; ok {
		c.Value, c.Refused = source.Value, source.Refused
	}
	for _, raw := range baseURLs {
		if u := parseBaseURL(raw); u != nil && !slices.Contains(c.Hosts, strings.TrimSuffix(u.Host, ":443")) {
			c.Hosts = append(c.Hosts, strings.TrimSuffix(u.Host, ":443"))
		}
	}
	if len(c.Hosts) == 0 {
		b.differencef("%s will not work: your own settings do not say which host it is for", name)
	}
	b.Credentials = append(b.Credentials, c)
}

// warnUnboundAPI warns if the API, which a tainted file of the user's named, will
// get only placeholders. Their settings may be a link into a project.
func (b *builder) warnUnboundAPI(file, advice string) {
	if b.API == nil || len(b.Credentials) == 0 {
		return
	}
	host := strings.TrimSuffix(b.API.Host, ":443")
	if !slices.ContainsFunc(b.Credentials, func(c Credential) bool { return slices.Contains(c.Hosts, host) }) {
		b.differencef("%s gets no credential, since a sandbox could write %s; %s", host, file, advice)
	}
}

// warnLoginInURL warns if a variable's base URL holds a credential.
func (b *builder) warnLoginInURL(baseURL string) {
	if u, err := url.Parse(b.Env[baseURL]); err == nil && u.User != nil && b.host.Conceal != nil {
		b.differencef("the login in %s goes into the sandbox as it is, and needs --foreign-credentials", baseURL)
	}
}
