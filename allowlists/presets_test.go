package allowlists

import (
	"slices"
	"strings"
	"testing"
)

func presets(names ...string) *Set { return must(Load(Source{Lists: names})) }

func TestPresets(t *testing.T) {
	for _, name := range Presets() {
		s, err := Load(Source{Lists: []string{"@" + name}})
		if err != nil || len(s.Rules()) == 0 {
			t.Fatalf("@%s: %v, %v", name, s.Rules(), err)
		}
		to, method, path := request("GET storage.googleapis.com/anybody/a")
		opens := s.Decide(Query{Target: to, Request: &Request{Method: method, Path: path}}).Allowed()
		if bucket := name == "go-storage"; opens != bucket || (len(s.Notices()) > 0) != bucket {
			t.Errorf("@%s: only go-storage should open anybody's bucket, and warn; notices %q", name, s.Notices())
		}
	}
}

func TestPresetsAllowTheirWorkAndNoMore(t *testing.T) {
	const (
		lfsObject = "/alambic/media/7/ab/cd/abcd"
		gradleZip = "/releases/download/v9.0.0/gradle-9.0.0-bin.zip"
		assets    = "release-assets.githubusercontent.com/github-production-release-asset"
	)
	for name, requests := range map[string][]string{
		"claude": {
			"POST api.anthropic.com/v1/messages", "POST platform.claude.com/v1/oauth/token", "GET platform.claude.com/v1/oauth/hello",
			"GET platform.claude.com/docs/en/home", "GET claude.ai/oauth/claude-code-client-metadata",
			"GET downloads.claude.ai/claude-code-releases/plugins/claude-plugins-official/latest", "GET downloads.claude.ai/model-catalog/v1/catalog.json",
			"!POST platform.claude.com/api/files", "!POST platform.claude.com/docs/a", "!POST claude.ai/api/upload", "!GET claude.ai/new",
			"!PUT downloads.claude.ai/claude-code-releases/a", "!GET downloads.claude.ai/other/a",
		},
		"codex": {"POST api.openai.com/v1/responses", "POST auth.openai.com/oauth/token", "POST chatgpt.com/backend-api/codex/responses"},
		"gemini": {
			"POST oauth2.googleapis.com/token", "GET www.googleapis.com/oauth2/v2/userinfo",
			"!POST www.googleapis.com/upload/drive/v3/files", "!GET www.googleapis.com/storage/v1/b/a/o", "!POST www.googleapis.com/oauth2/v2/userinfo",
		},
		"github": {
			"POST github.com/me/tool.git/git-receive-pack", "POST uploads.github.com/repos/me/tool/releases/1/assets",
			"GET github-cloud.githubusercontent.com" + lfsObject, "GET media.githubusercontent.com/media/me/tool/main/a",
			"PUT github-cloud.s3.amazonaws.com" + lfsObject, "POST lfs.github.com/me/tool/objects/abcd/verify",
			"!PUT github-cloud.s3.amazonaws.com/other/a", "!POST github-cloud.s3.amazonaws.com/", "!PUT other.s3.amazonaws.com" + lfsObject,
		},
		"github-readonly": {
			"GET github.com/me/tool.git/info/refs", "POST github.com/me/tool.git/git-upload-pack", "POST github.com/me/tool/git-upload-pack",
			"GET raw.githubusercontent.com/me/tool/main/a", "GET release-assets.githubusercontent.com/a", "HEAD api.github.com/user",
			"POST github.com/me/tool.git/info/lfs/objects/batch", "POST lfs.github.com/me/tool/objects/batch",
			"GET github-cloud.githubusercontent.com" + lfsObject, "GET github-cloud.s3.amazonaws.com" + lfsObject,
			"GET media.githubusercontent.com/media/me/tool/main/a", "GET github.com/gradle/gradle-distributions" + gradleZip,
			"!POST github.com/me/tool.git/git-receive-pack", "!POST github.com/me/tool%2Fgit-receive-pack%2F/git-upload-pack",
			"!POST github.com/me/tool%2Fgit-receive-pack%2F/info/lfs/objects/batch", "!POST github.com/me/tool.git/info/lfs/locks",
			"!PUT github-cloud.s3.amazonaws.com" + lfsObject, "!PUT github-cloud.githubusercontent.com" + lfsObject,
			"!POST lfs.github.com/me/tool/objects/abcd/verify", "!GET github-cloud.s3.amazonaws.com/other/a",
			"!POST api.github.com/graphql", "!PUT api.github.com/a", "!POST uploads.github.com/a", "!GET github.com:22/",
		},
		"gitlab": {"GET registry.gitlab.com/v2/", "GET cdn.registry.gitlab-static.net/a"},
		"go": {
			"GET go.dev/dl/go1.25.0.linux-amd64.tar.gz", "GET dl.google.com/go/go1.25.0.linux-amd64.tar.gz", "HEAD dl.google.com/go/a",
			"!POST dl.google.com/go/a", "!GET dl.google.com/linux/a", "!GET dl.google.com/go/../linux/a",
		},
		"go-storage": {"GET storage.googleapis.com/a/b.zip", "!PUT storage.googleapis.com/a/b.zip", "!POST storage.googleapis.com/upload/storage/v1/b/a/o"},
		"maven": {
			"GET downloads.gradle.org/distributions/a", "GET dl.google.com/dl/android/maven2/master-index.xml",
			"!PUT dl.google.com/dl/android/maven2/a", "!GET dl.google.com/linux/a", "!GET github.com/",
		},
		"gradle": {
			"GET services.gradle.org/distributions/gradle-9.0.0-bin.zip", "GET github.com/gradle/gradle-distributions" + gradleZip,
			"GET " + assets + "/696192900/a", "!GET " + assets + "/7/a", "!GET github.com/me/tool" + gradleZip,
			"!POST github.com/gradle/gradle-distributions" + gradleZip,
		},
		"pypi":  {"GET files.pythonhosted.org/packages/a", "GET releases.astral.sh/github/python-build-standalone/releases/download/1/a", "!POST upload.pypi.org/legacy/"},
		"conda": {"GET a.anaconda.com/pkgs/main/noarch/repodata.json", "!POST a.anaconda.com/pkgs/a", "!GET a.anaconda.com/api/a"},
		"containers": {
			"GET index.docker.io/v2/", "GET production.cloudfront.docker.com/a", "GET production.cloudflare.docker.com/a",
			"GET docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com/a", "!GET other.r2.cloudflarestorage.com/a",
		},
		"huggingface": {"GET hf.co/me/model", "GET transfer.xethub.hf.co/a", "!POST me-app.hf.space/"},
		"playwright": {
			"GET cdn.playwright.dev/builds/cft/1/linux64/chrome-linux64.zip", "GET playwright.download.prss.microsoft.com/dbazure/download/playwright/a",
			"GET storage.googleapis.com/chrome-for-testing-public/1/linux64/chrome-linux64.zip",
			"!PUT storage.googleapis.com/chrome-for-testing-public/a", "!GET storage.googleapis.com/chrome-for-testing-public-2/a",
			"!GET storage.googleapis.com/chrome-for-testing-public/../other/a", "!GET other.storage.googleapis.com/chrome-for-testing-public/a",
		},
	} {
		t.Run(name, func(t *testing.T) { wantRequests(t, presets("@"+name), NoWaiver, requests...) })
	}
}

