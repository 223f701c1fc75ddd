package agent

import (
	"cmp"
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
	keyVariable = lazy.Regexp(`_(?:TOKEN|API_?KEY|PAT)$`)
	urlVariable = lazy.Regexp(`(?:^|_)(?:URL|HOST|ENDPOINT)$`)
)

// expandServerValues puts in the host's variables, unless they are passed and so are there inside.
func (b *builder) expandServerValues(server document) {
	for _, table := range []document{server.at("env"), server.at("headers")} {
		for key := range table {
			if value := table.text(key); secret.IsReference(value) {
				table[key] = os.Expand(value, func(name string) string {
					if b.host.Given[name] != "" || b.Env[name] != "" {
						return "${" + name + "}"
					}
					return cmp.Or(b.host.Environ[name], "${"+name+"}")
				})
			}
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
			b.Credentials[len(b.Credentials)-1].Shared = shared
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
			conceal(env, variable, serviceURL(env, variable), true)
		}
	}
}

// serviceURL returns where a local server sends the key in a variable, or "". A
// variable of the same family, as JIRA_URL is of JIRA_API_TOKEN, comes before the usual host.
func serviceURL(env document, key string) string {
	family, _, _ := strings.Cut(key, "_")
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if strings.HasPrefix(name, family+"_") && urlVariable().MatchString(name) {
			return env.text(name)
		}
	}
	if host := serverKeyHosts[key]; host != "" {
		return "https://" + host
	}
	return ""
}
