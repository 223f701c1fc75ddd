package headless

import (
	"os"
	"path/filepath"
	"testing"

	"sbx/internal/dev/testnet"
)

func TestRealClientsTellAnOutageFromAFailure(t *testing.T) {
	for _, agent := range []Agent{Claude, Codex} {
		t.Run(string(agent), func(t *testing.T) {
			testnet.Installed(t, string(agent))
			testnet.Run(t, func(n *testnet.Network) {
				file := filepath.Join(t.TempDir(), "outage")
				for how, passes := range map[string]bool{"529": true, "500": true, "503": true, "401": true, "drop": true, "cut": true, "403": false} {
					if err := os.WriteFile(file, []byte(how), 0o600); err != nil {
						t.Fatal(err)
					}
					got, _, _ := driveIn(t, n, t.TempDir(), Request{Agent: agent, Prompt: "Stage: a\noutage: " + file}, withoutRetries(t)...)
					if got.End != Failed || got.Unavailable != passes || got.Limited {
						t.Errorf("%s: got %+v", how, got)
					}
				}
			})
		})
	}
}

// withoutRetries returns the variables with which both clients give up at once.
func withoutRetries(t *testing.T) []string {
	const config = `model_provider = "once"
[model_providers.once]
name = "once"
base_url = "https://api.openai.com/v1"
env_key = "CODEX_API_KEY"
request_max_retries = 0
stream_max_retries = 0
`
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.toml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{"CLAUDE_CODE_MAX_RETRIES=0", "CODEX_HOME=" + dir}
}
