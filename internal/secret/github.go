package secret

import (
	"cmp"
	"slices"
	"strings"
)

const githubCom = "github.com"

// gitHubVariables hold tokens, in the order in which GitHub's own client reads them.
var gitHubVariables = []string{"GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}

// GitHubToken returns the token for a host and its variable. If that is not set,
// it returns the variable that should be; "" if none is meant for the host.
func GitHubToken(host string, getenv func(string) string) (token, variable string) {
	for _, name := range gitHubVariables {
		if gitHubHostOf(name, getenv) != strings.TrimSuffix(host, ":443") || host == "" {
			continue
		}
		if token := strings.TrimSpace(getenv(name)); token != "" {
			return token, name
		}
		variable = cmp.Or(variable, name)
	}
	return "", variable
}

// gitHubHostOf returns the one host that a variable's token is for, or "". As in
// `gh help environment`, a GitHub Enterprise Server has variables of its own.
func gitHubHostOf(variable string, getenv func(string) string) string {
	named := strings.ToLower(strings.TrimSpace(getenv("GH_HOST")))
	named = strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(named, "https://"), "/"), ":443")
	if named == "" || strings.HasSuffix(named, "."+githubCom) {
		named = githubCom
	}
	switch enterprise := strings.Contains(variable, "ENTERPRISE"); {
	case !slices.Contains(gitHubVariables, variable):
		return ""
	case enterprise == isEnterpriseServer(named):
		return named
	case enterprise:
		return ""
	}
	return githubCom
}

func isEnterpriseServer(host string) bool {
	return host != githubCom && !strings.HasSuffix(host, ".ghe.com")
}

// gitHubHosts returns where git and gh send a variable's token.
func gitHubHosts(variable string, getenv func(string) string) []string {
	switch host := gitHubHostOf(variable, getenv); {
	case host == "":
		return nil
	case isEnterpriseServer(host):
		return []string{host}
	default:
		return []string{host, "api." + host, "uploads." + host}
	}
}
