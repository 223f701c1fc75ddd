package executor

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sbx/internal/config"
	"sbx/internal/dev/testnet"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/job"
)

// listen opens a port of the host, and gives it to the profile.
func (b *bench) listen() int {
	server := httptest.NewServer(http.NotFoundHandler())
	b.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).AddrPort().Port()
	b.Template.Profile.HostPorts = append(b.Template.Profile.HostPorts, port)
	return int(port)
}

// connected returns a bench whose profile allows much, the URL of its local
// model, and a script that prints what it reaches.
func connected(t *testing.T, over spec.Workspace) (b *bench, model, script string) {
	testnet.Program(t, "curl")
	b = newBench(t, over)
	b.Template.Profile.Mode, b.Template.Profile.Rules = config.Learn, must(parseRules([]string{"a.test"}))
	model = fmt.Sprint("http://127.0.0.1:", b.listen())
	return b, model, fmt.Sprintf(`can model curl -m 20 %s; can port curl -m 20 127.0.0.1:%d
		for name in a b api.b; do can $name curl -fm 20 http://$name.test/; done`, model, b.listen())
}

func (b *bench) setAPI(url string) {
	b.Template.Environ = append(b.Template.Environ, "ANTHROPIC_BASE_URL="+url)
}

func agentIn(w spec.Workspace) task { return task{Workspace: w, Agent: true} }

func TestNetworkOverARepository(t *testing.T) {
	testnet.Run(t, func(*testnet.Network) {
		b, model, script := connected(t, spec.Repo)
		b.setAPI(model)
		b.want(task{Workspace: spec.Repo, Writes: true}, script, "model port a b api.b")
		b.want(task{Workspace: spec.Lab, Writes: true, Allow: []string{"a.test"}}, script, "")
		scout := agentIn(spec.Repo)
		b.want(scout, script, "model")
		scout.Allow = []string{"b.test"}
		b.want(scout, script, "model b")
		b.setAPI("http://api.b.test")
		b.want(agentIn(spec.None), script, "api.b")

		b.Template.Profile.Rules = must(parseRules([]string{"b.test"}))
		b.Template.Profile.Rules[0].Deny = true
		b.want(scout, script, "api.b")
	})
}

func TestADataRoomHasNoEgress(t *testing.T) {
	testnet.Run(t, func(*testnet.Network) {
		b, model, script := connected(t, spec.DataRoom)
		builder := agentIn(spec.DataRoom)
		builder.Writes, builder.Allow = true, []string{"b.test"}
		command := task{Workspace: spec.DataRoom, Writes: true, Allow: builder.Allow}
		b.setAPI(model)
		check(b.open().Check(t.Context(), builder.stage()))
		b.want(builder, script, "model")
		b.want(command, script, "")

		b.setAPI("http://api.b.test")
		for _, agent := range []task{builder, agentIn(spec.None)} {
			_, runErr := b.open().RunAgent(t.Context(), AgentRequest{Stage: agent.stage(), Dir: t.TempDir()})
			if err := b.open().Check(t.Context(), agent.stage()); !strings.Contains(hint.Of(runErr), "--data-may-leave") || !strings.Contains(hint.Of(err), "--data-may-leave") {
				t.Errorf("a remote model in %s: %v, %v", agent.Workspace, err, runErr)
			}
		}
		b.DataMayLeave = true
		b.want(builder, script, "api.b")
		b.want(command, script, "")

		b.host(`mkdir .claude; echo '{"env":{"ANTHROPIC_BASE_URL":"http://a.test"}}' >.claude/settings.json`)
		// A stage's own flags keep claude from reading that file, so this goes without them.
		bare := must(b.open().job(t.Context(), builder.stage(), []string{"claude"}, ""))
		if err := job.Check(t.Context(), bare); err == nil || !strings.Contains(err.Error(), "a.test:80 is denied") {
			t.Errorf("settings among the data chose the API: %v", err)
		}
	})
}

func TestWhoGetsKeysAndVariables(t *testing.T) {
	const script = "for name in ANTHROPIC_API_KEY GIVEN TOKEN; do can $name printenv $name; done"
	for over, want := range map[spec.Workspace]string{spec.Repo: "GIVEN TOKEN", spec.DataRoom: ""} {
		b := newBench(t, over)
		b.setAPI(fmt.Sprint("http://127.0.0.1:", b.listen()))
		b.Template.Environ = append(b.Template.Environ, "TOKEN=made-up-token-of-the-user")
		b.Template.Profile.Env = []string{"GIVEN=1", "ANTHROPIC_API_KEY"}
		b.Template.Profile.Secrets = []config.SecretUse{{Name: "TOKEN", Host: must(parseRules([]string{"a.test"}))[0].Pattern}}
		b.want(agentIn(over), script, strings.TrimSpace("ANTHROPIC_API_KEY "+want))
		b.want(task{Workspace: over, Writes: true}, script, want)
		b.want(task{Workspace: spec.Lab, Writes: true}, script, "")
	}
}
