package agent

import (
	"cmp"
	"slices"
)

const claudeHeaders = "ANTHROPIC_CUSTOM_HEADERS"

// claudeKeys returns every variable that holds a key or token of Claude Code's.
func claudeKeys() []string {
	names := slices.Clone(claudeCredentials)
	for _, p := range claudeProviders {
		names = append(names, p.keys...)
	}
	return slices.Compact(names)
}

// claudeURLs returns where a client with these variables sends a credential.
func claudeURLs(name string, env map[string]string) (urls []string) {
	if name == "ANTHROPIC_AUTH_TOKEN" || name == claudeHelperKey {
		urls = claudeTokenURLs(env)
	}
	for _, p := range claudeProvidersOf(env) {
		if name == claudeHeaders || slices.Contains(p.keys, name) {
			urls = append(urls, p.baseURLs(env)...)
		}
	}
	if urls != nil {
		return urls
	}
	if i := slices.IndexFunc(claudeProviders, func(p claudeProvider) bool { return slices.Contains(p.keys, name) }); i >= 0 {
		return claudeProviders[i].baseURLs(env)
	}
	return []string{cmp.Or(env["ANTHROPIC_BASE_URL"], claudeAPI)}
}

// claudeTokenURLs returns where ANTHROPIC_AUTH_TOKEN and the helper's key go, or
// nil if a cloud takes its own credential instead.
func claudeTokenURLs(env map[string]string) (urls []string) {
	providers := claudeProvidersOf(env)
	if len(providers) == 0 {
		return []string{cmp.Or(env["ANTHROPIC_BASE_URL"], claudeAPI)}
	}
	for _, p := range providers {
		if isTrue(env[p.skipAuth]) {
			urls = append(urls, p.baseURLs(env)...)
		}
	}
	return urls
}

// concealClaude binds each credential to the API that the user's own settings give.
func concealClaude(b *builder, c claudeConfig) error {
	b.warnLoginInURL("ANTHROPIC_BASE_URL")
	env := c.layers.trusted().env()
	for _, name := range append(claudeKeys(), claudeHelperKey) {
		if err := b.conceal(name, claudeURLs(name, env)...); err != nil {
			return err
		}
	}
	if err := b.concealHeaders(claudeHeaders, "\n", claudeURLs(claudeHeaders, env)); err != nil {
		return err
	}
	for _, name := range append(claudeKeys(), claudeHelperKey, claudeHeaders) {
		for _, l := range c.layers.trusted().between(claudeFlag, claudeManaged) {
			if l.env[name] != "" && b.concealed(name) {
				l.set(b.Env[name], "env", name)
			}
		}
	}
	for _, l := range c.layers.between(claudeUser, claudeUser) {
		if !l.trusted && l.env["ANTHROPIC_BASE_URL"] != "" {
			b.warnUnboundAPI(l.file, "set ANTHROPIC_BASE_URL with --env")
		}
	}
	return nil
}

// approveClaudeKey answers the question that an interactive client asks about
// each key that is new to it, as every placeholder is. Other runs may share the
// file, so their answers stay for a while.
func approveClaudeKey(state document, placeholder string) {
	const kept = 32
	answers := state.ensure("customApiKeyResponses")
	approved := answers.texts("approved")
	answers["approved"] = slices.Concat(approved[max(0, len(approved)-kept):], []string{claudeKeySuffix(placeholder)})
	answers["rejected"] = answers.texts("rejected")
}
