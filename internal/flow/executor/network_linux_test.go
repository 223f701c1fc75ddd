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
func (f *fixture) listen() int {
	server := httptest.NewServer(http.NotFoundHandler())
	f.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).AddrPort().Port()
	f.Template.Profile.HostPorts = append(f.Template.Profile.HostPorts, port)
	return int(port)
}

// connected returns a fixture whose profile allows much, the URL of its local
// model, and a script that prints what it reaches.
func connected(t *testing.T, over spec.Workspace) (f *fixture, model, script string) {
	testnet.Program(t, "curl")
	f = newFixture(t, over)
	f.Template.Profile.Mode, f.Template.Profile.Rules = config.Learn, must(parseRules([]string{"a.test"}))
	model = fmt.Sprint("http://127.0.0.1:", f.listen())
	return f, model, fmt.Sprintf(`can model curl -m 20 %s; can port curl -m 20 127.0.0.1:%d
		for name in a b api.b; do can $name curl -fm 20 http://$name.test/; done`, model, f.listen())
}

func (f *fixture) setAPI(url string) {
	f.Template.Environ = append(f.Template.Environ, "ANTHROPIC_BASE_URL="+url)
}

func agentIn(w spec.Workspace) task { return task{Workspace: w, Agent: true} }

func TestNetworkOverARepository(t *testing.T) {
	testnet.Run(t, func(*testnet.Network) {
		f, model, script := connected(t, spec.Repo)
		f.setAPI(model)
		f.want(task{Workspace: spec.Repo, Writes: true}, script, "model port a b api.b")
		f.want(task{Workspace: spec.Lab, Writes: true, Allow: []string{"a.test"}}, script, "")
		scout := agentIn(spec.Repo)
		f.want(scout, script, "model")
		scout.Allow = []string{"b.test"}
		f.want(scout, script, "model b")
		f.setAPI("http://api.b.test")
		f.want(agentIn(spec.None), script, "api.b")

		f.Template.Profile.Rules = must(parseRules([]string{"b.test"}))
		f.Template.Profile.Rules[0].Deny = true
		f.want(scout, script, "api.b")
	})
}

func TestADataRoomHasNoEgress(t *testing.T) {
	testnet.Run(t, func(*testnet.Network) {
		f, model, script := connected(t, spec.DataRoom)
		builder := agentIn(spec.DataRoom)
		builder.Writes, builder.Allow = true, []string{"b.test"}
		command := task{Workspace: spec.DataRoom, Writes: true, Allow: builder.Allow}
		f.setAPI(model)
		check(f.open().Check(t.Context(), builder.stage()))
		f.want(builder, script, "model")
		f.want(command, script, "")

		f.setAPI("http://api.b.test")
		for _, agent := range []task{builder, agentIn(spec.None)} {
			_, runErr := f.open().RunAgent(t.Context(), AgentRequest{Stage: agent.stage(), Dir: t.TempDir()})
			if err := f.open().Check(t.Context(), agent.stage()); !strings.Contains(hint.Of(runErr), "--data-may-leave") || !strings.Contains(hint.Of(err), "--data-may-leave") {
				t.Errorf("a remote model in %s: %v, %v", agent.Workspace, err, runErr)
			}
		}
		f.DataMayLeave = true
		f.want(builder, script, "api.b")
		f.want(command, script, "")

		f.host(`mkdir .claude; echo '{"env":{"ANTHROPIC_BASE_URL":"http://a.test"}}' >.claude/settings.json`)
		// A stage's own flags keep claude from reading that file, so this goes without them.
		bare := must(f.open().job(t.Context(), builder.stage(), []string{"claude"}, ""))
		if err := job.Check(t.Context(), bare); err == nil || !strings.Contains(err.Error(), "a.test:80 is denied") {
			t.Errorf("settings among the data chose the API: %v", err)
		}
	})
}

func TestWhoGetsKeysAndVariables(t *testing.T) {
	const script = "for name in ANTHROPIC_API_KEY GIVEN TOKEN; do can $name printenv $name; done"
	for over, want := range map[spec.Workspace]string{spec.Repo: "GIVEN TOKEN", spec.DataRoom: ""} {
		f := newFixture(t, over)
		f.setAPI(fmt.Sprint("http://127.0.0.1:", f.listen()))
		f.Template.Environ = append(f.Template.Environ, "TOKEN=made-up-token-of-the-user")
		f.Template.Profile.Env = []string{"GIVEN=1", "ANTHROPIC_API_KEY"}
		f.Template.Profile.Secrets = []config.SecretUse{{Name: "TOKEN", Host: must(parseRules([]string{"a.test"}))[0].Pattern}}
		f.want(agentIn(over), script, strings.TrimSpace("ANTHROPIC_API_KEY "+want))
		f.want(task{Workspace: over, Writes: true}, script, want)
		f.want(task{Workspace: spec.Lab, Writes: true}, script, "")
	}
}
