package main

import "sbx/internal/dev/testnet"

func init() {
	accountTables["claude"] = accountTable{
		args: []string{"-p"},
		// No cloud's library may look for a metadata server.
		env:      []string{"AWS_EC2_METADATA_DISABLED=true", "METADATA_SERVER_DETECTION=none"},
		accounts: claudeAccounts,
	}
}

const (
	claudeSettingsFile = ".claude/settings.json"
	claudeLoginFile    = ".claude/.credentials.json"
	claudeManagedFile  = "/etc/claude-code/managed-settings.json"
	claudeDropIns      = "/etc/claude-code/managed-settings.d/"

	claudeMaxLogin = `{"claudeAiOauth": {"accessToken": "made-up-personal", "refreshToken": "made-up-refresh", "expiresAt": 4102444800000,
		"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}}`
	claudeKeyScript  = "#!/bin/sh\necho made-up-$TEAM-key\n# prints made-up-work-key\n"
	claudeWithHelper = `{"apiKeyHelper": "~/bin/key", "env": {"ANTHROPIC_BASE_URL": "https://gateway.test", "TEAM": "work"}}`
)

// claudeAnswered is the state of a user who was asked about made-up-shell-key.
func claudeAnswered(answer string) string {
	return `{"hasCompletedOnboarding": true, "projects": {"$HOME/project": {"hasTrustDialogAccepted": true}},
		"customApiKeyResponses": {"` + answer + `": ["made-up-shell-key"]}}`
}

