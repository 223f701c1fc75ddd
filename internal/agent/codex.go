package agent

import (
	"cmp"
	"path/filepath"
)

const (
	codexKeyAPI     = "https://api.openai.com/v1"
	codexChatGPTAPI = "https://chatgpt.com/backend-api/codex"
)

func prepareCodex(b *builder) error {
	config, err := loadCodexConfig(b)
	if err != nil {
		return err
	}
	b.passEnv([]string{"OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT"}, b.host.Environ)
	provider := config.provider()
	if err := provider.use(b); err != nil {
		return err
	}
	if config.tainted != "" {
		b.warnUnboundAPI(config.tainted, "give codex the base URL with -c")
	}
	// Keys that were given, and that the provider does not use. Codex ignores
	// OPENAI_BASE_URL, but a program that reads OPENAI_API_KEY follows it.
	err = cmp.Or(b.conceal("CODEX_API_KEY", codexKeyAPI), b.conceal("OPENAI_API_KEY", cmp.Or(b.Env["OPENAI_BASE_URL"], codexKeyAPI)))
	if err != nil {
		return err
	}
	args, err := replaceCodexSandbox(b, config)
	if err != nil {
		return err
	}
	b.Args = provider.overrideAuth(args)

	b.copyFiles(".codex", config.dir, "AGENTS.md", "AGENTS.override.md")
	if b.Files[".codex/AGENTS.override.md"] != nil {
		b.instruct(".codex/AGENTS.override.md")
	} else {
		b.instruct(".codex/AGENTS.md")
	}
	b.showDirs(".codex", config.dir, "prompts", "rules", "skills")
	b.showDirs(".agents", filepath.Join(b.host.Home, ".agents"), "skills")
	b.noServers = hasFlag(config.args, "--ignore-user-config")
	b.addCommands(config.merged, config.tainted == "", nil)
	addCodexPlugins(b, config)
	return cmp.Or(addCodexHooks(b, config), copyCodexConfig(b, config, provider))
}

// copyCodexConfig cleans each file. Of an administrator's, only the providers change.
func copyCodexConfig(b *builder, config *codexConfig, provider *codexProvider) (err error) {
	for inside, file := range config.files {
		providers, system := file.at("model_providers"), filepath.IsAbs(inside)
		if system && providers == nil {
			continue
		}
		for name := range providers {
			providers.at(name).remove("experimental_bearer_token", "http_headers", "auth")
		}
		if !system {
			cleanCodexConfig(b, file, config.tainted == "")
			moveHookTrust(file, config.dir, filepath.Join(b.host.Home, ".codex"))
		}
		if inside == codexUserConfig {
			file.defaultToFalse("check_for_update_on_startup")
			file.ensure("analytics").defaultToFalse("enabled")
		}
		if table := providers.at(provider.name); table != nil {
			table.merge(provider.changes)
		}
		if b.Files[inside], err = file.encodeTOML(); err != nil {
			return err
		}
	}
	return nil
}

func cleanCodexConfig(b *builder, file document, trusted bool) {
	file.remove("otel", "cli_auth_credentials_store") // the host's keyring is out of reach
	file.at("shell_environment_policy").remove("set")
	for name := range file.at("profiles") {
		file.at("profiles", name, "shell_environment_policy").remove("set")
	}
	b.cleanServers(file.at("mcp_servers"), codexSyntax, trusted)
	b.redactHooks(file)
}
