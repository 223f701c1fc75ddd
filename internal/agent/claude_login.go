package agent

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"sbx/internal/hint"
)

// claudeHelperKey holds what apiKeyHelper printed. Inside, the helper prints
// this variable, so that the client sends it as it would outside.
const claudeHelperKey = "SBX_CLAUDE_HELPER_KEY"

// signInClaude adds the credential that the client would use in addition to,
// or instead of, those in its variables.
func signInClaude(b *builder, c claudeConfig, cloud bool) error {
	if err := runClaudeHelper(b, c); err != nil || cloud {
		return err
	}
	if claudeKeyUnapproved(b, c) {
		if slices.Contains(c.state.at("customApiKeyResponses").texts("rejected"), claudeKeySuffix(b.Env["ANTHROPIC_API_KEY"])) {
			delete(b.Env, "ANTHROPIC_API_KEY")
		} else if stored := b.loadOrEmpty(c.loginFile(b)); claudeToken(stored) != "" && b.Env["CLAUDE_CODE_OAUTH_TOKEN"] == "" {
			// The client will ask which to use, unless the login has expired.
			if passClaudeSubscription(b, c.loginFile(b), stored) != nil {
				delete(b.Env, "CLAUDE_CODE_OAUTH_TOKEN")
			}
		}
	}
	if anySet(b.Env, claudeCredentials) || b.Env[claudeHelperKey] != "" {
		return nil
	}
	return passClaudeLogin(b, c)
}

// claudeKeyUnapproved reports whether the client would not use ANTHROPIC_API_KEY
// without asking. Only an interactive one asks, and a key given to sbx counts as approved.
func claudeKeyUnapproved(b *builder, c claudeConfig) bool {
	key := b.Env["ANTHROPIC_API_KEY"]
	return key != "" && b.host.Terminal && !hasFlag(b.host.Args, "-p", "--print", "--bare") && b.host.Given["ANTHROPIC_API_KEY"] == "" &&
		!slices.Contains(c.state.at("customApiKeyResponses").texts("approved"), claudeKeySuffix(key))
}

// claudeKeySuffix is what the client remembers of a key.
func claudeKeySuffix(key string) string { return key[max(0, len(key)-20):] }

func runClaudeHelper(b *builder, c claudeConfig) error {
	command, by := c.layers.setting("apiKeyHelper")
	env := c.layers.trusted().env()
	switch {
	case command == "" || claudeTokenURLs(env) == nil:
		return nil
	case by.level < claudeFlag && anySet(b.host.Given, claudeCredentials):
		c.flag.set("", "apiKeyHelper")
		return nil
	}
	lifetime := 5 * time.Minute
	if ms, err := strconv.Atoi(env["CLAUDE_CODE_API_KEY_HELPER_TTL_MS"]); err == nil && ms >= 0 {
		lifetime = max(time.Duration(ms)*time.Millisecond, time.Second)
	}
	key, err := b.runHelper(claudeHelperKey, helper{
		setting: "apiKeyHelper", file: by.file, args: []string{command}, lifetime: lifetime,
		env: c.layers.trusted().where(func(l *claudeLayer) bool { return l.level != claudeGiven }).env(),
	})
	if err != nil {
		return err
	}
	b.Env[claudeHelperKey] = key
	c.override(`printf %s "$`+claudeHelperKey+`"`, "apiKeyHelper")
	return nil
}

func (c claudeConfig) loginFile(b *builder) string {
	return filepath.Join(b.pathFromEnv("CLAUDE_SECURESTORAGE_CONFIG_DIR", c.dir), ".credentials.json")
}

// passClaudeLogin turns what `claude` stored at login into a variable.
func passClaudeLogin(b *builder, c claudeConfig) error {
	if anySet(b.host.Given, claudeAccountSelectors) {
		return nil // the user has passed what that account needs
	}
	env := c.layers.env()
	if i := slices.IndexFunc(claudeAccountSelectors, func(name string) bool { return env[name] != "" }); i >= 0 {
		return unknownSelector(claudeAccountSelectors[i])
	}
	stored, err := b.load(c.loginFile(b), parseJSON)
	switch {
	case err != nil:
		return err
	case len(stored.at("enterpriseGateway")) > 0:
		return hint.With(errors.New("claude is signed in to your organisation's gateway, which sbx cannot follow"),
			"pass ANTHROPIC_BASE_URL and ANTHROPIC_AUTH_TOKEN with --env")
	case claudeToken(stored) != "":
		return passClaudeSubscription(b, c.loginFile(b), stored)
	case c.state.text("primaryApiKey") != "":
		b.Env["ANTHROPIC_API_KEY"] = c.state.text("primaryApiKey")
	default:
		b.noCredentialf("found no credential for claude: set ANTHROPIC_API_KEY, or log in by running `claude` outside sbx")
	}
	return nil
}

// claudeToken returns the token of a subscription. A console login stores one
// too, which may not ask a model.
func claudeToken(stored document) string {
	login := stored.at("claudeAiOauth")
	if scopes := login.texts("scopes"); len(scopes) > 0 && !slices.Contains(scopes, "user:inference") {
		return ""
	}
	return login.text("accessToken")
}

func passClaudeSubscription(b *builder, file string, stored document) error {
	login := stored.at("claudeAiOauth")
	b.Env["CLAUDE_CODE_OAUTH_TOKEN"] = claudeToken(stored)
	b.trackLogin("CLAUDE_CODE_OAUTH_TOKEN", file, stored, claudeToken)
	// The default model depends on the plan, which a token does not tell.
	b.passEnv([]string{"CLAUDE_CODE_SUBSCRIPTION_TYPE", "CLAUDE_CODE_RATE_LIMIT_TIER"}, map[string]string{
		"CLAUDE_CODE_SUBSCRIPTION_TYPE": login.text("subscriptionType"), "CLAUDE_CODE_RATE_LIMIT_TIER": login.text("rateLimitTier"),
	})
	return b.checkLogin("Claude", login.unixTime("expiresAt", time.Millisecond),
		"run `claude` once outside sbx to refresh it; for scheduled jobs, set CLAUDE_CODE_OAUTH_TOKEN to what `claude setup-token` prints")
}