// The rules that the docs give for pushing to one repository.
func TestReadOnlyGitHubWithOnePush(t *testing.T) {
	s := must(loadDefault(listsIn(t, "default", `include = ["@github-readonly"]
allow = [
	{ host = "github.com", methods = ["POST"], paths = ["/me/tool.git/*", "/me/tool/git-receive-pack"] },
	{ host = "lfs.github.com", methods = ["POST"], paths = ["/me/tool/*"] },
	{ host = "github-cloud.s3.amazonaws.com", methods = ["PUT"], paths = ["/alambic/media/7/*"] },
]`)))
	wantRequests(t, s, NoWaiver,
		"GET github.com/me/tool.git/info/refs", "POST github.com/me/tool.git/git-receive-pack", "POST github.com/me/tool/git-receive-pack",
		"POST github.com/me/tool.git/info/lfs/locks/verify", "PUT github-cloud.s3.amazonaws.com/alambic/media/7/ab/cd/abcd",
		"POST lfs.github.com/me/tool/objects/abcd/verify",
		"!POST github.com/me/other.git/git-receive-pack", "!POST github.com/me/tool.wiki.git/git-receive-pack", "!POST github.com/me/tool/issues",
		"!PUT github-cloud.s3.amazonaws.com/alambic/media/8/ab/cd/abcd")
}

func TestPresetsCombineWithoutNotices(t *testing.T) {
	common := []string{"@ai", "@package-managers", "@documentation", "@containers", "@huggingface", "@cdn", "@playwright"}
	for _, more := range [][]string{{"@vcs"}, {"@github-readonly", "@gitlab", "@gradle"}} {
		if notices := presets(slices.Concat(common, more)...).Notices(); len(notices) > 0 {
			t.Errorf("with %s: %q", more, notices)
		}
	}
	lifted := presets("@github-readonly", "@vcs").Notices()
	if len(lifted) != 1 || !strings.Contains(lifted[0], `has no effect: "github.com" (preset github)`) {
		t.Errorf("@github-readonly beside @vcs: %q", lifted)
	}
}

// Container engines come through sbx proxy, which refuses them a host that needs interception.
func TestContainerPresetsNeedNoInterception(t *testing.T) {
	if presets("@containers", "@gitlab").HasRequestRules() {
		t.Error("a rule names methods or paths")
	}
}
