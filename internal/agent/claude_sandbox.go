package agent

import (
	"regexp"
	"strings"
)

// replaceClaudeSandbox switches off the client's own sandbox, which needs the
// namespaces that sbx withholds, and keeps what it means for permissions.
func replaceClaudeSandbox(b *builder, c claudeConfig) {
	if enabled, _ := c.layers.setting("sandbox", "enabled"); !isTrue(enabled) || b.host.Nested {
		return
	}
	c.override(false, "sandbox", "enabled")

	var excluded []string
	for _, l := range c.layers {
		sandbox := l.settings.at("sandbox")
		excluded = append(excluded, sandbox.texts("excludedCommands")...)
		if len(sandbox.at("filesystem").texts("denyRead"))+len(sandbox.at("filesystem").texts("denyWrite")) > 0 {
			b.differencef("sbx takes the place of claude's sandbox, so the paths that %s denies to it need --hide or --read", l.name)
		}
	}
	if allows, _ := c.layers.setting("sandbox", "autoAllowBashIfSandboxed"); !isTrue(allows) {
		return
	}
	// Managed settings can forbid all hooks but their own.
	to := c.flag
	if only, by := c.layers.between(claudeManaged, claudeManaged).setting("allowManagedHooksOnly"); isTrue(only) {
		to = by
	}
	hooks, _ := to.settings.at("hooks")["PreToolUse"].([]any)
	hook := document{"type": "command", "command": claudeAllowHook(excluded)}
	to.set(append(hooks, document{"matcher": "Bash", "hooks": []any{hook}}), "hooks", "PreToolUse")
}

// claudeAllowHook returns a hook that allows the commands which the client would
// have run in its sandbox without asking. Deny and ask rules still come first.
// An allow rule would not do: it cannot leave the others to the user's rules.
func claudeAllowHook(excluded []string) string {
	others := `"dangerouslyDisableSandbox":true|"permission_mode":"plan"`
	if len(excluded) > 0 {
		const rest = `([^"\\;&|]|\\.)*` // of one command, in a JSON string
		patterns := make([]string, len(excluded))
		for i, pattern := range excluded {
			prefix, open := strings.CutSuffix(strings.Replace(pattern, ":*", " *", 1), " *")
			if patterns[i] = strings.ReplaceAll(regexp.QuoteMeta(prefix), `\*`, rest); open {
				patterns[i] += "( " + rest + ")?"
			}
		}
		one := " *(" + strings.Join(patterns, "|") + ") *"
		others += `|"command":"` + one + `([;&|]+` + one + `)*"`
	}
	return `grep -qE '` + strings.ReplaceAll(others, `'`, `'\''`) + `'; [ $? != 1 ] || ` +
		`echo '{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow"}}'`
}
