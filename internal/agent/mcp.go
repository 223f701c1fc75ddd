package agent

import (
	"maps"
	"slices"
	"strings"

	"sbx/internal/secret"
	"sbx/internal/text/lazy"
)

// serverFields are the settings of a Model Context Protocol (MCP) server, in
// any of the agents, that are not meant for credentials or are cleaned below.
var serverFields = []string{
	"type", "command", "args", "cwd", "url", "httpUrl", "description", "enabled", "required", "trust",
	"env", "headers", "http_headers", "env_vars", "bearer_token_env_var", "env_http_headers",
	"timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec",
	"includeTools", "excludeTools", "enabled_tools", "disabled_tools", "tools",
}

// A serverSyntax is how an agent's MCP servers take values from variables.
type serverSyntax struct {
	passVariable func(server document, name string)
	use          func(variable, placeholder string) string // returns what stands for a concealed key
	headerAdvice string
	expands      bool
}

var (
	// expandedSyntax is that of Claude Code and Gemini CLI.
	expandedSyntax = serverSyntax{
		passVariable: func(server document, name string) { server.ensure("env")[name] = "${" + name + "}" },
		// Runs share Claude Code's file, and not their placeholders.
		use:          func(variable, _ string) string { return "${" + variable + "}" },
		headerAdvice: "write ${NAME} for the value", expands: true,
	}
	// Codex expands nothing, and has fields that name variables.
	codexSyntax = serverSyntax{
		passVariable: func(server document, name string) {
			names, _ := server["env_vars"].([]any)
			server["env_vars"] = append(names, name)
		},
		use:          func(_, placeholder string) string { return placeholder },
		headerAdvice: "name a variable in env_http_headers",
	}
)

// cleanServers takes the credentials out of a table of MCP servers, and names
// what they then lack. trusted says that no sandbox could write the table.
func (b *builder) cleanServers(servers document, syntax serverSyntax, trusted bool, disabled ...string) {
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		server, lacksf := servers.at(name), b.differencef
		starts := !b.noServers && server.text("enabled") != "false" && !slices.Contains(disabled, name)
		if !starts {
			lacksf = func(string, ...any) {}
		}
		words := append([]string{server.text("url"), server.text("httpUrl"), server.text("command")}, server.texts("args")...)
		if server == nil || secret.InCommand(strings.Join(words, " ")) {
			servers.remove(name)
			lacksf("MCP server %q is left out: its address or arguments seem to hold a credential", name)
			continue
		}
		server.keepKeys(func(field string) bool { return slices.Contains(serverFields, field) })
		if trusted && starts && b.host.Conceal != nil {
			withhold := func() {}
			if syntax.expands {
				withhold = b.expandServerValues(server)
			}
			b.concealServerKeys(name, server, syntax)
			withhold()
		}
		if lost := removeValues(server, "headers", "http_headers"); len(lost) > 0 {
			lacksf("MCP server %q goes without %s; to keep a header, %s, and pass that with --secret", name, strings.Join(lost, ", "), syntax.headerAdvice)
		}
		var lost []string
		for _, variable := range removeValues(server, "env") {
			if b.host.Given[variable] != "" {
				syntax.passVariable(server, variable)
			} else {
				lost = append(lost, variable)
			}
		}
		if len(lost) > 0 {
			lacksf("MCP server %q goes without %s; pass each with --secret or --env", name, strings.Join(lost, ", "))
		}
	}
}

// removeValues leaves only harmless values and references to variables in the
// named tables of parent, and returns the keys that it removed.
func removeValues(parent document, fields ...string) []string {
	var lost []string
	for _, field := range fields {
		values := parent.at(field)
		for key := range values {
			if value := values.text(key); !secret.IsReference(value) && !secret.IsHarmless(key, value) && !isPlace(key, value) {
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

var place = lazy.Regexp(`^(?:https?://[^\s@?#]+|/[\w./-]{1,200}|[\w.+-]+@[\w.-]+\.[a-z]+)$`)

// isPlace reports whether a variable is only the address of a service, a file or a person.
func isPlace(name, value string) bool {
	return !secret.IsSensitiveName(name) && !strings.Contains(strings.ToUpper(name), "HOOK") && place().MatchString(value) && !secret.InCommand(value)
}