var claudeAccounts = []account{
	{
		name:    "keys of other agents",
		given:   []string{"ANTHROPIC_API_KEY=made-up-key", "CODEX_API_KEY=made-up-codex", "GEMINI_API_KEY=made-up-gemini"},
		secrets: []string{"made-up-codex", "made-up-gemini"},
		want:    testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-key"},
	},
	{
		name:    "wrapper",
		files:   map[string]string{claudeLoginFile: claudeMaxLogin},
		wrapped: true,
		given:   []string{"ANTHROPIC_API_KEY=made-up-key", "OPENAI_API_KEY=made-up-openai"},
		secrets: []string{"made-up-openai", "made-up-personal"},
		want:    testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-key"},
	},
	{
		name:    "wrapper and gateway",
		files:   map[string]string{claudeSettingsFile: `{"env": {"ANTHROPIC_BASE_URL": "https://gateway.test/llm"}}`},
		wrapped: true,
		given:   []string{"ANTHROPIC_AUTH_TOKEN=made-up-token"},
		want:    testnet.Prompt{Host: "gateway.test", Credential: "made-up-token"},
	},
	{
		name:    "wrapper and Mantle",
		wrapped: true,
		env:     []string{"CLAUDE_CODE_USE_MANTLE=1", "AWS_REGION=eu-west-1"},
		given:   []string{"AWS_BEARER_TOKEN_BEDROCK=made-up-bedrock"},
		want:    testnet.Prompt{Host: "bedrock-mantle.eu-west-1.api.aws", Credential: "made-up-bedrock"},
	},
	{
		name:    "Max login",
		files:   map[string]string{claudeLoginFile: claudeMaxLogin},
		secrets: []string{"made-up-refresh"},
		want:    testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-personal"},
	},
	{
		name: "console login",
		files: map[string]string{
			claudeLoginFile: `{"claudeAiOauth": {"accessToken": "made-up-personal", "scopes": ["user:profile"]}}`,
			".claude.json":  `{"primaryApiKey": "made-up-console"}`,
		},
		want: testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-console"},
	},
	{
		name:     "refused key",
		files:    map[string]string{claudeLoginFile: claudeMaxLogin, ".claude.json": claudeAnswered("rejected")},
		env:      []string{"ANTHROPIC_API_KEY=made-up-shell-key"},
		terminal: true,
		secrets:  []string{"made-up-shell-key"},
		want:     testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-personal"},
	},
	{
		name:  "refused key with -p",
		files: map[string]string{claudeLoginFile: claudeMaxLogin, ".claude.json": claudeAnswered("rejected")},
		env:   []string{"ANTHROPIC_API_KEY=made-up-shell-key"},
		want:  testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-shell-key"},
	},
	{
		name:     "approved key",
		files:    map[string]string{claudeLoginFile: claudeMaxLogin, ".claude.json": claudeAnswered("approved")},
		env:      []string{"ANTHROPIC_API_KEY=made-up-shell-key"},
		terminal: true,
		want:     testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-shell-key"},
	},
	{
		name:    "helper",
		files:   map[string]string{claudeLoginFile: claudeMaxLogin, claudeSettingsFile: claudeWithHelper, "bin/key": claudeKeyScript},
		secrets: []string{"made-up-personal"},
		want:    testnet.Prompt{Host: "gateway.test", Credential: "made-up-work-key"},
	},
	{
		name:  "helper and key",
		files: map[string]string{claudeLoginFile: claudeMaxLogin, claudeSettingsFile: claudeWithHelper, "bin/key": claudeKeyScript},
		env:   []string{"ANTHROPIC_API_KEY=made-up-shell-key"},
		want:  testnet.Prompt{Host: "gateway.test", Credential: "made-up-work-key made-up-shell-key"},
	},
	{
		name:  "managed helper",
		files: map[string]string{claudeLoginFile: claudeMaxLogin, claudeManagedFile: claudeWithHelper, "bin/key": claudeKeyScript},
		want:  testnet.Prompt{Host: "gateway.test", Credential: "made-up-work-key"},
	},
	{
		name:  "helper in a file of --settings",
		files: map[string]string{claudeLoginFile: claudeMaxLogin, "work.json": claudeWithHelper, "bin/key": claudeKeyScript},
		args:  []string{"--settings=$HOME/work.json"},
		want:  testnet.Prompt{Host: "gateway.test", Credential: "made-up-work-key"},
	},
	{
		name:  "helper that a sandbox can write",
		files: map[string]string{claudeLoginFile: claudeMaxLogin, claudeSettingsFile: claudeWithHelper, "bin/key": claudeKeyScript},
		flags: []string{"--write", "$HOME/bin"},
		stops: "which a sandbox could write",
		want:  testnet.Prompt{Host: "gateway.test", Credential: "made-up-work-key"},
	},
	{
		name: "helper of the project",
		files: map[string]string{
			claudeLoginFile:                 claudeMaxLogin,
			"project/.claude/settings.json": claudeWithHelper,
			"bin/key":                       claudeKeyScript,
		},
		env:   []string{"TEAM=work"},
		stops: "apiKeyHelper is not run",
		want:  testnet.Prompt{Host: "gateway.test", Credential: "made-up-work-key"},
	},
	{
		name: "gateway in a drop-in",
		files: map[string]string{
			claudeManagedFile:                 `{"env": {"ANTHROPIC_BASE_URL": "https://old.gateway.test"}}`,
			claudeDropIns + "10-gateway.json": `{"env": {"ANTHROPIC_BASE_URL": "https://gateway.test/llm"}}`,
		},
		env:  []string{"ANTHROPIC_AUTH_TOKEN=made-up-token"},
		want: testnet.Prompt{Host: "gateway.test", Credential: "made-up-token"},
	},
	{
		name: "managed token",
		files: map[string]string{
			claudeLoginFile:              claudeMaxLogin,
			claudeDropIns + "token.json": `{"env": {"ANTHROPIC_AUTH_TOKEN": "made-up-token"}}`,
		},
		want: testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-token"},
	},
	{
		name:  "gateway in the state file",
		files: map[string]string{".claude.json": `{"env": {"ANTHROPIC_BASE_URL": "https://gateway.test/llm"}}`},
		env:   []string{"ANTHROPIC_API_KEY=made-up-shell-key"},
		want:  testnet.Prompt{Host: "gateway.test", Credential: "made-up-shell-key"},
	},
	{
		name:  "managed Mantle",
		files: map[string]string{claudeLoginFile: claudeMaxLogin, claudeManagedFile: `{"env": {"CLAUDE_CODE_USE_MANTLE": "1"}}`},
		env:   []string{"AWS_REGION=eu-west-1", "AWS_BEARER_TOKEN_BEDROCK=made-up-bedrock"},
		want:  testnet.Prompt{Host: "bedrock-mantle.eu-west-1.api.aws", Credential: "made-up-bedrock"},
	},
	{
		name:  "Mantle",
		files: map[string]string{claudeLoginFile: claudeMaxLogin},
		env:   []string{"CLAUDE_CODE_USE_MANTLE=1", "AWS_BEARER_TOKEN_BEDROCK=made-up-bedrock"},
		want:  testnet.Prompt{Host: "bedrock-mantle.us-east-1.api.aws", Credential: "made-up-bedrock"},
	},
	{
		name: "Bedrock with a default region",
		env:  []string{"CLAUDE_CODE_USE_BEDROCK=1", "AWS_DEFAULT_REGION=eu-west-1", "AWS_BEARER_TOKEN_BEDROCK=made-up-bedrock"},
		want: testnet.Prompt{Host: "bedrock-runtime.eu-west-1.amazonaws.com", Credential: "made-up-bedrock"},
	},
	{
		name:  "Bedrock with a profile",
		files: map[string]string{".aws/config": "[default]\nregion = us-west-2\n[profile work]\nregion = eu-west-3 # Paris\n"},
		env:   []string{"CLAUDE_CODE_USE_BEDROCK=1", "AWS_PROFILE=work", "AWS_BEARER_TOKEN_BEDROCK=made-up-bedrock"},
		want:  testnet.Prompt{Host: "bedrock-runtime.eu-west-3.amazonaws.com", Credential: "made-up-bedrock"},
	},
	{
		name:  "Bedrock behind a gateway",
		files: map[string]string{claudeLoginFile: claudeMaxLogin, claudeSettingsFile: claudeWithHelper, "bin/key": claudeKeyScript},
		env:   []string{"CLAUDE_CODE_USE_BEDROCK=1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH=1", "ANTHROPIC_BEDROCK_BASE_URL=https://gateway.test"},
		want:  testnet.Prompt{Host: "gateway.test", Credential: "made-up-work-key"},
	},
	{
		name:  "Anthropic on AWS",
		files: map[string]string{claudeLoginFile: claudeMaxLogin},
		env:   []string{"CLAUDE_CODE_USE_ANTHROPIC_AWS=1", "ANTHROPIC_AWS_API_KEY=made-up-aws", "ANTHROPIC_AWS_WORKSPACE_ID=w", "AWS_REGION=eu-west-1"},
		want:  testnet.Prompt{Host: "aws-external-anthropic.eu-west-1.api.aws", Credential: "made-up-aws"},
	},
	{
		name:  "Vertex",
		env:   []string{"CLAUDE_CODE_USE_VERTEX=1", "CLAUDE_CODE_SKIP_VERTEX_AUTH=1", "ANTHROPIC_VERTEX_PROJECT_ID=p", "CLOUD_ML_REGION=eu"},
		given: []string{"ANTHROPIC_AUTH_TOKEN=made-up-token"},
		want:  testnet.Prompt{Host: "aiplatform.eu.rep.googleapis.com", Credential: "made-up-token"},
	},
	{
		name:  "Anthropic on Google Cloud",
		env:   []string{"CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD=1", "CLAUDE_CODE_SKIP_ANTHROPIC_GOOGLE_CLOUD_AUTH=1"},
		given: []string{"ANTHROPIC_GOOGLE_CLOUD_PROJECT=p", "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID=w", "ANTHROPIC_AUTH_TOKEN=made-up-token"},
		want:  testnet.Prompt{Host: "claude.googleapis.com", Credential: "made-up-token"},
	},
	{
		name: "Foundry",
		env:  []string{"CLAUDE_CODE_USE_FOUNDRY=1", "ANTHROPIC_FOUNDRY_RESOURCE=work", "ANTHROPIC_FOUNDRY_AUTH_TOKEN=made-up-foundry"},
		want: testnet.Prompt{Host: "work.services.ai.azure.com", Credential: "made-up-foundry"},
	},
	{
		name:  "unknown provider",
		files: map[string]string{claudeLoginFile: claudeMaxLogin},
		env:   []string{"CLAUDE_CODE_USE_NEW_CLOUD=1"},
		stops: "CLAUDE_CODE_USE_NEW_CLOUD may choose",
		want:  testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-personal"},
	},
	{
		name: "harmless switches",
		env:  []string{"ANTHROPIC_API_KEY=made-up-shell-key", "CLAUDE_CODE_USE_NATIVE_FILE_SEARCH=1", "CLAUDE_CODE_USE_NEW_CLOUD=0"},
		want: testnet.Prompt{Host: "api.anthropic.com", Credential: "made-up-shell-key"},
	},
}
