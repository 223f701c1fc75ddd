package agent

import (
	"fmt"
	"strings"
	"testing"
)

func TestServerKeysGoOnlyToAKnownHost(t *testing.T) {
	for text, want := range map[string]string{
		`"env": {"GITHUB_TOKEN": "s3cret-1"}`:                                                                                         "api.github.com",
		`"env": {"GITHUB_TOKEN": "${MY_TOKEN}", "GITHUB_HOST": "https://a.test"}`:                                                     "a.test",
		`"url": "https://a.test/", "headers": {"X-Api-Key": "s3cret-1"}`:                                                              "a.test",
		`"env": {"AZURE_DEVOPS_PAT": "s3cret-1", "AZURE_AUTHORITY_HOST": "https://b.test", "AZURE_DEVOPS_ORG_URL": "https://a.test"}`: "a.test",

		`"env": {"GITHUB_TOKEN": "s3cret-1"}, "enabled": false`:                      "",
		`"env": {"GITHUB_TOKEN": "s3cret-1"}, "args": ["--gh-host", "a.test"]`:       "",
		`"env": {"MAPS_API_KEY": "s3cret-1", "MAPS_REDIRECT_URL": "https://b.test"}`: "",
		`"env": {"PG": "${DB_PASSWORD}"}`:                                            "",
	} {
		b := newBuilder(Host{
			Environ: map[string]string{"MY_TOKEN": "s3cret-1", "DB_PASSWORD": "plain-words"},
			Conceal: func(string) string { return "held" },
		})
		servers, err := parseJSON([]byte(`{"one": {` + text + `}}`))
		if err != nil {
			t.Fatal(err)
		}
		b.cleanServers(servers, expandedSyntax, true)
		got := ""
		for _, c := range b.Credentials {
			got += strings.Join(c.Hosts, " ")
		}
		if inside := fmt.Sprint(servers, b.Env); got != want || strings.Contains(inside, "s3cret") || strings.Contains(inside, "plain-words") {
			t.Errorf("%s: the key goes to %q, and inside is %s", text, got, inside)
		}
	}
}
