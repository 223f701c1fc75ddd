package toolconfig

import (
	"cmp"
	"encoding/base64"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"sbx/allowlists"
	"sbx/internal/secret"
	"sbx/internal/text/lazy"
)

const (
	// minConcealed is the shortest value that can be concealed. A shorter one would
	// be found in responses by chance, and replaced there.
	minConcealed = 8

	// minToken is the shortest user name that is taken for a token.
	minToken = 16
)

// conceal returns what is to stand for a credential, or why nothing can.
func (j *judge) conceal(src *source, value string, urls []*url.URL) (substitute, why string) {
	substitute, isNew := j.Conceal(value)
	if !isNew {
		return substitute, ""
	}
	var hosts []string
	for _, u := range urls {
		addr, _ := netip.ParseAddr(u.Hostname())
		switch {
		case addr.IsLoopback() || strings.HasSuffix("."+u.Hostname(), ".localhost"):
			why = "its registry is on this machine"
		case u.Scheme != "https":
			why = "its registry is not served over https"
		case !slices.Contains(hosts, hostOf(u)):
			hosts = append(hosts, hostOf(u))
		}
	}
	switch {
	case hosts == nil:
		return "", cmp.Or(why, "your settings name no host for it")
	case len(value) < minConcealed:
		return "", "it is too short to conceal"
	case strings.ContainsFunc(value, unicode.IsControl):
		return "", "it is not one line"
	case strings.HasPrefix(value, "{") && strings.HasSuffix(value, "}"):
		return "", "it is encrypted"
	}
	// Tools share tokens, and an echo can have only one placeholder in its place.
	if i := slices.IndexFunc(j.Logins, func(l Login) bool { return l.Value == value }); i >= 0 {
		substitute = j.Logins[i].Placeholder
	}
	j.Logins = append(j.Logins, Login{src.name, src.path, value, substitute, hosts})
	for _, host := range hosts {
		j.AuthoritiesOf[host] = append(j.AuthoritiesOf[host], j.authorities...)
	}
	return substitute, ""
}

// concealLogin keeps the encoding that the tool expects of a login.
func (j *judge) concealLogin(src *source, s *setting, urls []*url.URL) (value, why string) {
	secretPart, encode := s.value, func(text string) string { return text }
	if plain, err := base64.StdEncoding.DecodeString(s.value); err == nil && (j.is(j.tool.encoded, s) || j.is(j.tool.pairs, s)) {
		secretPart, encode = string(plain), func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	}
	if user, password, ok := strings.Cut(secretPart, ":"); ok && j.is(j.tool.pairs, s) {
		user, password, why = j.concealPair(src, user, password, urls)
		return encode(user + ":" + password), why
	}
	scheme := ""
	if token, ok := strings.CutPrefix(secretPart, "Bearer "); ok {
		scheme, secretPart = "Bearer ", token
	}
	substitute, why := j.conceal(src, secretPart, urls)
	return encode(scheme + substitute), why
}

// concealPair is for Basic authentication, in which either part may be the token.
func (j *judge) concealPair(src *source, user, password string, urls []*url.URL) (_, _, why string) {
	isFiller := slices.Contains([]string{"", "x", "X", "x-oauth-basic", "api_token"}, password)
	if !strings.Contains(user, "@") && len(user) >= minToken && (isFiller || isRandom(user)) {
		user, why = j.conceal(src, user, urls)
	}
	if !isFiller && why == "" && !isVariable(password) {
		password, why = j.conceal(src, password, urls)
	}
	return user, password, why
}

// concealURL returns a URL with placeholders for its login. If that cannot be, or the
// credential is in its path, it returns one that will be refused, and why.
func (j *judge) concealURL(src *source, text string) (_, why string) {
	u, login, rest := splitLogin(text)
	if u == nil {
		if strings.Contains(text, "@") {
			return "https://" + secret.Redacted + ".invalid/", "its address cannot be read"
		}
		return text, ""
	}
	if hasTokenInPath("//"+u.Host+rest) || secret.RedactCommand(rest) != rest {
		return u.Scheme + "://" + u.Host + "/" + secret.Redacted + "/", "its address seems to hold the credential"
	}
	if login != "" {
		user, password, hasPassword := strings.Cut(login, ":")
		newUser, newPassword, problem := j.concealPair(src, unescape(user), unescape(password), []*url.URL{u})
		if why = problem; why != "" {
			return u.Scheme + "://" + u.Host + rest, why
		}
		if login = reescape(user, newUser); hasPassword {
			login += ":" + reescape(password, newPassword)
		}
		login += "@"
	}
	return u.Scheme + "://" + login + u.Host + rest, ""
}

// hasTokenInPath takes an address that starts with "//". Azure's feeds have IDs there.
func hasTokenInPath(address string) bool {
	_, path, _ := strings.Cut(address[len("//"):], "/")
	return isRandom(path) && !strings.Contains(address, "/_packaging/")
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// reescape returns a part of a login as it was spelled, unless it has been replaced.
func reescape(spelled, now string) string {
	if unescape(spelled) == now {
		return spelled
	}
	return url.User(now).String()
}

// urlParts takes a login apart as the tools do, which is more leniently than net/url.
var urlParts = lazy.Regexp(`^(?:sparse\+)?(https?)://(?:([^/]*)@)?([^/@?#]+)(.*)$`)

// splitLogin returns a URL's scheme and host, or nil, and what stands before and after the host.
func splitLogin(text string) (origin *url.URL, login, rest string) {
	parts := urlParts().FindStringSubmatch(text)
	if parts == nil {
		return nil, "", ""
	}
	if _, err := allowlists.ParseTarget(parts[3], 443); err != nil {
		return nil, "", ""
	}
	return &url.URL{Scheme: parts[1], Host: parts[3]}, parts[2], parts[4]
}

// withoutLogins makes a key fit for a message, since some are URLs.
func withoutLogins(key string) string {
	return randomWord().ReplaceAllStringFunc(secret.RedactCommand(key), func(word string) string {
		if isRandom(word) {
			return secret.Redacted
		}
		return word
	})
}

// hostOf returns a URL's host as a rule spells it.
func hostOf(u *url.URL) string {
	return strings.ToLower(strings.TrimSuffix(u.Host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme]))
}
