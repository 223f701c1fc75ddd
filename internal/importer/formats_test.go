package importer

import (
	"fmt"
	"strings"
	"testing"
)

// A reading is a text, the rules that it gives ("" for an error), and something that is said of them.
type reading struct{ text, want, noted string }

func expectEach(t *testing.T, format Format, readings []reading) {
	t.Helper()
	for _, c := range readings {
		if im := expect(t, c.text, Options{}, c.want, c.noted); im.Format != format {
			t.Errorf("%.300s\nis read as %q", c.text, im.Format)
		}
	}
}

func TestCodex(t *testing.T) {
	const on, profile = "[permissions.p.network]\nenabled = true\n", "[permissions.%s]\nextends = %q\n"
	const one = `domains = { "a.test" = "allow" }` + "\n"
	expectEach(t, Codex, []reading{
		{on + `domains = { "**.a.test" = "allow", "*" = "allow", "x.a.test:22" = "deny" }`, "!x.a.test *.a.test a.test", "ignores the port"},
		{on + "mode = 'limited'\n" + `domains = { "**.a.test" = "allow", "b.test" = "deny" }`, "!b.test *.a.test_GET,HEAD,OPTIONS a.test_GET,HEAD,OPTIONS", ""},
		{on + `domains = { "A.test" = "deny", "a.test" = "allow" }`, "!a.test", ""},
		{on + "denied_domains = ['a.test']\nallowed_domains = ['a.test', 'b.test']", "!a.test b.test", ""},
		{on + `domains = { "a.test" = "block" }`, "", `"a.test" is set to neither`},
		{on + `domains = { "a*.test" = "deny" }`, "", `"a*.test"`},
		{on + `domains = ["a.test"]`, "", "wrong type"},
		{on + `domains = { "**.a.test" = "allow", "b.test" = "allow" }` + "\nmitm.hooks.h.host = 'x.a.test'", "b.test", "a hook limits"},
		{"[permissions.p.network]\nenabled = false\n" + one, "", "turned off"},
		{"[features.network_proxy]\n" + one, "a.test", "nothing in this file turns"},
		{on + one + "[features.network_proxy.domains]\n'a.test' = 'deny'", "!a.test", "beats it"},
		{"[network_proxy.policy]\nallowed_domains = ['*.a.test']\ndenied_domains = ['**.x.a.test']", "!*.x.a.test !x.a.test *.a.test", ""},
		{on + one + "[permissions.q.network]\n" + one, "", "--role: p, q"},
		{"default_permissions = ':workspace'\n" + on + one, "", "built-in profile"},
		{fmt.Sprintf(profile, "p", "p") + on + one, "", "extends itself"},
		{fmt.Sprintf(profile, "p", "elsewhere") + on + one, "", `"elsewhere"`},
		{fmt.Sprintf(profile, "p", ":workspace") + on + one, "a.test", ""},
		{"approval_policy = 'never'\n[mcp_servers.x]\nurl = 'https://a.test'", "", "name no domains"},
		{on + "domains = {", "", "not TOML"},
	})
}

func kit(runtime string) string {
	return "capabilities:\n- type: com.docker.sandbox/network-policy@2\n  config: {runtime: {" + runtime + "}}\n"
}

func TestDocker(t *testing.T) {
	const head = "schemaVersion: '2'\nkind: mixin\n"
	expectEach(t, Docker, []reading{
		{head + "network: {allowedDomains: [a.test], deniedDomains: ['*.b.test']}", "!*.b.test a.test", "now covers any number"},
		{head + "caps: {network: {allow: ['a.test:22']}}\nextends: other", "a.test:22", "not in this file"},
		{head + "permissions: {network: {allow: [a.test, 'b.test:80'], deny: [c.test]}}", "!c.test a.test:443 b.test:80", "port 443"},
		{head + "permissions: {network: {allow: [a.test], block: [c.test]}}", "", `"block"`},
		{kit("allow: [a.test, 'b.test:22'], deny: ['**:22']"), "a.test", "port 22"},
		{kit("allow: ['**', {hosts: [a.test], methods: [ANY], paths: ['/**']}]"), "a.test", ""},
		{kit("allow: [a.test, {hosts: [b.test], methods: []}, {hosts: [c.test], query: x}]"), "a.test", "skipped an entry"},
		{kit("allow: [a.test], deny: [{host: b.test}]"), "", "no hosts"},
		{kit("allow: [a.test]") + "- group: {capabilities: [{config: {runtime: {deny: [a.test]}}}]}", "", `within "group"`},
		{strings.Replace(kit("allow: [a.test]"), "@2", "@9", 1), "", "does not know"},
	})
}

