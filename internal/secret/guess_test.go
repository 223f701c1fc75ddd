package secret

import "testing"

func TestInCommand(t *testing.T) {
	for _, command := range []string{
		"https://me:pw@a.test/mcp",
		"https://tok3n@a.test/mcp",
		"https://me:pa$$word@a.test/mcp",
		"https://a.test/mcp?api_key=abc",
		"https://a.test/mcp?x=1&key=abc",
		"https://a.test/mcp?tavilyApiKey=abc",
		"https://a.test/s/Zm9vYmFyYmF6cXV4MTIzNDU2Nzg5/mcp",
		"https://a.test/123e4567-e89b-12d3-a456-426614174000/sse",
		"server --token abc",
		"server --key abc",
		"server --api-key=abc",
		"server --access-token abc",
		`server --config {"apiKey":"abc"}`,
		"docker run -e GITHUB_TOKEN=abc image",
		"remote --header Authorization: Bearer abc",
		"remote --header Authorization:Basic abc",
		"remote --header X-Api-Key:abc",
		"server sk-0123456789abcdefghijklmn",
	} {
		if !InCommand(command) {
			t.Errorf("missed the secret in %q", command)
		}
	}
	for _, command := range []string{
		"https://a.test/mcp?version=2",
		"https://me:${PASSWORD}@a.test/mcp",
		"npx -y @scope/server-filesystem@latest /home/u/tokens",
		"uvx --from git+ssh://git@a.test/me/task-master-with-a-long-name server",
		"server --token ${TOKEN} --max-tokens 100",
		"docker run -e GITHUB_TOKEN image",
		"remote --header Authorization: Bearer ${TOKEN}",
		"Bash(gh secret:*)",
	} {
		if InCommand(command) {
			t.Errorf("took %q for a secret: %s", command, RedactCommand(command))
		}
	}
}

func TestHoldsKey(t *testing.T) {
	for text, want := range map[string]bool{
		"export DATABASE_URL=postgres://u:pw@db.test/x": true,
		"BOT_TOKEN=123:AAxyz":                           true,
		"PASSWORD='Tr0ub4dor&3'":                        true,
		`api_key = "abcd1234efgh"`:                      true,
		`curl -H "Authorization: Bearer abcd1234efgh"`:  true,
		`curl -H "Authorization: Bearer $TOKEN"`:        false,
		"curl -u me:pw https://a.test":                  true,
		"mysql -u root -ppw app":                        true,
		`curl -u "me:$PW" https://a.test`:               false,
		"TOKEN=$(cat ~/.token)":                         false,
		"SSH_KEY=~/.ssh/id_ed25519":                     false,
		"token = args.token":                            false,
		`sort_key = "timestamp"`:                        false,
		`SECRET="AKIA[0-9A-Z]{16}|password="`:           false,
	} {
		if got := HoldsKey(text); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}
