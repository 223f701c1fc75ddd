package site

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
	b.Job.Profile.HostPorts = append(b.Job.Profile.HostPorts, port)
	return int(port)
}

// connected returns a bench whose profile allows much, the URL of its local
// model, and a script that prints what it reaches.
func connected(t *testing.T, over spec.Workspace) (b *bench, model, script string) {
	testnet.Program(t, "curl")
	b = newBench(t, over)
	b.Job.Profile.Mode, b.Job.Profile.Rules = config.Learn, must(parseRules([]string{"a.test"}))
	model = fmt.Sprint("http://127.0.0.1:", b.listen())
	return b, model, fmt.Sprintf(`can model curl -m 20 %s; can port curl -m 20 127.0.0.1:%d
		for name in a b api.b; do can $name curl -fm 20 http://$name.test/; done`, model, b.listen())
}

func (b *bench) setAPI(url string) { b.Job.Environ = append(b.Job.Environ, "ANTHROPIC_BASE_URL="+url) }

func agentIn(w spec.Workspace) Task { return Task{Workspace: w, Command: []string{"claude"}} }

func TestNetworkOverARepository(t *testing.T) {
	testnet.Run(t, func(*testnet.Network) {
		b, model, script := connected(t, spec.Repo)
		b.setAPI(model)
		b.want(Task{Workspace: spec.Repo, Writes: true}, script, "model port a b api.b")
		b.want(Task{Workspace: spec.Lab, Writes: true, Allow: []string{"a.test"}}, script, "")
		scout := agentIn(spec.Repo)
		b.want(scout, script, "model")
		scout.Allow = []string{"b.test"}
		b.want(scout, script, "model b")
		b.setAPI("http://api.b.test")
		b.want(agentIn(spec.None), script, "api.b")

		b.Job.Profile.Rules = must(parseRules([]string{"b.test"}))
		b.Job.Profile.Rules[0].Deny = true
		b.want(scout, script, "api.b")
	})
}

func TestADataRoomHasNoEgress(t *testing.T) {
	testnet.Run(t, func(*testnet.Network) {
		b, model, script := connected(t, spec.DataRoom)
		builder := agentIn(spec.DataRoom)
		builder.Writes, builder.Allow = true, []string{"b.test"}
		command := Task{Workspace: spec.DataRoom, Writes: true, Allow: builder.Allow}
		b.setAPI(model)
		check(b.open().Check(t.Context(), builder))
		b.want(builder, script, "model")
		b.want(command, script, "")

		b.setAPI("http://api.b.test")
		for _, task := range []Task{builder, agentIn(spec.None)} {
			_, runErr := b.open().Run(t.Context(), task, job.AgentOptions{Log: discardLog()})
			if err := b.open().Check(t.Context(), task); runErr == nil || !strings.Contains(hint.Of(err), "--data-may-leave") {
				t.Errorf("a remote model in %s: %v, %v", task.Workspace, err, runErr)
			}
		}
		b.DataMayLeave = true
		b.want(builder, script, "api.b")
		b.want(command, script, "")

		b.host(`mkdir .claude; echo '{"env":{"ANTHROPIC_BASE_URL":"http://a.test"}}' >.claude/settings.json`)
		if err := b.open().Check(t.Context(), builder); err == nil || !strings.Contains(err.Error(), "a.test:80 is denied") {
			t.Errorf("settings among the data chose the API: %v", err)
		}
	})
}

func TestWhoGetsKeysAndVariables(t *testing.T) {
	const script = "for name in ANTHROPIC_API_KEY GIVEN TOKEN; do can $name printenv $name; done"
	for over, want := range map[spec.Workspace]string{spec.Repo: "GIVEN TOKEN", spec.DataRoom: ""} {
		b := newBench(t, over)
		b.setAPI(fmt.Sprint("http://127.0.0.1:", b.listen()))
		b.Job.Environ = append(b.Job.Environ, "TOKEN=made-up-token-of-the-user")
		b.Job.Profile.Env = []string{"GIVEN=1", "ANTHROPIC_API_KEY"}
		b.Job.Profile.Secrets = []config.SecretUse{{Name: "TOKEN", Host: must(parseRules([]string{"a.test"}))[0].Pattern}}
		b.want(agentIn(over), script, strings.TrimSpace("ANTHROPIC_API_KEY "+want))
		b.want(Task{Workspace: over, Writes: true}, script, want)
		b.want(Task{Workspace: spec.Lab, Writes: true}, script, "")
	}
}
