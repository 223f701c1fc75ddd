package agent

import (
	"cmp"
	"slices"
	"strings"

	"sbx/internal/secret"
)

const claudeAPI = "https://api.anthropic.com"

func prepareClaude(b *builder) error {
	c, err := loadClaudeConfig(b)
	if err != nil {
		return err
	}
	if err := c.addAWSRegion(b); err != nil {
		return err
	}
	cloud := passClaudeVariables(b, c)
	if !cloud {
		if err := b.setAPI("ANTHROPIC_BASE_URL", cmp.Or(b.Env["ANTHROPIC_BASE_URL"], claudeAPI)); err != nil {
			return err
		}
		c.applyAPIOverrides(b)
	}
	if !b.offline {
		if err := checkClaudeSwitches(c.layers.env()); err != nil {
			return err
		}
		if err := signInClaude(b, c, cloud); err != nil {
			return err
		}
		replaceClaudeSandbox(b, c)
	}
	consented := !claudeKeyUnapproved(b, c) || b.Env["CLAUDE_CODE_OAUTH_TOKEN"] == ""
	if err := concealClaude(b, c); err != nil {
		return err
	}

	b.noServers = hasFlag(b.host.Args, "--strict-mcp-config")
	b.copyInstructions(".claude", c.dir, "CLAUDE.md")
	b.copyFiles(".claude", c.dir, "keybindings.json")
	b.showDirs(".claude", c.dir, "agents", "commands", "hooks", "output-styles", "rules", "skills")
	b.Registry = ".claude/sessions" // keyed by process ID, which every sandbox counts from 1
	b.State[".claude.json"] = claudeState(b, c, consented)
	keepBypassAnswer(b, c)
	addClaudeCommands(b, c)
	err = cmp.Or(addClaudePlugins(b, c), c.passChanges(b), copyClaudeSettings(b, c.settings))
	instructClaude(b)
	return err
}

// instructClaude uses the system prompt only if the client reads no CLAUDE.md of the user's.
func instructClaude(b *builder) {
	const flag = "--append-system-prompt"
	args := b.host.Args
	if claudeReads(args, "user") && !hasFlag(args, "--bare") {
		b.instruct(".claude/CLAUDE.md")
	} else if b.host.Instructions != "" && !b.offline && flagValues(args, flag+"-file") == nil {
		if b.Args != nil {
			args = b.Args
		}
		own, _ := lastFlagValue(args, flag)
		b.Args = withFlag(args, flag, strings.TrimSpace(own+"\n\n"+b.host.Instructions))
	}
}

func addClaudeCommands(b *builder, c claudeConfig) {
	env := c.layers.trusted().env()
	for _, servers := range []document{c.state, c.state.at("projects", b.host.Project)} {
		b.addCommands(document{"mcpServers": servers["mcpServers"]}, !b.tainted(c.stateFile), env)
	}
	if !b.noServers {
		b.addCommands(b.loadOrEmpty(b.resolve(".mcp.json")), false, env)
	}
	if off, _ := c.layers.setting("disableAllHooks"); isTrue(off) || hasFlag(b.host.Args, "--bare") {
		return
	}
	for _, l := range c.layers {
		b.addCommands(l.settings, l.trusted, env)
	}
}

// passClaudeVariables also reports whether a cloud provider serves the model.
func passClaudeVariables(b *builder, c claudeConfig) (cloud bool) {
	defaults := map[string]string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
	users := c.layers.between(claudeShell, claudeUser)
	b.passEnv(slices.Concat(claudeSafeVariables, claudeRouting), defaults, users.env())
	b.passCredential(claudeCredentials, users.env())
	b.passEnv([]string{"IS_SANDBOX"}, map[string]string{"IS_SANDBOX": "1"}) // or root may not skip permissions

	trusted := c.layers.trusted().env()
	for _, p := range claudeProvidersOf(c.layers.where(func(l *claudeLayer) bool { return l.trusted || l.level == claudeUser }).env()) {
		env := users.env()
		if !isTrue(trusted[p.on]) { // a file that a sandbox could write chose it
			env = users.where(func(l *claudeLayer) bool { return !l.trusted }).env()
		}
		b.passEnv(slices.Concat(p.routing(env), p.keys), env)
		if p.aws && b.host.Given["AWS_ACCESS_KEY_ID"] == "" { // or --read ~/.aws would give the default account
			b.passEnv([]string{"AWS_PROFILE"}, env)
		}
		cloud = true
	}
	// Keys in --settings and managed settings override any variable, so they are
	// concealed like one.
	strongest := c.layers.trusted().between(claudeFlag, claudeManaged).env()
	for _, name := range append(claudeKeys(), claudeHeaders) {
		if key := strongest[name]; key != "" {
			b.Env[name] = key
		}
	}
	return cloud
}

func copyClaudeSettings(b *builder, settings document) (err error) {
	if len(settings) == 0 {
		return nil
	}
	// Helpers, such as apiKeyHelper, are commands that print credentials.
	settings.keepKeys(func(key string) bool { return !strings.HasSuffix(key, "Helper") })
	settings.remove("awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "pluginConfigs")
	settings.at("env").keepKeys(func(name string) bool {
		_, given := b.host.Given[name] // the file would override it
		harmless := !claudeReservedName().MatchString(name) && secret.IsHarmless(name, settings.at("env").text(name))
		return !given && (harmless || slices.Contains(claudeSafeVariables, name))
	})
	settings.remove("mcpServers") // the client takes none from this file
	b.redactHooks(settings)
	b.Files[".claude/settings.json"], err = settings.encodeJSON()
	return err
}

// claudeState returns the merge for ~/.claude.json, which the client saves by
// rename and so must own. Only the named keys of the host's file go in.
func claudeState(b *builder, c claudeConfig, consented bool) func(old []byte) ([]byte, error) {
	host, trusted := c.state, !b.tainted(c.stateFile)
	hostProject := host.at("projects", b.host.Project)
	b.cleanServers(host.at("mcpServers"), expandedSyntax, trusted, hostProject.texts("disabledMcpServers")...)
	b.cleanServers(hostProject.at("mcpServers"), expandedSyntax, trusted, hostProject.texts("disabledMcpServers")...)
	return func(old []byte) ([]byte, error) {
		state := parseState(old)
		project := state.ensure("projects", b.host.Project)
		state.remove("mcpServers") // one that the user has removed must not stay
		project.remove("mcpServers")
		state.copyKeys(host, "mcpServers", "theme", "editorMode", "autoCompactEnabled", "bypassPermissionsModeAccepted")
		project.copyKeys(hostProject, "mcpServers", "disabledMcpServers", "enabledMcpjsonServers", "disabledMcpjsonServers")
		if isTrue(hostProject.text("hasTrustDialogAccepted")) {
			project["hasTrustDialogAccepted"] = true
		}
		if b.concealed("ANTHROPIC_API_KEY") && consented {
			approveClaudeKey(state, b.Env["ANTHROPIC_API_KEY"])
		}
		state["hasCompletedOnboarding"] = true
		return state.encodeJSON()
	}
}

// parseState reads a state file of the sandbox's. A broken one starts afresh.
func parseState(old []byte) document {
	state, err := parseJSON(old)
	if err != nil {
		return document{}
	}
	return state
}
