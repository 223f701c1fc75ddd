package secrets

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"sbx/allowlists"
)

var (
	// credentialHeaders are the only places where a placeholder becomes a value.
	// An origin may store or publish any other part of a request.
	credentialHeaders = []string{
		"authorization", "x-authorization", "api-key", "apikey", "api-token", "x-api-key", "x-apikey", "x-api-token",
		"x-goog-api-key", "private-token", "job-token", "deploy-token", "x-access-token", "x-auth-token", "x-auth-key",
		"x-token", "x-vault-token", "x-consul-token", "x-nuget-apikey", "x-jfrog-art-api", "x-figma-token",
		"x-subscription-token", "x-amz-security-token", "x-functions-key", "ocp-apim-subscription-key",
		"cf-aig-authorization", "circle-token", "dd-api-key", "dd-application-key", "fastly-key", "xi-api-key",
	}

	credentialParameters = []string{
		"access_token", "api_key", "apikey", "auth_token", "bearer_token", "client_secret", "job_token", "key",
		"oauth_token", "private_token", "api_token",
	}

	// ambiguousParameters also have other uses, and count only with a value like a token.
	ambiguousParameters = []string{"token", "auth"}

	// fillerPasswords are what services ask for when the token is the user name.
	fillerPasswords = []string{"", "x", "X", "x-oauth-basic", "api_token"}
)

// Some servers read an underscore in a header's name as a hyphen.
func isCredentialHeader(name string) bool {
	return slices.Contains(credentialHeaders, strings.ReplaceAll(strings.ToLower(name), "_", "-"))
}

// A credential is the value of a credential header, taken apart.
type credential struct {
	scheme, token string // the scheme with its space, or nothing

	basic          bool
	user, password string // what a Basic token says
}

func parseCredential(value string) credential {
	value = strings.TrimSpace(value)
	scheme, token, _ := strings.Cut(value, " ")
	c := credential{scheme: scheme + " ", token: strings.TrimSpace(token)}
	switch strings.ToLower(scheme) {
	case "bearer", "token", "key", "apikey", "api-key", "bot":
	case "basic":
		if plain, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(c.token, "=")); err == nil {
			c.basic = true
			c.user, c.password, _ = strings.Cut(string(plain), ":")
		}
	default:
		return credential{token: value}
	}
	return c
}

// HasForeignCredential reports whether r must be refused, since it takes a
// credential other than a placeholder to a host that has a secret.
func (s *Set) HasForeignCredential(target allowlists.Target, secure bool, r *http.Request) bool {
	return s.foreign(s.owner(target, secure && target.Port() != httpPort), r)
}

// foreign reports whether r carries a credential that is not one of t's
// placeholders, although t takes no other. Cookies are left to inject.
func (s *Set) foreign(t allowlists.Target, r *http.Request) bool {
	if !s.exclusive(t) {
		return false
	}
	for name, values := range r.Header {
		if isCredentialHeader(name) && slices.ContainsFunc(values, func(value string) bool { return !s.accepts(t, parseCredential(value)) }) {
			return true
		}
	}
	if user := r.URL.User; user != nil {
		if password, _ := user.Password(); !s.accepts(t, credential{basic: true, user: user.Username(), password: password}) {
			return true
		}
	}
	// url.ParseQuery skips pairs that other parsers take.
	for pair := range strings.FieldsFuncSeq(r.URL.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		name, _, _ = strings.Cut(strings.ToLower(unescapeQuery(name)), "[") // as in access_token[]
		name, value = strings.TrimSpace(name), unescapeQuery(value)
		named := slices.Contains(credentialParameters, name) || slices.Contains(ambiguousParameters, name) && mayBeToken(value)
		if named && !s.accepts(t, credential{token: value}) {
			return true
		}
	}
	// Browsers cannot give a WebSocket a header, so OpenAI takes a key here.
	return strings.Contains(strings.Join(r.Header["Sec-Websocket-Protocol"], ","), "api-key.")
}

// accepts reports whether c is empty, or a placeholder of t and nothing more.
func (s *Set) accepts(t allowlists.Target, c credential) bool {
	ours := func(text string) bool {
		_, ok := s.secretFor(t, text)
		return ok
	}
	switch {
	case !c.basic:
		return c.token == "" || ours(c.token)
	case ours(c.user):
		return ours(c.password) || slices.Contains(fillerPasswords, c.password)
	case ours(c.password):
		return !mayBeToken(c.user)
	}
	return c.user == "" && c.password == ""
}

// mayBeToken tells a token in the place of a user name from a name or an email address.
func mayBeToken(user string) bool {
	const shortestToken = 26
	return len(user) >= shortestToken && !strings.Contains(user, "@")
}

func unescapeQuery(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

// DownloadLogin returns the name of a Download secret of t whose placeholder is in h, or "".
func (s *Set) DownloadLogin(t allowlists.Target, h http.Header) string {
	if !s.hasSecret(t) {
		return ""
	}
	for name, values := range h {
		for _, value := range values {
			c := parseCredential(value)
			for _, part := range []string{c.token, c.user, c.password} {
				if secret, ok := s.secretFor(t, part); ok && secret.Download && isCredentialHeader(name) {
					return secret.Name
				}
			}
		}
	}
	return ""
}

// PrepareRequest makes out fit for target, if that has a secret. Only a secure
// request gets the value.
func (s *Set) PrepareRequest(target allowlists.Target, secure bool, out *http.Request) error {
	if secure {
		return s.inject(target, out)
	}
	owner := s.owner(target, false)
	if s.exclusive(owner) {
		s.cookies.filter(target.Host(), out.Header)
	}
	if s.hasSecret(owner) {
		askForScrubbable(out.Header)
	}
	return nil
}

// inject puts t's secrets in the place of their placeholders, and asks for a
// response that can be scrubbed. out must go to t over verified TLS.
func (s *Set) inject(t allowlists.Target, out *http.Request) error {
	if !s.hasSecret(t) {
		return nil
	}
	header := out.Header.Clone() // the client's request may share the map, and keeps its placeholders
	for name, values := range header {
		if !isCredentialHeader(name) {
			continue
		}
		for i, value := range values {
			var err error
			if values[i], err = s.substitute(t, value); err != nil {
				return err
			}
		}
	}
	if s.exclusive(t) {
		s.cookies.filter(t.Host(), header)
	}
	askForScrubbable(header)
	out.Header = header
	return nil
}

// substitute returns a credential header's value as t is to see it.
func (s *Set) substitute(t allowlists.Target, header string) (string, error) {
	c := parseCredential(header)
	parts := []string{c.token}
	if c.basic {
		parts = []string{c.user, c.password}
	}
	found := false
	for i, part := range parts {
		if secret, ok := s.secretFor(t, part); ok {
			value, err := s.value(secret)
			if err != nil {
				return "", err
			}
			parts[i], found = value, true
		}
	}
	if !found {
		return header, nil
	}
	token := strings.Join(parts, ":")
	if c.basic {
		token = base64.StdEncoding.EncodeToString([]byte(token))
		s.rememberBasic(token, c.token)
	}
	return c.scheme + token, nil
}
