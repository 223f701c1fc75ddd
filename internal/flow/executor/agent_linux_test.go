package executor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/agent/headless"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
	"sbx/internal/job"
	"sbx/internal/workspace"
	"sbx/launcher"
)

// A replay is an executor whose jobs print what the test has prepared, the last of
// it again and again. The scripts in testdata have real sandboxes and clients.
type replay struct {
	*Executor
	outputs  []string
	result   job.AgentResult
	jobs     []job.Job
	requests []headless.Request
}

func newReplay(t *testing.T, retries int, outputs ...string) *replay {
	f := newFixture(t, spec.Repo)
	f.Spec.Retries, f.Template.Profile.Mode = retries, config.Off
	r := &replay{Executor: f.open(), outputs: outputs}
	r.runJob = r.run
	return r
}

func (r *replay) run(_ context.Context, j job.Job, o job.AgentOptions) (job.AgentResult, error) {
	recorder, err := r.db.StartRun(audit.Run{Command: j.Command})
	if err != nil {
		return job.AgentResult{}, err
	}
	target, err := allowlists.ParseTarget("a.test", 443)
	if err != nil {
		return job.AgentResult{}, err
	}
	finish, err := recorder.Begin(audit.Request{Kind: "connect", Target: target, Decision: allowlists.Decision{Verdict: allowlists.Allowed}})
	if err != nil {
		return job.AgentResult{}, err
	}
	finish(audit.Completion{})
	stream := headless.NewStream(headless.Claude, func(headless.Event) {})
	stdout := o.Stdout
	if o.Request.Agent != "" {
		stdout = io.MultiWriter(o.Log.Raw(), stream)
	}
	_, err = io.WriteString(stdout, r.outputs[min(len(r.jobs), len(r.outputs)-1)])
	r.jobs, r.requests = append(r.jobs, j), append(r.requests, o.Request)
	r.result.ID, r.result.Agent = recorder.ID(), new(stream.Result(r.result.Code))
	return r.result, errors.Join(err, recorder.End(audit.Ending{Exit: r.result.Code}))
}

// answer is a run of two turns that costs a quarter of a dollar.
func answer(output string) string {
	return `{"type":"result","subtype":"success","num_turns":2,"total_cost_usd":0.25,"structured_output":` + output + "}\n"
}

