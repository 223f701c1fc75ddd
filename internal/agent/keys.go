package agent

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// This file is for the keys that the user gives to a command other than their
// agent. It may be a script that starts the agent, or a program that uses the
// vendor's library. It gets no login and no other key.

var (
	codexKeys  = []string{"CODEX_API_KEY", "OPENAI_API_KEY", codexToken}
	geminiKeys = []string{"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_ACCESS_TOKEN"}
)

// KeyVariables returns the names of the variables from which agents take their keys.
func KeyVariables() []string { return slices.Concat(claudeKeys(), codexKeys, geminiKeys) }

// PrepareKeys is Prepare for a command that is no agent. Unless Host.Given has
// an agent's key, it reads nothing and the Setup is empty.
func PrepareKeys(host Host) (Setup, error) {
	b := newBuilder(host)
	if err := b.concealGiven(); err != nil {
		return Setup{}, err
	}
	return b.Setup, nil
}

// concealGiven conceals the given keys that no earlier step has decided on.
func (b *builder) concealGiven() error {
	if b.host.Conceal == nil {
		return nil
	}
	b.host.Args = nil // they are another program's
	unhandled := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return b.host.Given[name] == "" || b.handled[name] })
	}
	if names := unhandled(claudeKeys()); len(names) > 0 {
		if err := concealGivenClaude(b, names); err != nil {
			return err
		}
	}
	if names := unhandled(codexKeys); len(names) > 0 {
		if err := concealGivenCodex(b, names); err != nil {
			return err
		}
	}
	if len(unhandled(geminiKeys)) > 0 {
		return concealGivenGemini(b)
	}
	return nil
}

// passRouting passes the shell's variables that say where a key goes, unless
// they hold a login themselves.
func (b *builder) passRouting(names ...string) {
	b.passEnv(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.Contains(b.host.Environ[name], "@") }), b.host.Environ)
}

// concealGivenClaude binds keys both to where the variables send a library, and
// to where the user's settings send the client.
func concealGivenClaude(b *builder, names []string) error {
	c, err := loadClaudeConfig(b)
	if err != nil {
		return err
	}
	if err := c.addAWSRegion(b); err != nil {
		return err
	}
	trusted := c.layers.trusted()
	client, library := trusted.env(), trusted.where(func(l *claudeLayer) bool { return l.level == claudeShell || l.level == claudeGiven }).env()
	if err := checkClaudeSwitches(client); err != nil {
		return err
	}
	routing := []string{"ANTHROPIC_BASE_URL", "CLAUDE_CODE_USE_GATEWAY"}
	for _, p := range claudeProvidersOf(client) {
		routing = append(routing, p.routing(client)...)
	}
	b.passRouting(routing...)

	settings := trusted.between(claudeUser, claudeUser).env()
	maps.DeleteFunc(settings, func(name, value string) bool {
		_, given := b.host.Given[name]
		return given || !slices.Contains(routing, name) || strings.Contains(value, "@")
	})
	if len(settings) > 0 {
		if b.Files[".claude/settings.json"], err = (document{"env": settings}).encodeJSON(); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := b.conceal(name, slices.Concat(claudeURLs(name, library), claudeURLs(name, client))...); err != nil {
			return err
		}
	}
	if b.host.Terminal && b.concealed("ANTHROPIC_API_KEY") {
		b.State[".claude.json"] = func(old []byte) ([]byte, error) {
			state := parseState(old)
			approveClaudeKey(state, b.Env["ANTHROPIC_API_KEY"])
			return state.encodeJSON()
		}
	}
	return nil
}

// concealGivenCodex does the same for OpenAI's libraries and Codex.
func concealGivenCodex(b *builder, names []string) error {
	b.passRouting("OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT")
	c, err := loadCodexConfig(b)
	if err != nil {
		return err
	}
	config, routing := c.trusted, document{}
	if slices.Contains(names, "CODEX_API_KEY") && !b.host.Nested && codexMayWrite(c.sandboxMode(b)) {
		routing["sandbox_mode"] = codexFullAccess // its own sandbox cannot start
	}
	provider := config.at("model_providers", config.text("model_provider"))
	for _, name := range names {
		var urls []string
		switch name {
		case "OPENAI_API_KEY": // aider, LangChain and LiteLLM read the older name too
			urls = []string{cmp.Or(b.Env["OPENAI_BASE_URL"], codexKeyAPI), b.host.Given["OPENAI_API_BASE"]}
		case codexToken: // only a Codex that sbx starts reads it
			if err := b.conceal(name, cmp.Or(provider.text("base_url"), codexKeyAPI)); err != nil {
				return err
			}
			continue
		}
		gateway := config.text("openai_base_url")
		if provider != nil {
			if gateway = ""; provider.text("env_key") == name || isTrue(provider.text("requires_openai_auth")) {
				gateway = provider.text("base_url")
			}
		}
		if gateway != "" || urls == nil {
			urls = append(urls, cmp.Or(gateway, codexKeyAPI))
		}
		if gateway != "" {
			routing.copyKeys(config, "model", "model_provider", "openai_base_url")
			if provider != nil {
				routing.ensure("model_providers", config.text("model_provider")).copyKeys(provider,
					"name", "base_url", "env_key", "query_params", "requires_openai_auth", "wire_api")
			}
		}
		if err := b.conceal(name, urls...); err != nil {
			return err
		}
	}
	if len(routing) > 0 {
		redactSettings(routing)
		b.Files[codexUserConfig], err = routing.encodeTOML()
	}
	return err
}

func concealGivenGemini(b *builder) error {
	b.passRouting("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT",
		"GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_PROJECT", "GOOGLE_GENAI_USE_VERTEXAI")
	if !isTrue(b.Env["GOOGLE_GENAI_USE_VERTEXAI"]) { // Google's libraries then take it for a Gemini key
		if err := b.conceal("GOOGLE_API_KEY", cmp.Or(b.Env["GOOGLE_GEMINI_BASE_URL"], geminiKeyAPI), "https://aiplatform.googleapis.com"); err != nil {
			return err
		}
	}
	return concealGemini(b, "", "", nil)
}