func TestPathGlobs(t *testing.T) {
	for _, c := range []struct{ glob, allowed, denied string }{
		{"/a/**", "/a/*", "/a/*"},
		{"/a/*/b", "/a/*/b", "/a/*/b"},
		{"/a/x**.txt", "/a/x*.txt", "/a/x*.txt"},
		{"/a/", "/a/", "/a/"},
		{"/a/*", "", "/a/*"},
		{"/a/***", "", "/a/*"},
		{"/a/v[0-9]/b", "", "/a/*"},
		{"/a/**/b/**/c", "", "/a/*"},
		{"/a/**/b", "/a/*/*/*/*/b,/a/*/*/*/b,/a/*/*/b,/a/*/b", "/a/*"},
	} {
		list := fmt.Sprintf(": [{hosts: [a.test], methods: [GET], paths: [%q]}]", c.glob)
		if c.allowed != "" {
			c.allowed = "a.test_GET_" + c.allowed
		}
		expect(t, kit("allow"+list), Options{}, c.allowed)
		expect(t, kit("deny"+list), Options{}, "!a.test_GET_"+c.denied)
	}
}

func TestOpenShell(t *testing.T) {
	policy := func(endpoints ...string) string {
		return "network_policies:\n p: {binaries: [{path: /bin/x}], endpoints: [{port: 443, " + strings.Join(endpoints, "}, {port: 443, ") + "}]}"
	}
	const rest, readOnly = "host: a.test, protocol: rest, enforcement: enforce, ", "a.test:443_GET,HEAD,OPTIONS"
	expectEach(t, OpenShell, []reading{
		{policy(rest + "access: read-only"), readOnly, ""},
		{policy(rest + "access: read-write"), "a.test:443_GET,HEAD,OPTIONS,PATCH,POST,PUT", ""},
		{policy(rest + "access: full, deny_rules: [{method: DELETE, path: '/**', query: {x: y}}]"), "!a.test:443_DELETE a.test:443", "always holds"},
		{policy("host: a.test, ports: ['22'], protocol: TCP"), "a.test:22", ""},
		{policy(rest + "rules: all"), "", "mend that line"},
		{policy(rest + "access: most"), "", "neither rules"},
		{policy(rest + "rules: []"), "", "neither rules"},
		{policy(rest + "rules: [{allow: {method: GET, path: /x, query: {a: b}}}, {allow: {}}]"), "", "such as a query"},
		{policy("host: a.test, protocol: rest, access: read-only"), readOnly, "did not enforce"},
		{policy("host: '**.a.test'", "host: '*.b.test'", "host: '2001:db8::1'"), "*.a.test:443 [2001:db8::1]:443", "one label"},
		{policy("host: a.test", rest+"access: read-only"), readOnly, "would lift"},
		{policy("host: a.test, protocol: mcp"), "", `protocol "mcp"`},
		{policy("host: a.test, allowed_ips: [203.0.113.0/24]", "allowed_ips: [203.0.113.0/24]"), "", "allowed_ips"},
		{policy(rest + "path: '/v1/**', access: read-only"), readOnly + "_/v1,/v1/*", ""},
		{policy(rest + "path: '/v1/**', rules: [{allow: {method: GET, path: /v1/x}}, {allow: {method: GET, path: '/**'}}]"), "a.test:443_GET_/v1/x", "not wholly within"},
		{policy(rest+"access: full", "host: a.test, protocol: graphql, path: /query, access: read-only"), "!a.test:443_/query a.test:443", "wider endpoint"},
		{"network_policies:\n p: {endpoints: [{host: a.test, port: 443}]}", "", "lists no program"},
		{policy("host: a.test, ports: [" + strings.Repeat("1, ", maxEndpoints+1) + "]"), "", "limit of 2000"},
	})
}

func TestAgenticWorkflow(t *testing.T) {
	front := func(network string) string { return "---\nnetwork: {" + network + "}\n---\nText: [" }
	expectEach(t, AgenticWorkflow, []reading{
		{front("allowed: ['http://a.test/', 203.0.113.7, localhost]"), "*.a.test:80 203.0.113.7 a.test:80", "--host-port"},
		{front("allowed: ['*.a.test'], blocked: ['*.x.a.test']"), "!*.x.a.test !x.a.test *.a.test", `without "a.test" itself`},
		{front("allowed: [python, python-native, containers]"), "@conda @pypi", `ecosystem "containers"`},
		{front("allowed: [a.test], blocked: [python]"), "", `deny: sbx does not have the hosts of the ecosystem "python"`},
		{front("allowed: [a.test], firewall: {allow-urls: ['https://a.test/x']}"), "", "allow-urls"},
		{"---\nnetwork: defaults\n---\n", "", `"defaults"`},
	})
	for ecosystem, presets := range ecosystemPresets {
		for _, preset := range presets {
			if len(presetRules("@"+preset)) == 0 {
				t.Errorf("%s: there is no preset %s", ecosystem, preset)
			}
		}
	}
}

