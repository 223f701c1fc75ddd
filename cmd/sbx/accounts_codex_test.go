package main

import "sbx/internal/dev/testnet"

func init() {
	accountTables["codex"] = accountTable{
		args:     []string{"exec", "--skip-git-repo-check", "--disable", "plugins"},
		env:      []string{"AWS_EC2_METADATA_DISABLED=true"},
		accounts: codexAccounts,
	}
	accountTables["gemini"] = accountTable{
		args:     []string{"-p"},
		env:      []string{"GEMINI_CLI_NO_RELAUNCH=true", "METADATA_SERVER_DETECTION=none", "GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_MODEL=gemini-made-up"},
		accounts: geminiAccounts,
	}
}

const (
	codexPersonal = `{"OPENAI_API_KEY": "made-up-personal"}`
	codexWork     = "model = 'work-model'\nmodel_provider = 'work'\n[model_providers.work]\nname = 'Work'\nbase_url = 'https://gateway.test/v1'\n"
	codexHelper   = "#!/bin/sh\ncat ../token\n"
)

var atWork = testnet.Prompt{Host: "gateway.test", Credential: "made-up-work", Model: "work-model"}

var codexAccounts = []account{
	{
		name:    "profile file",
		files:   map[string]string{".codex/auth.json": codexPersonal, ".codex/work.config.toml": codexWork + "env_key = 'WORK_KEY'\nrequires_openai_auth = true"},
		env:     []string{"WORK_KEY=made-up-work"},
		args:    []string{"--profile", "work"},
		want:    atWork,
		secrets: []string{"made-up-personal"},
	},
	{
		name: "organisation in a header",
		files: map[string]string{
			".codex/config.toml": codexWork + "env_key = 'WORK_KEY'\nhttp_headers = { OpenAI-Organization = 'org-MadeUpMadeUpMadeUpMadeUp' }",
		},
		env:  []string{"WORK_KEY=made-up-work"},
		want: atWork,
	},
	{
		name: "auth command",
		files: map[string]string{
			".codex/config.toml": codexWork + "auth = { command = './print-token', cwd = '$HOME/tools' }",
			"tools/print-token":  codexHelper, "token": "made-up-work\n",
		},
		want: atWork,
	},
	{
		name:  "auth command in a flag",
		files: map[string]string{".codex/auth.json": codexPersonal, "token": "made-up-work\n"},
		args: []string{
			"-cmodel_provider=work", "-m", "work-model",
			"-c", `model_providers.work={name="Work",base_url="https://gateway.test/v1",auth={command="cat",args=["$HOME/token"]}}`,
		},
		want: atWork,
	},
	{
		name: "auth command in the project",
		files: map[string]string{
			".codex/config.toml":  codexWork + "auth = { command = './print-token' }",
			"project/print-token": codexHelper, "token": "made-up-work\n",
		},
		want:  atWork,
		stops: "a sandbox could write",
	},
	{
		name: "managed provider",
		files: map[string]string{
			".codex/auth.json": codexPersonal, ".codex/config.toml": "model_provider = 'openai'",
			"/etc/codex/managed_config.toml": codexWork + "experimental_bearer_token = 'made-up-work'",
		},
		want: atWork,
	},
	{
		name:  "system base URL",
		files: map[string]string{"/etc/codex/config.toml": "openai_base_url = 'https://gateway.test/v1'", ".codex/config.toml": codexWork},
		env:   []string{"CODEX_API_KEY=made-up-work"},
		args:  []string{"--ignore-user-config"},
		want:  testnet.Prompt{Host: "gateway.test", Credential: "made-up-work"},
	},
	{
		name:  "oss provider with its key in a header",
		files: map[string]string{".codex/config.toml": "oss_provider = 'work'\n" + codexWork + "http_headers = { api-key = 'made-up-work' }"},
		args:  []string{"--oss", "-m", "work-model", "-c", "model_provider=openai"},
		want:  atWork,
	},
	{
		name:  "bedrock",
		files: map[string]string{".codex/config.toml": "model_provider = 'amazon-bedrock'"},
		env:   []string{"AWS_BEARER_TOKEN_BEDROCK=made-up-bedrock", "AWS_DEFAULT_REGION=eu-west-1"},
		want:  testnet.Prompt{Host: "bedrock-mantle.eu-west-1.api.aws", Credential: "made-up-bedrock"},
	},
	{
		name: "interactive, with a login and a key",
		files: map[string]string{
			".codex/auth.json":   codexPersonal,
			".codex/config.toml": "check_for_update_on_startup = false\n[projects.'$HOME/project']\ntrust_level = 'trusted'",
		},
		env:      []string{"CODEX_API_KEY=made-up-key"},
		args:     []string{"--no-daemon", "--disable", "plugins"},
		terminal: true,
		want:     testnet.Prompt{Host: "api.openai.com", Credential: "made-up-personal"},
	},
	{
		name: "ignored base URL",
		env:  []string{"CODEX_API_KEY=made-up-key", "OPENAI_BASE_URL=https://gateway.test/v1"},
		want: testnet.Prompt{Host: "api.openai.com", Credential: "made-up-key"},
	},
	{
		name:    "another program's key",
		files:   map[string]string{".codex/auth.json": codexPersonal},
		given:   []string{"OPENAI_API_KEY=made-up-other"},
		want:    testnet.Prompt{Host: "api.openai.com", Credential: "made-up-personal"},
		secrets: []string{"made-up-other"},
	},
}

var geminiAccounts = []account{
	{
		name: "vertex in the eu",
		env:  []string{"GOOGLE_GENAI_USE_VERTEXAI=true", "GOOGLE_CLOUD_LOCATION=eu", "GOOGLE_API_KEY=made-up-key"},
		want: testnet.Prompt{Host: "aiplatform.eu.rep.googleapis.com", Credential: "made-up-key"},
	},
	{
		name:  "env file in the home",
		files: map[string]string{".env": "GOOGLE_GENAI_USE_VERTEXAI=true\nGOOGLE_API_KEY=made-up-work\nGOOGLE_CLOUD_PROJECT=p\nGOOGLE_CLOUD_LOCATION=europe-west4"},
		env:   []string{"GEMINI_API_KEY=made-up-personal"},
		want:  testnet.Prompt{Host: "aiplatform.googleapis.com", Credential: "made-up-work"},
	},
}
