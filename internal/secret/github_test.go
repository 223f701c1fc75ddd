package secret

import (
	"strings"
	"testing"
)

func TestGitHubTokensGoWhereGhSendsThem(t *testing.T) {
	const all = "GITHUB_ENTERPRISE_TOKEN GH_ENTERPRISE_TOKEN GITHUB_TOKEN GH_TOKEN"
	for _, c := range []struct{ ghHost, set, host, want, bound string }{
		{"", all, "github.com", "GH_TOKEN", "github.com api.github.com uploads.github.com"},
		{"", all, "corp.test", "", ""},
		{"", all, "acme.ghe.com", "", ""},
		{"", all, "", "", ""},
		{"corp.test", all, "corp.test:443", "GH_ENTERPRISE_TOKEN", "corp.test"},
		{"corp.test", "GITHUB_TOKEN", "github.com", "GITHUB_TOKEN", "github.com api.github.com uploads.github.com"},
		{"corp.test", "GITHUB_TOKEN GH_TOKEN", "corp.test", "", ""},
		{"https://Corp.test:8443/", "GITHUB_ENTERPRISE_TOKEN", "corp.test:8443", "GITHUB_ENTERPRISE_TOKEN", "corp.test:8443"},
		{"acme.ghe.com", all, "acme.ghe.com", "GH_TOKEN", "acme.ghe.com api.acme.ghe.com uploads.acme.ghe.com"},
		{"acme.ghe.com", all, "github.com", "", ""},
	} {
		env := map[string]string{"GH_HOST": c.ghHost}
		for name := range strings.FieldsSeq(c.set) {
			env[name] = name
		}
		getenv := func(name string) string { return env[name] }
		token, _ := GitHubToken(c.host, getenv)
		if bound := strings.Join(gitHubHosts(token, getenv), " "); token != c.want || bound != c.bound {
			t.Errorf("%+v: got %q, bound to %q", c, token, bound)
		}
	}
}
