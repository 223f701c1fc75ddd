package agent

import (
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"

	"sbx/internal/secret"
	"sbx/internal/text/lazy"
)

// serverKeyHosts says where much-used MCP servers send the key in a variable.
var serverKeyHosts = map[string]string{
	"GITHUB_PERSONAL_ACCESS_TOKEN": "api.github.com",
	"GITHUB_TOKEN":                 "api.github.com",
	"GITLAB_PERSONAL_ACCESS_TOKEN": "gitlab.com",
	"BRAVE_API_KEY":                "api.search.brave.com",
	"EXA_API_KEY":                  "api.exa.ai",
	"FIGMA_API_KEY":                "api.figma.com",
	"FIRECRAWL_API_KEY":            "api.firecrawl.dev",
	"LINEAR_API_KEY":               "api.linear.app",
	"NOTION_TOKEN":                 "api.notion.com",
	"PERPLEXITY_API_KEY":           "api.perplexity.ai",
	"SLACK_BOT_TOKEN":              "slack.com",
}

var (
	keyVariable = lazy.Regexp(`^(.+?)(?:_PERSONAL)?(?:_ACCESS|_API|_AUTH|_BOT)?_(?:TOKEN|API_?KEY|PAT)$`)
	otherURL    = lazy.Regexp(`REDIRECT|CALLBACK|HOOK|PROXY|AUTH`)
	urlVariable = lazy.Regexp(`(?:^|_)(?:URL|HOST|ENDPOINT)$`)
)

// expandServerValues puts in the host's variables, unless they are passed and so are there
// inside. The function that it returns takes out the credentials that have not been concealed by then.
func (b *builder) expandServerValues(server document) (withhold func()) {
	var checks []func()
	for _, table := range []document{server.at("env"), server.at("headers")} {
		for key := range table {
			if !secret.IsReference(table.text(key)) {
				continue
			}
			table[key] = os.Expand(table.text(key), func(name string) string {
				if b.host.Given[name] != "" || b.Env[name] != "" || b.host.Environ[name] == "" {
					return "${" + name + "}"
				}
				checks = append(checks, func() {
					if secret.IsSensitiveName(name) && !secret.IsReference(table.text(key)) {
						table[key] = secret.Redacted
					}
				})
				return b.host.Environ[name]
			})
		}
	}
	return func() {
		for _, check := range checks {
			check()
		}
	}
}

// concealServerKeys makes a credential of each key whose host is known: a remote
// server's own, or the service that a local one asks.
func (b *builder) concealServerKeys(name string, server document, syntax serverSyntax) {
	conceal := func(table document, key, baseURL string, shared bool) {
		token, isBearer := strings.CutPrefix(table.text(key), "Bearer ")
		u := parseBaseURL(baseURL)
		if u == nil || u.Scheme != "https" || isLocal(u.Hostname()) || len(token) < minConcealed || strings.ContainsAny(token, "$\r\n") {
			return
		}
		variable := fmt.Sprintf("SBX_MCP_%08X", crc32.ChecksumIEEE([]byte(name+" "+key+" "+baseURL)))
		if !b.concealed(variable) {
			b.Env[variable] = b.host.Conceal(token)
			b.addCredential(variable, token, b.Env[variable], []string{baseURL})
			added := &b.Credentials[len(b.Credentials)-1]
			added.Label, added.Shared = fmt.Sprintf("%s of MCP server %q", key, name), shared
		}
		table[key] = syntax.use(variable, b.Env[variable])
		if isBearer {
			table[key] = "Bearer " + table.text(key)
		}
	}
	for _, headers := range []document{server.at("headers"), server.at("http_headers")} {
		for _, header := range slices.Sorted(maps.Keys(headers)) {
			if keyHeader().MatchString(header) {
				conceal(headers, header, server.text("httpUrl")+server.text("url"), false)
			}
		}
	}
	env := server.at("env")
	for _, variable := range slices.Sorted(maps.Keys(env)) {
		if keyVariable().MatchString(variable) && b.host.Given[variable] == "" {
			conceal(env, variable, serviceURL(server, variable), true)
		}
	}
}

// serviceURL returns where a local server sends the key in a variable, or "" unless that
// is plain. JIRA_URL says so for JIRA_API_TOKEN. The usual host counts if no other is named.
func serviceURL(server document, key string) string {
	env, stem := server.at("env"), keyVariable().FindStringSubmatch(key)[1]
	var own []string
	others := strings.Contains(strings.Join(server.texts("args"), " "), "://") ||
		slices.ContainsFunc(server.texts("args"), func(arg string) bool { return strings.HasPrefix(arg, "-") && strings.Contains(arg, "host") })
	for name := range env {
		if rest, ok := strings.CutPrefix(name, stem+"_"); ok && urlVariable().MatchString(name) && !otherURL().MatchString(rest) {
			own = append(own, env.text(name))
		}
		others = others || urlVariable().MatchString(name)
	}
	switch {
	case len(own) == 1:
		return own[0]
	case !others && serverKeyHosts[key] != "":
		return "https://" + serverKeyHosts[key]
	}
	return ""
}
