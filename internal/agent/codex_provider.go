package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/hint"
)

// codexToken holds, inside, a provider's token that has no variable of its own.
const codexToken = "CODEX_PROVIDER_TOKEN"

// A codexProvider is the model provider that Codex would use outside.
type codexProvider struct {
	name       string // "" if Codex will ask
	config     *codexConfig
	table      document
	trustedURL string   // the base URL that the user chose, if any
	changes    document // to its table, in the copies
}

func (c *codexConfig) provider() *codexProvider {
	name := cmp.Or(c.merged.text("model_provider"), "openai")
	if hasFlag(c.args, "--oss") {
		local, _ := lastFlagValue(c.args, "--local-provider")
		name = cmp.Or(local, c.merged.text("oss_provider"))
	}
	return &codexProvider{
		name: name, config: c, table: c.merged.at("model_providers", name),
		trustedURL: c.trusted.at("model_providers", name).text("base_url"), changes: document{},
	}
}

// use passes the provider's credential, and sets the API.
func (p *codexProvider) use(b *builder) error {
	switch p.name {
	case "":
		return nil
	case "openai":
		api, err := passCodexLogin(b, p.config, p.config.trusted.text("openai_base_url"))
		return cmp.Or(err, b.setAPI("Codex's base URL", cmp.Or(p.config.merged.text("openai_base_url"), api)))
	case "ollama":
		return useLocalModel(b, "11434")
	case "lmstudio":
		return useLocalModel(b, "1234")
	case "amazon-bedrock":
		return p.useBedrock(b, "https://bedrock-mantle.%s.api.aws")
	case "amazon-bedrock-runtime":
		return p.useBedrock(b, "https://bedrock-runtime.%s.amazonaws.com")
	}
	if p.table == nil && !b.offline {
		return hint.With(fmt.Errorf("sbx does not know Codex's model provider %q", p.name), "describe it in a table below [model_providers], or choose another")
	}
	return p.useCustom(b)
}

func useLocalModel(b *builder, port string) error {
	b.passEnv([]string{"CODEX_OSS_BASE_URL", "CODEX_OSS_PORT"}, b.host.Environ)
	return b.setAPI("CODEX_OSS_BASE_URL", cmp.Or(b.Env["CODEX_OSS_BASE_URL"], "http://localhost:"+cmp.Or(b.Env["CODEX_OSS_PORT"], port)+"/v1"))
}

// useBedrock passes the model key. Keys to a whole AWS account need --env.
func (p *codexProvider) useBedrock(b *builder, format string) error {
	const key = "AWS_BEARER_TOKEN_BEDROCK"
	b.passEnv([]string{"AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE"}, b.host.Environ)
	baseURL := func(config document) string {
		table := config.at("model_providers", p.name)
		if region := cmp.Or(table.at("aws").text("region"), b.Env["AWS_REGION"], b.Env["AWS_DEFAULT_REGION"]); region != "" {
			return cmp.Or(table.text("base_url"), fmt.Sprintf(format, region))
		}
		return table.text("base_url")
	}
	p.trustedURL, b.API = baseURL(p.config.trusted), parseBaseURL(baseURL(p.config.merged))
	if err := p.passHeaders(b); err != nil || b.offline {
		return err
	}
	if p.table.at("auth") != nil {
		return p.runAuthCommand(b)
	}
	stored, err := b.load(filepath.Join(p.config.dir, "auth.json"), parseJSON)
	if err != nil {
		return err
	}
	if (stored["bedrock_api_key"] != nil || stored["bedrock_access_keys"] != nil) && !anySet(b.host.Given, []string{key, "AWS_ACCESS_KEY_ID"}) {
		return hint.With(errors.New("sbx cannot use the Bedrock login that Codex has stored"), "pass "+key+" with --env")
	}
	if b.passEnv([]string{key}, b.host.Environ); b.Env[key] == "" && b.host.Given["AWS_ACCESS_KEY_ID"] == "" {
		b.differencef("found no %s for codex; other AWS credentials need --env or --read", key)
	}
	return b.conceal(key, p.trustedURL)
}

