package agent

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/hint"
)

const chatGPTLogin = "ChatGPT login" // its name as a Credential

// passCodexLogin passes a key or the stored login, and returns the vendor's API
// for it. It binds the credential to trustedURL instead, if there is one.
func passCodexLogin(b *builder, config *codexConfig, trustedURL string) (api string, err error) {
	if b.offline {
		return codexKeyAPI, nil
	}
	const variable = "CODEX_API_KEY"
	shell := lastValue(variable, b.host.Environ, b.host.Given)
	key, headless := b.host.Given[variable], hasFlag(config.args, "exec", "e", "review")
	if headless { // the others do not read the variable
		key = shell
	}
	if err := checkCodexSelectors(b, key != ""); err != nil {
		return "", err
	}
	if key == "" {
		file := filepath.Join(config.dir, "auth.json")
		stored, err := loadCodexLogin(b, config, file)
		if err != nil {
			return "", err
		}
		key = storedCodexKey(stored)
		if storedChatGPTToken(stored) != "" && (key == "" || stored.text("auth_mode") == "chatgpt") {
			b.trackLogin(chatGPTLogin, file, stored, storedChatGPTToken)
			return codexChatGPTAPI, passChatGPTLogin(b, stored, cmp.Or(trustedURL, codexChatGPTAPI), config.trusted.text("chatgpt_base_url"))
		}
		if key != "" {
			b.trackLogin(variable, file, stored, storedCodexKey)
		}
	}
	base := cmp.Or(trustedURL, codexKeyAPI)
	if key = cmp.Or(key, shell, openAIKeyFor(b, base)); key == "" {
		b.noCredentialf("found no credential for codex: set CODEX_API_KEY, or run `codex login` outside sbx")
		return codexKeyAPI, nil
	}
	b.Env[variable] = key
	if key == b.host.Given["OPENAI_API_KEY"] {
		err = b.conceal("OPENAI_API_KEY", base)
	}
	if err := cmp.Or(err, b.conceal(variable, base)); err != nil {
		return "", err
	}
	if !headless {
		b.Files[".codex/auth.json"], err = document{"OPENAI_API_KEY": b.Env[variable]}.encodeJSON()
	}
	return codexKeyAPI, err
}

// openAIKeyFor returns OPENAI_API_KEY, unless OPENAI_BASE_URL says that it is another host's.
func openAIKeyFor(b *builder, baseURL string) string {
	meant, used := parseBaseURL(cmp.Or(b.Env["OPENAI_BASE_URL"], baseURL)), parseBaseURL(baseURL)
	if meant == nil || used == nil || meant.Host != used.Host {
		return ""
	}
	return lastValue("OPENAI_API_KEY", b.host.Environ, b.host.Given)
}

// checkCodexSelectors refuses the variables that choose an account which sbx cannot pass.
func checkCodexSelectors(b *builder, hasKey bool) error {
	names := []string{"OPENAI_FEDERATION_RULE_ID", "OPENAI_IDENTITY_TOKEN_FILE"}
	if !hasKey {
		names = append(names, "CODEX_ACCESS_TOKEN")
	}
	for _, name := range names {
		if _, given := b.host.Given[name]; !given && b.host.Environ[name] != "" {
			return hint.With(fmt.Errorf("%s chooses Codex's account, and sbx cannot conceal that login", name),
				fmt.Sprintf("to use a key or the stored login, add --env %s=; to let the sandbox read it, --env %[1]s", name))
		}
	}
	return nil
}

// loadCodexLogin refuses a login that sbx cannot read, in whose place it would use another.
func loadCodexLogin(b *builder, config *codexConfig, file string) (document, error) {
	const advice = "pass CODEX_API_KEY with --env"
	stored, err := b.load(file, parseJSON)
	switch store, mode := config.merged.text("cli_auth_credentials_store"), stored.text("auth_mode"); {
	case err != nil || store == "ephemeral":
		return nil, err
	case store == "keyring" || store == "auto" && len(stored) == 0:
		return nil, hint.With(errors.New("sbx does not read Codex's login from the keyring"), advice+`, or log in with cli_auth_credentials_store = "file"`)
	case !slices.Contains([]string{"", "apikey", "chatgpt", "chatgptAuthTokens"}, mode), mode == "" && stored["personal_access_token"] != nil:
		return nil, hint.With(fmt.Errorf("sbx does not know the kind of login in %s", file), advice)
	}
	return stored, nil
}

func storedCodexKey(stored document) string     { return stored.text("OPENAI_API_KEY") }
func storedChatGPTToken(stored document) string { return stored.at("tokens").text("access_token") }

// passChatGPTLogin writes a login file, since Codex has no variable for one.
func passChatGPTLogin(b *builder, stored document, baseURL, accountURL string) error {
	login := document{"last_refresh": b.host.Now.UTC().Format(time.RFC3339)} // or it would try to refresh
	login.copyKeys(stored, "auth_mode")
	tokens := login.ensure("tokens")
	tokens.copyKeys(stored.at("tokens"), "id_token", "access_token", "account_id")
	tokens["refresh_token"] = "" // the field is required

	token := storedChatGPTToken(stored)
	ok, err := b.concealable(chatGPTLogin, token, []string{baseURL})
	if err != nil {
		return err
	}
	if ok {
		access, err1 := placeholderToken(b, token)
		id, err2 := placeholderToken(b, tokens.text("id_token")) // only read, never sent
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		tokens["access_token"], tokens["id_token"] = access, id
		// The client asks ChatGPT about the account, wherever its model is.
		b.addCredential(chatGPTLogin, token, access, []string{baseURL, codexChatGPTAPI, accountURL})
	}
	if b.Files[".codex/auth.json"], err = login.encodeJSON(); err != nil {
		return err
	}
	return b.checkLogin("ChatGPT", tokenClaims(token).unixTime("exp", time.Second),
		"run `codex` once outside sbx to refresh it; for scheduled jobs, set CODEX_API_KEY")
}

// placeholderToken returns a JSON Web Token with the claims that the client reads,
// and a placeholder for a signature. It outlasts the run, or the client would
// try to renew it.
func placeholderToken(b *builder, token string) (string, error) {
	const account = "https://api.openai.com/auth"
	claims, original := document{"exp": b.host.Now.AddDate(1, 0, 0).Unix()}, tokenClaims(token)
	claims.copyKeys(original, "email")
	claims.ensure(account).copyKeys(original.at(account), "chatgpt_account_id", "chatgpt_account_is_fedramp", "chatgpt_plan_type", "chatgpt_user_id", "user_id")
	payload, err := json.Marshal(claims)
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none","typ":"JWT"}`)) + "." + encode(payload) + "." + strings.ReplaceAll(b.host.Conceal(token), ".", "-"), err
}

// tokenClaims returns what a JSON Web Token says, or nothing.
func tokenClaims(token string) document {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(encoded)
	claims, _ := parseJSON(payload)
	return claims
}