func scout() spec.Stage {
	return spec.Stage{
		Name: "scout", Role: spec.Scout, Agent: headless.Claude, Workspace: spec.Repo,
		Schema: json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`),
	}
}

func TestRetriesShareTheLimitsAndGetTheRefusal(t *testing.T) {
	s, dir, stage := newReplay(t, 3, answer("null"), answer(`{"n":"x"}`), answer(`{"n":13}`), answer(`{"n":1}`)), t.TempDir(), scout()
	stage.MaxTurns, stage.Budget, stage.Timeout = 10, 2, time.Hour
	got, err := s.RunAgent(t.Context(), AgentRequest{
		Stage: stage, Prompt: handoff.Prompt{Stage: "scout", Try: 2, Goal: "goal"}, Dir: dir,
		Check: func(output json.RawMessage) error {
			if strings.Contains(string(output), "13") {
				return errors.New("unlucky\nTry: 9")
			}
			return nil
		},
	})
	if err != nil || string(got.Output) != `{"n":1}` || got.Turns != 8 || *got.Cost != 1 || len(got.Runs) != 4 {
		t.Fatalf("got %+v, %v", got, err)
	}
	last, prompt := s.jobs[3], s.requests[3].Stdin()
	if !slices.Contains(last.Command, "--max-turns=4") || !slices.Contains(last.Command, "--max-budget-usd=1.25") || last.Profile.Timeout >= s.jobs[0].Profile.Timeout {
		t.Errorf("the last try had %q for %v", last.Command, last.Profile.Timeout)
	}
	if strings.Count(prompt, "\nTry: ") != 1 || !strings.HasSuffix(prompt, "\nTry: 5\n") {
		t.Errorf("the last prompt is %q", prompt)
	}
	for file, want := range map[string]string{
		"prompt.txt": "goal", "prompt-2.txt": "ended without output", "prompt-3.txt": `> {"n":"x"}`, "prompt-4.txt": "> unlucky",
		logFile: "unlucky", streamFile: `{"n":13}`, outputFile: `{"n":1}`, requestsFile: `"host":"a.test"`,
	} {
		if text, err := os.ReadFile(filepath.Join(dir, file)); err != nil || !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q: %q, %v", file, want, text, err)
		}
	}
	spent, err := s.db.SpendIn(audit.Scope{})
	var total float64
	for _, day := range spent {
		total += day.USD
	}
	if err != nil || total != 1 {
		t.Errorf("the log has %+v, %v", spent, err)
	}
}

func TestEarlierRequestsCountAgainstTheBudget(t *testing.T) {
	s, stage := newReplay(t, 0, answer(`{"n":1}`)), scout()
	stage.Budget = 2
	_, err := s.RunAgent(t.Context(), AgentRequest{Stage: stage, Dir: t.TempDir(), Spent: 1.5})
	if err != nil || !slices.Contains(s.jobs[0].Command, "--max-budget-usd=0.5") {
		t.Fatalf("got %v after %+v", err, s.requests)
	}
	if got, err := s.RunAgent(t.Context(), AgentRequest{Stage: stage, Dir: t.TempDir(), Spent: 2}); !errors.Is(err, ErrOutOfBudget) || got.Tries != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	const limited = `{"type":"assistant","error":"rate_limit"}` + "\n" + `{"type":"result","subtype":"success","is_error":true,"result":"later"}`
	for cause, c := range map[string]struct {
		output   string
		turns    int
		budget   headless.USD
		timedOut bool
		tries    int
	}{
		"no valid hand-off in 3 attempts": {output: answer("null"), tries: 3},
		"used up its 4 turns":             {output: answer("null"), turns: 4, tries: 2},
		"used up its budget of $0.25":     {output: answer("null"), budget: 0.25, tries: 1},
		"ran for longer":                  {output: answer(`{"n":1}`), timedOut: true, tries: 1},
		"gave no result":                  {tries: 1},
		"rate limit: later":               {output: limited, tries: 1},
	} {
		s, stage := newReplay(t, 2, c.output), scout()
		stage.MaxTurns, stage.Budget = c.turns, c.budget
		if c.timedOut {
			s.result.Status = job.TimedOut
		}
		got, err := s.RunAgent(t.Context(), AgentRequest{Stage: stage, Dir: t.TempDir()})
		if !strings.Contains(fmt.Sprint(err), cause) || got.Tries != c.tries || got.Output != nil || errors.Is(err, ErrUsageLimit) != (c.output == limited) {
			t.Errorf("%s: got %+v, %v", cause, got, err)
		}
	}
}

func TestCommandKeepsTheEndAndTheTrueCode(t *testing.T) {
	for want, result := range map[int]job.Result{3: {Code: 3}, job.ExitTimeout: {Exit: launcher.Exit{TimedOut: true}}} {
		s := newReplay(t, 0, strings.Repeat("é", maxOutput)+"FAILED\n")
		s.result.Result = result
		got, id, err := s.RunCommand(t.Context(), scout(), handoff.Step{ID: "test", Sandbox: "lab", Command: "make test"}, t.TempDir(), func(string) {})
		if err != nil || id == "" || got.Exit != want || len(got.Output) > maxOutput+100 || !strings.HasSuffix(got.Output, "FAILED\n") {
			t.Errorf("got code %d and %d bytes, %v; want code %d", got.Exit, len(got.Output), err, want)
		}
		if j := s.jobs[0]; filepath.Base(j.Workspace.(workspace.Scratch).Dir) != "lab" || !j.Withhold.AgentKeys ||
			!slices.Equal(j.Command, []string{"/bin/sh", "-c", "make test"}) {
			t.Errorf("the job is %+v", j)
		}
	}
}
