package agent

import (
	"maps"
	"slices"
	"strings"
)

// serverFields are the settings of a Model Context Protocol (MCP) server, in
// any of the agents, that are not meant for credentials or are cleaned below.
var serverFields = []string{
	"type", "command", "args", "cwd", "url", "httpUrl", "description", "enabled", "required", "trust",
	"env", "headers", "http_headers", "env_vars", "bearer_token_env_var", "env_http_headers",
	"timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec",
	"includeTools", "excludeTools", "enabled_tools", "disabled_tools", "tools",
}

// cleanServers takes the credentials out of a table of MCP servers, and gives
// a notice for each.
func (b *builder) cleanServers(servers document) {
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		server := servers.at(name)
		words := append([]string{server.text("url"), server.text("httpUrl"), server.text("command")}, server.texts("args")...)
		if server == nil || holdsSecret(strings.Join(words, " ")) {
			servers.remove(name)
			b.noticef("MCP server %q is left out: its address or arguments seem to hold a credential", name)
			continue
		}
		server.keepKeys(func(field string) bool { return slices.Contains(serverFields, field) })
		if lost := removeValues(server, "env", "headers", "http_headers"); len(lost) > 0 {
			b.noticef("MCP server %q goes without %s; to keep a value, refer to a variable there and pass that with --env",
				name, strings.Join(lost, ", "))
		}
	}
}

// removeValues leaves only references to variables in the named tables of
// parent, and returns the keys that it removed.
func removeValues(parent document, fields ...string) []string {
	var lost []string
	for _, field := range fields {
		values := parent.at(field)
		for key := range values {
			if !reference().MatchString(values.text(key)) {
				values.remove(key)
				lost = append(lost, key)
			}
		}
		if len(values) == 0 {
			parent.remove(field)
		}
	}
	slices.Sort(lost)
	return lost
}
