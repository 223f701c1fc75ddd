package main

import "sbx/internal/testnet"

func init() {
	accountTables["claude"] = accountTable{
		args: []string{"-p"},
		// No cloud's library may look for a metadata server.
		env:      []string{"AWS_EC2_METADATA_DISABLED=true", "METADATA_SERVER_DETECTION=none"},
		accounts: claudeAccounts,
	}
}

var claudeAccounts = []account{
	{
		name: "key",
		env:  []string{"ANTHROPIC_API_KEY=made-up-key"},
		want: testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-key"},
	},
	{
		name:  "managed gateway",
		files: map[string]string{"/etc/claude-code/managed-settings.json": `{"env": {"ANTHROPIC_BASE_URL": "https://gateway.test/llm"}}`},
		env:   []string{"ANTHROPIC_AUTH_TOKEN=made-up-token"},
		want:  testnet.Prompt{Host: "gateway.test", Credential: "made-up-token"},
	},
}
