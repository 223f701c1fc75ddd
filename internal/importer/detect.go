package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sbx/internal/hint"
)

// A signature is what every file of a format has: a line for each pattern.
type signature struct {
	format Format
	lines  []string
}

// The first signature that fits counts. They are loose enough to fit a broken file,
// whose reader then names the mistake.
var signatures = []signature{
	{Docker, []string{`schemaVersion:`, `kind:[ \t]*["']?(sandbox|mixin|agent|workload|set)\b`}},
	{Docker, []string{`(- )?type:.*com\.docker\.sandbox/network-policy`}},
	{OpenShell, []string{`network_policies:`}},
	{AgenticWorkflow, []string{`\A\s*---[ \t]*\n(?s:.*)\n---`, `network:`, `(allowed|blocked):|network:.*(allowed|defaults)`}},
	{HardenRunner, []string{`(- )?uses:[ \t]*["']?(?i:step-security/harden-runner)@`}},
	{Codex, []string{`\[(permissions\.|(features\.)?network_proxy|experimental_network|sandbox_workspace_write|mcp_servers\.|model_providers\.)|` +
		`(default_permissions|approval_policy|sandbox_mode|model_reasoning_effort|(features\.)?network_proxy)[ \t]*[=.]`}},
	{Devcontainer, []string{`(sudo )?(iptables|ipset)[ \t]+(-|add|create)`}},
	{Smokescreen, []string{`["']?global_(allow|deny)_list["']?[ \t]*:`}},
	{Smokescreen, []string{`["']?(services|default)["']?[ \t]*:`, `.*\ballowed_domains["']?[ \t]*:`}},
	{Squid, []string{`(acl|http_access|http_port)[ \t]`}},
}

// detect returns "" for JSON, whose keys tell the tools apart.
func detect(name, text string) (Format, error) {
	has := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) }
	lacks := func(line string) bool { return !has(`(?m)^[ \t]*(` + line + `)`) }
	isJSON := has(`\A\s*(//.*\s*)*(\{|/\*)`)
	if isJSON && !has(`"(global_(allow|deny)_list|allowed_domains)"`) || has(`\A\s*"(sandbox|permissions|network|(allowed|denied)Domains)"\s*:`) {
		return "", nil
	}
	for _, s := range signatures {
		if !slices.ContainsFunc(s.lines, lacks) {
			return s.format, nil
		}
	}
	switch why := whyNotPlain(name, text); {
	case isJSON:
		return "", nil
	case why != "":
		return "", unknownFormat(why)
	case !lacks(`\.\w`):
		return Squid, nil
	}
	return Plain, nil
}

// detectSettings returns "" for the JSON of some other tool.
func detectSettings(top []member, name string) Format {
	has := func(keys ...string) bool {
		return slices.ContainsFunc(top, func(m member) bool { return slices.Contains(keys, m.key) })
	}
	network := has("network", "filesystem", "allowedDomains", "deniedDomains")
	switch {
	case has("sandbox", "permissions"):
		return Claude
	case network && has("extends", "command", "ssh", "devices"), strings.Contains(name, "fence"):
		return Fence
	case network:
		return SRT
	case len(top) == 0, has("model", "hooks", "env", "statusLine", "enabledPlugins"), strings.Contains(name, "settings"):
		return Claude
	}
	return ""
}

func unknownFormat(why string) error {
	var names []string
	for _, f := range Formats() {
		names = append(names, string(f))
	}
	return hint.With(fmt.Errorf("this is in no format that sbx knows: %s", why),
		"if it is one of these, name it with --format: "+strings.Join(names, ", "))
}
