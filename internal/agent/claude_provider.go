package agent

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/hint"
)

// A claudeProvider is a cloud that serves the model instead of Anthropic. Its
// variables pass only when it is switched on. Keys to a whole cloud account,
// such as AWS_SECRET_ACCESS_KEY, are not among them.
type claudeProvider struct {
	on        string   // the variable that chooses it
	baseURL   string   // the one that names a gateway to it
	skipAuth  string   // the one that sends ANTHROPIC_AUTH_TOKEN or the helper's key instead of the cloud's
	keys      []string // for models only
	variables []string
	aws       bool
	urls      func(env map[string]string) []string // without a gateway
}

var (
	awsVariables    = []string{"AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION"}
	googleVariables = []string{"GCLOUD_PROJECT", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT"}
)

var claudeProviders = []claudeProvider{
	{
		on: "CLAUDE_CODE_USE_BEDROCK", baseURL: "ANTHROPIC_BEDROCK_BASE_URL", skipAuth: "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
		keys: []string{"AWS_BEARER_TOKEN_BEDROCK"}, aws: true,
		variables: []string{"ANTHROPIC_BEDROCK_REGION_PREFIX", "ANTHROPIC_BEDROCK_SERVICE_TIER"},
		urls:      awsURLs("https://bedrock-runtime.%s.amazonaws.com", "https://bedrock.%s.amazonaws.com"),
	},
	{
		on: "CLAUDE_CODE_USE_MANTLE", baseURL: "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", skipAuth: "CLAUDE_CODE_SKIP_MANTLE_AUTH",
		keys: []string{"AWS_BEARER_TOKEN_BEDROCK"}, aws: true,
		urls: awsURLs("https://bedrock-mantle.%s.api.aws"),
	},
	{
		on: "CLAUDE_CODE_USE_ANTHROPIC_AWS", baseURL: "ANTHROPIC_AWS_BASE_URL", skipAuth: "CLAUDE_CODE_SKIP_ANTHROPIC_AWS_AUTH",
		keys: []string{"ANTHROPIC_AWS_API_KEY"}, aws: true,
		variables: []string{"ANTHROPIC_AWS_WORKSPACE_ID"},
		urls:      awsURLs("https://aws-external-anthropic.%s.api.aws"),
	},
	{
		on: "CLAUDE_CODE_USE_VERTEX", baseURL: "ANTHROPIC_VERTEX_BASE_URL", skipAuth: "CLAUDE_CODE_SKIP_VERTEX_AUTH",
		variables: append([]string{"ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"}, googleVariables...),
		urls:      claudeVertexURLs,
	},
	{
		on: "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", baseURL: "ANTHROPIC_GOOGLE_CLOUD_BASE_URL", skipAuth: "CLAUDE_CODE_SKIP_ANTHROPIC_GOOGLE_CLOUD_AUTH",
		variables: append([]string{"ANTHROPIC_GOOGLE_CLOUD_LOCATION", "ANTHROPIC_GOOGLE_CLOUD_PROJECT", "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID"}, googleVariables...),
		urls:      func(map[string]string) []string { return []string{"https://claude.googleapis.com"} },
	},
	{
		on: "CLAUDE_CODE_USE_FOUNDRY", baseURL: "ANTHROPIC_FOUNDRY_BASE_URL", skipAuth: "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
		keys:      []string{"ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"},
		variables: []string{"ANTHROPIC_FOUNDRY_RESOURCE"},
		urls: func(env map[string]string) []string {
			if resource := env["ANTHROPIC_FOUNDRY_RESOURCE"]; resource != "" {
				return []string{"https://" + resource + ".services.ai.azure.com"}
			}
			return nil
		},
	},
}

func claudeProvidersOf(env map[string]string) []claudeProvider {
	return slices.DeleteFunc(slices.Clone(claudeProviders), func(p claudeProvider) bool { return !isTrue(env[p.on]) })
}

func (p claudeProvider) baseURLs(env map[string]string) []string {
	if base := env[p.baseURL]; base != "" {
		return []string{base}
	}
	return p.urls(env)
}

// routing returns the names of its variables other than keys.
func (p claudeProvider) routing(env map[string]string) []string {
	names := append([]string{p.on, p.baseURL, p.skipAuth}, p.variables...)
	if p.aws {
		return append(names, awsVariables...)
	}
	return append(names, vertexRegionVariables(env)...)
}

// vertexRegionVariables returns those that give one model a region of its own.
func vertexRegionVariables(env map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(env)), func(name string) bool { return !strings.HasPrefix(name, "VERTEX_REGION_CLAUDE_") })
}

func claudeVertexURLs(env map[string]string) (urls []string) {
	for _, name := range append(vertexRegionVariables(env), "CLOUD_ML_REGION") {
		switch region := cmp.Or(env[name], "us-east5"); region {
		case "global":
			urls = append(urls, "https://aiplatform.googleapis.com")
		case "us", "eu":
			urls = append(urls, "https://aiplatform."+region+".rep.googleapis.com")
		default:
			urls = append(urls, "https://"+region+"-aiplatform.googleapis.com")
		}
	}
	return urls
}

// checkClaudeSwitches stops at a switch that may choose a provider which sbx
// does not know. Without it, the client would fall back to another account.
func checkClaudeSwitches(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		known := slices.Contains(claudeSafeVariables, name) || slices.Contains(claudeOtherSwitches, name)
		if strings.HasPrefix(name, "CLAUDE_CODE_USE_") && isTrue(env[name]) && !known || name == "ANTHROPIC_UNIX_SOCKET" && env[name] != "" {
			return unknownSelector(name)
		}
	}
	return nil
}

func unknownSelector(name string) error {
	return hint.With(fmt.Errorf("%s may choose a provider or account for claude that sbx cannot follow", name),
		"unset it, or leave it out of one run with --env "+name+"=")
}
