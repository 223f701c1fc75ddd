package agent

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"sbx/internal/secret"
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
	passToken    func(server document, variable string) // as the bearer token
	headerAdvice string
}

var (
	// expandedSyntax is that of Claude Code and Gemini CLI.
	expandedSyntax = serverSyntax{
		passVariable: func(server document, name string) { server.ensure("env")[name] = "${" + name + "}" },
		passToken: func(server document, variable string) {
			server.ensure("headers")["Authorization"] = "Bearer ${" + variable + "}"
		},
		headerAdvice: "write ${NAME} for the value",
	}
	// Codex expands nothing, and has fields that name variables.
	codexSyntax = serverSyntax{
		passVariable: func(server document, name string) {
			names, _ := server["env_vars"].([]any)
			server["env_vars"] = append(names, name)
		},
		passToken:    func(server document, variable string) { server["bearer_token_env_var"] = variable },
		headerAdvice: "name a variable in env_http_headers",
	}
)

// cleanServers takes the credentials out of a table of MCP servers, and names
// what they then lack. trusted says that no sandbox could write the table.
func (b *builder) cleanServers(servers document, syntax serverSyntax, trusted bool) {
	lacksf := b.differencef
	if b.noServers {
		lacksf = func(string, ...any) {}
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		server := servers.at(name)
		words := append([]string{server.text("url"), server.text("httpUrl"), server.text("command")}, server.texts("args")...)
		if server == nil || secret.InCommand(strings.Join(words, " ")) {
			servers.remove(name)
			lacksf("MCP server %q is left out: its address or arguments seem to hold a credential", name)
			continue
		}
		server.keepKeys(func(field string) bool { return slices.Contains(serverFields, field) })
		token := ""
		if trusted && !b.noServers {
			token = b.concealServerToken(name, server)
		}
		if lost := removeValues(server, "headers", "http_headers"); len(lost) > 0 {
			lacksf("MCP server %q goes without %s; to keep a header, %s, and pass that with --secret", name, strings.Join(lost, ", "), syntax.headerAdvice)
		}
		if token != "" {
			syntax.passToken(server, token)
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

// concealServerToken makes a remote server's bearer token a credential for its
// host, and returns the variable that has the placeholder, or "".
func (b *builder) concealServerToken(name string, server document) (variable string) {
	address := server.text("httpUrl") + server.text("url")
	if u := parseBaseURL(address); b.host.Conceal == nil || u == nil || u.Scheme != "https" || isLocal(u.Hostname()) {
		return ""
	}
	for _, headers := range []document{server.at("headers"), server.at("http_headers")} {
		for header := range headers {
			token, isBearer := strings.CutPrefix(headers.text(header), "Bearer ")
			if strings.EqualFold(header, "Authorization") && isBearer && len(token) >= minConcealed && !strings.ContainsAny(token, "$\r\n") {
				variable = fmt.Sprintf("SBX_MCP_%08X", crc32.ChecksumIEEE([]byte(name+" "+address)))
				headers.remove(header)
				if !b.concealed(variable) {
					b.Env[variable] = b.host.Conceal(token)
					b.addCredential(variable, token, b.Env[variable], []string{address})
				}
				return variable
			}
		}
	}
	return ""
}

// removeValues leaves only harmless values and references to variables in the
// named tables of parent, and returns the keys that it removed.
func removeValues(parent document, fields ...string) []string {
	var lost []string
	for _, field := range fields {
		values := parent.at(field)
		for key := range values {
			if !secret.IsReference(values.text(key)) && !secret.IsHarmless(key, values.text(key)) {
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
