package agent

import (
	"slices"

	"sbx/internal/text/lazy"
)

// Variables are listed by name. A prefix would also pass an admin key, and the
// session variables of an outer Claude Code that started sbx.
var (
	// claudeCredentials are the ways to sign in to the API. One is enough.
	claudeCredentials = []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}

	// claudeRouting may hold credentials too, so it stays out of copied files.
	claudeRouting = []string{"ANTHROPIC_BASE_URL", claudeHeaders}

	claudeSafeVariables = []string{
		"ANTHROPIC_BETAS", "ANTHROPIC_MODEL", "ANTHROPIC_SMALL_FAST_MODEL", "ANTHROPIC_CUSTOM_MODEL_OPTION",
		"ANTHROPIC_DEFAULT_HAIKU_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
		"ANTHROPIC_DEFAULT_FABLE_MODEL", "ANTHROPIC_DEFAULT_MODEL", "CLAUDE_CODE_DISABLE_1M_CONTEXT", "CLAUDE_CODE_DISABLE_FAST_MODE",
		"CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP", "CLAUDE_CODE_NO_MODEL_FALLBACK", "CLAUDE_CODE_SUBAGENT_MODEL_FORCE",
		"API_TIMEOUT_MS", "BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_OUTPUT_LENGTH", "BASH_MAX_TIMEOUT_MS",
		"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR",
		"CLAUDE_CODE_DISABLE_AUTO_MEMORY", "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
		"CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
		"CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "CLAUDE_CODE_EFFORT_LEVEL", "CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS",
		"CLAUDE_CODE_MAX_OUTPUT_TOKENS", "CLAUDE_CODE_MAX_RETRIES", "CLAUDE_CODE_SUBAGENT_MODEL",
		"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_FOUNDRY", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_MANTLE",
		"CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "CLAUDE_CODE_USE_GATEWAY",
		"CLAUDE_CODE_USE_NATIVE_FILE_SEARCH", "CLAUDE_CODE_RATE_LIMIT_TIER", "CLAUDE_CODE_SUBSCRIPTION_TYPE",
		"DISABLE_AUTOUPDATER", "DISABLE_COST_WARNINGS", "DISABLE_ERROR_REPORTING", "DISABLE_PROMPT_CACHING",
		"DISABLE_TELEMETRY", "ENABLE_TOOL_SEARCH", "MAX_MCP_OUTPUT_TOKENS", "MAX_THINKING_TOKENS",
		"MCP_TIMEOUT", "MCP_TOOL_TIMEOUT", "USE_BUILTIN_RIPGREP",
	}

	// claudeReservedName matches the variables that choose an account or a route.
	claudeReservedName = lazy.Regexp(`(?i)^(?:ANTHROPIC_|CLAUDE_CODE_USE_|CLAUDE_CONFIG_DIR$|AWS_|CLOUD_ML_|GOOGLE_|VERTEX_|OTEL_|IS_SANDBOX$)|_PROXY$`)

	// claudeOtherSwitches are named like those of providers, and choose none.
	claudeOtherSwitches = []string{"CLAUDE_CODE_USE_CCR_V2", "CLAUDE_CODE_USE_COWORK_PLUGINS", "CLAUDE_CODE_USE_POWERSHELL_TOOL"}

	// claudeAccountSelectors take the place of the stored login, in ways that do
	// not reach into a sandbox.
	claudeAccountSelectors = []string{
		"ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_PROFILE", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR", "CLAUDE_CODE_CUSTOM_OAUTH_URL",
		"CLAUDE_CODE_GATEWAY_TOKEN_FILE_DESCRIPTOR", "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR",
	}
)

// ClaudeAccountVariables returns those that choose whose account claude uses, and where.
func ClaudeAccountVariables() []string {
	names := slices.Concat(claudeCredentials, claudeRouting, []string{"CLAUDE_CONFIG_DIR"})
	for _, p := range claudeProviders {
		names = append(names, p.on)
	}
	return names
}