// useCustom takes the first of a provider's credentials, in the client's order.
func (p *codexProvider) useCustom(b *builder) (err error) {
	variable, token := p.table.text("env_key"), p.table.text("experimental_bearer_token")
	api, bound := codexKeyAPI, cmp.Or(p.trustedURL, codexKeyAPI)
	switch {
	case p.table["gateway_oauth"] != nil && !b.offline:
		return hint.With(fmt.Errorf("sbx cannot use the gateway_oauth login of Codex's provider %q", p.name), "give the provider an env_key or an auth command instead")
	case variable != "":
		if b.passEnv([]string{variable}, p.config.variablesOf(b)); b.Env[variable] == "" {
			b.noCredentialf("found no credential for codex: pass %s with --env", variable)
		}
		p.changes["requires_openai_auth"] = false // or it would ask for a login that it does not send
		err = b.conceal(variable, bound)
	case token != "":
		p.changes["env_key"], p.changes["requires_openai_auth"] = codexToken, false
		b.passEnv([]string{codexToken}, map[string]string{codexToken: token})
		err = b.conceal(codexToken, bound)
	case p.table.at("auth") != nil && !b.offline:
		err = p.runAuthCommand(b)
	case isTrue(p.table.text("requires_openai_auth")):
		api, err = passCodexLogin(b, p.config, p.trustedURL)
	}
	return cmp.Or(err, p.passHeaders(b), b.setAPI("the base_url of Codex's model provider", cmp.Or(p.table.text("base_url"), api)))
}

// runAuthCommand runs the command on the host. Inside, another one prints the placeholder.
func (p *codexProvider) runAuthCommand(b *builder) error {
	token := b.host.Given[codexToken]
	if token == "" {
		h, err := p.authHelper(b)
		if err != nil {
			return err
		}
		if token, err = b.runHelper(codexToken, h); err != nil {
			return err
		}
	}
	b.Env[codexToken] = token
	p.changes["auth"] = map[string]any{"command": "printenv", "args": []any{codexToken}, "cwd": "/"}
	return b.conceal(codexToken, cmp.Or(p.trustedURL, codexKeyAPI))
}

func (p *codexProvider) authHelper(b *builder) (helper, error) {
	auth := p.table.at("auth")
	h := helper{setting: "the auth command for " + codexToken, file: p.config.tainted, lifetime: 5 * time.Minute}
	if ms, ok := auth["refresh_interval_ms"].(int64); ok {
		h.lifetime = time.Duration(ms) * time.Millisecond
	}
	command, dir := append([]string{auth.text("command")}, auth.texts("args")...), auth.text("cwd")
	if rest, ok := strings.CutPrefix(dir+"/", "~/"); ok {
		dir = filepath.Join(b.host.Home, rest)
	} else if dir != "" && !filepath.IsAbs(dir) {
		dir = filepath.Join(p.config.dir, dir)
	}
	// The host's own check does not know what is relative to that directory.
	for word := range strings.FieldsSeq(strings.Join(command, " ")) {
		if path := filepath.Join(dir, strings.Trim(word, `"';()`)); dir != "" && b.tainted(path) {
			return h, hint.With(fmt.Errorf("%s is not run: a sandbox could write %s", h.setting, path), "keep its files, and its cwd, outside the folders that sandboxes write")
		}
	}
	h.args = append([]string{"/bin/sh", "-c", `cd "$0" && exec "$@"`, cmp.Or(dir, "/")}, command...)
	return h, nil
}

// overrideAuth replaces an auth command that a -c flag gave, with a later flag.
func (p *codexProvider) overrideAuth(args []string) []string {
	if p.changes["auth"] == nil || p.config.overrides.at("model_providers", p.name) == nil {
		return args
	}
	auth := fmt.Sprintf(`model_providers.%s.auth={command="printenv",args=[%q],cwd="/"}`, p.name, codexToken)
	return slices.Insert(args, len(flags(args)), "-c", auth)
}