func TestHardenRunner(t *testing.T) {
	job := func(name, inputs string) string {
		return " " + name + ":\n  steps:\n  - uses: step-security/harden-runner@v2\n    with: {" + inputs + "}\n"
	}
	two := "jobs:\n" + job("a", "allowed-endpoints: a.test") + job("b", "allowed-endpoints: b.test")
	expectEach(t, HardenRunner, []reading{
		{two, "", "--role: a, b"},
		{"jobs:\n" + job("a", "allowed-endpoints: &x a.test") + job("b", "allowed-endpoints: *x") + job("c", "egress-policy: audit"), "a.test:443", ""},
		{"jobs:\n" + job("a", "egress-policy: audit, allowed-endpoints: 'a.test:22 x*.a.test'"), "a.test:22", "--mode learn"},
		{"env: {MORE: b.test}\njobs:\n" + job("a", "allowed-endpoints: '${{ env.MORE }} ${{ vars.zone }}.a.test'"), "b.test:443", "expression"},
		{"jobs:\n" + job("a", "allowed-endpoints: a.test, denied-endpoints: b.test"), "", "denied-endpoints"},
	})
	expect(t, two, Options{Role: "b"}, "b.test:443")
}

func TestFirewallScript(t *testing.T) {
	const accept = "\niptables -A OUTPUT -m set --match-set ok dst -j ACCEPT\n"
	const add = "add() { local name=$1; for ip in $(getent ahosts \"$name\" | cut -f1); do ipset add ok \"$ip/32\" -exist; done; }\n"
	expectEach(t, Devcontainer, []reading{
		{add + "add a.test || true\nunused() { add b.test; }" + accept, "a.test", ""},
		{add + "L='a.test\n b.test'\nL=\"$L ${MORE:-c.test} api.$ZONE\"\nfor d in $L; do add $d; done" + accept, "a.test b.test c.test", ""},
		{add + "while read -r d; do add $d; done <<END\na.test\n# b.test\nEND" + accept, "a.test", ""},
		{add + "L=(a.test)\nif [ \"$WIDE\" = 1 ]; then L+=(b.test); fi\n[ -n \"$X\" ] && add c.test\nfor d in \"${L[@]}\"; do add $d; done" + accept,
			"a.test", `"b.test", which the script allows only under a condition`},
		{add + "while read d; do add $d; done < hosts.txt" + accept, "", "known only when the script runs"},
		{add + "add '*.a.test'" + accept, "", "a wildcard resolves to no address"},
		{add + "add a.test\niptables -A OUTPUT -m set --match-set ok dst -j DROP", "!a.test", ""},
		{add + "add a.test\niptables -A OUTPUT -m set ! --match-set ok dst -j REJECT", "a.test", ""},
		{add + "add a.test\niptables -A INPUT -m set --match-set ok src -j ACCEPT", "", "no rule for outgoing TCP"},
		{add + "add a.test\niptables -A OUTPUT -p tcp --dport 80 -j DROP" + accept, "a.test:443", "port 80"},
		{add + "add a.test" + accept + "iptables -A OUTPUT -p tcp --dport 80 -j DROP", "a.test", ""},
		{"curl -s https://api.github.com/meta | jq -r '.git[]' | while read r; do ipset add ok $r; done" + accept, "@github", "narrowed to @github"},
		{"ipset add ok $(nslookup a.test 203.0.113.53)" + accept, "a.test", ""},
		{"iptables -A OUTPUT -p tcp -d a.test -m multiport --dports 22,443 -j ACCEPT\niptables -A OUTPUT -p udp -d b.test -j ACCEPT", "a.test:22 a.test:443", ""},
		{"iptables -A OUTPUT -d a.test -m owner --uid-owner 0 -j ACCEPT\niptables -A SPARE -d b.test -j ACCEPT", "", "a condition that sbx cannot"},
		{"iptables -A OUTPUT -d a.test -j ACCEPT\niptables -A OUTPUT -d $BAD -j DROP", "", "line 2: cannot import a deny"},
		{"f() { f; f; f; f; }\nf" + accept, "", "more steps"},
		{"a=a.test\n" + strings.Repeat("a=\"$a $a\"\n", 64) + accept, "", "more steps"},
		{"if true" + accept, "", "not a shell script"},
	})
}
