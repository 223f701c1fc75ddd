package job

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/allowlists"
	"sbx/internal/agent/headless"
	"sbx/internal/agent/worklog"
	"sbx/internal/backend"
	"sbx/internal/config"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// A scriptedBackend starts no sandbox. It prints its input and stdout, and exits.
type scriptedBackend struct {
	stdout    string
	exit      launcher.Exit
	awaitStop bool
}

func (b scriptedBackend) Run(_ context.Context, _ sandbox.Spec, s backend.Streams) (launcher.Exit, error) {
	if s.Stdin != nil {
		if _, err := io.Copy(s.Stderr, s.Stdin); err != nil {
			return b.exit, err
		}
	}
	_, err := io.WriteString(s.Stdout, b.stdout)
	if b.awaitStop {
		<-s.Stop
	}
	return b.exit, err
}

func scriptedJob(t *testing.T, b scriptedBackend) Job {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	paths := config.Paths{Home: top + "/home", Config: top + "/config", State: top + "/state"}
	for _, dir := range []string{paths.Home, top + "/app"} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	settings, err := config.Resolve(paths, config.Selection{NoProject: true})
	if err != nil {
		t.Fatal(err)
	}
	settings.Profile.Dir, settings.Profile.Lists = top+"/app", []string{}
	return Job{Settings: settings, Command: []string{"true"}, Environ: []string{"HOME=" + paths.Home, "PATH=" + top + "/bin"}, Backend: b}
}

func TestRunAgentReportsHowItEnded(t *testing.T) {
	const codexTurn = `{"type":"item.started","item":{"type":"command_execution","command":"ls"}}` + "\n"
	const codexAnswer = `{"type":"item.completed","item":{"type":"agent_message","text":"ok"}}` + "\n" + `{"type":"turn.completed"}` + "\n"
	result := func(subtype string) string { return `{"type":"result","subtype":"` + subtype + `"}` + "\n" }
	stopped := launcher.Exit{Code: 143, Stopped: true}
	for name, c := range map[string]struct {
		agent   headless.Agent
		backend scriptedBackend
		want    Status
	}{
		"a command":             {"", scriptedBackend{}, Done},
		"a command's own 124":   {"", scriptedBackend{exit: launcher.Exit{Code: 124}}, Failed},
		"a timeout with code 0": {"", scriptedBackend{exit: launcher.Exit{TimedOut: true}}, TimedOut},
		"an answer":             {headless.Claude, scriptedBackend{stdout: result("success")}, Done},
		"a failure with code 0": {headless.Claude, scriptedBackend{stdout: result("error_during_execution")}, Failed},
		"no result":             {headless.Claude, scriptedBackend{}, Failed},
		"a stop":                {headless.Claude, scriptedBackend{exit: stopped}, Stopped},
		"its own turn limit":    {headless.Claude, scriptedBackend{stdout: result("error_max_turns")}, OutOfTurns},
		"its budget":            {headless.Claude, scriptedBackend{stdout: result("error_max_budget_usd")}, OutOfBudget},
		"sbx's turn limit":      {headless.Codex, scriptedBackend{strings.Repeat(codexTurn, 3), stopped, true}, OutOfTurns},
		"an answer past it":     {headless.Codex, scriptedBackend{stdout: strings.Repeat(codexTurn, 2) + codexAnswer}, Done},
	} {
		t.Run(name, func(t *testing.T) {
			log := worklog.New(os.DevNull, os.DevNull, func(err error) { t.Error(err) })
			defer log.Close()
			request := headless.Request{Agent: c.agent, Prompt: "the task", MaxTurns: 2}
			got, err := RunAgent(t.Context(), scriptedJob(t, c.backend), AgentOptions{Request: request, Log: log})
			if err != nil || got.Status != c.want || (got.Agent == nil) != (c.agent == "") {
				t.Errorf("got %+v, %v; want %s", got, err, c.want)
			}
			if got.OverTurns != (c.agent == headless.Codex) {
				t.Errorf("OverTurns is %t", got.OverTurns)
			}
			if c.agent != "" && got.LastStderr != request.Prompt {
				t.Errorf("the agent's input was %q", got.LastStderr)
			}
		})
	}
}

func TestEachDenialIsReportedOnce(t *testing.T) {
	log := worklog.New(os.DevNull, os.DevNull, func(err error) { t.Error(err) })
	defer log.Close()
	reported := map[string]int{}
	denied := AgentOptions{Log: log, OnDenied: func(hostPort string) { reported[hostPort]++ }}.logDenials()
	for i := range 4 * maxDenials {
		target, err := allowlists.ParseTarget(fmt.Sprintf("host%d.test", i/2), 443)
		if err != nil {
			t.Fatal(err)
		}
		denied(target, allowlists.ReasonCredential)
	}
	if len(reported) != maxDenials || reported["host0.test:443"] != 1 {
		t.Errorf("%d hosts were reported, the first %d times", len(reported), reported["host0.test:443"])
	}
}
