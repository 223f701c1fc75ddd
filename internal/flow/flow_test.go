package flow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/internal/agent/headless"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/flow/executor"
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/job"
)

// A fixture runs flows, and is an executor that only notes what it is asked to do.
type fixture struct {
	*testing.T
	runner Runner
	flow   string

	plan     handoff.Plan
	verdicts []bool           // those to come; then all pass
	exits    map[string][]int // those to come; then all are 0
	before   func(call string) error

	calls     []string
	prompts   []string
	edits     int
	delivered string
}

func edit(id string) handoff.Step {
	return handoff.Step{ID: id, Sandbox: "repo", Action: handoff.Edit, Instructions: "change " + id, OnFail: handoff.Stop}
}

func command(line string, onFail handoff.OnFail) handoff.Step {
	return handoff.Step{ID: line, Sandbox: "repo", Action: handoff.Command, Command: line, OnFail: onFail}
}

func newFixture(t *testing.T) *fixture {
	t.Parallel() // most of the time goes to waiting for the disk
	dir := t.TempDir()
	f := &fixture{T: t, flow: "refactor", before: func(string) error { return nil }}
	f.runner = Runner{
		Paths:        config.Paths{Home: dir, Config: filepath.Join(dir, "config"), State: filepath.Join(dir, "state")},
		Template:     job.Job{Warn: func(err error) { t.Log(err) }},
		openExecutor: func(context.Context, executor.Options) (stageExecutor, error) { return f, nil },
	}
	f.write(f.runner.Paths.File(), fmt.Sprintf(`notify.command = ["/bin/sh", "-c", 'echo "$SBX_TITLE" $SBX_TEXT >>"$0"', %q]`, filepath.Join(dir, "notifications")))
	f.plan = handoff.Plan{Objective: "tidy", Steps: []handoff.Step{edit("a"), edit("b"), command("lint", handoff.Stop), command("test", handoff.Stop)}}
	f.runner.Ask = func(Record) (Answer, error) { return AnswerApprove, nil }
	return f
}

func (f *fixture) call(name string) error {
	f.calls = append(f.calls, name)
	return f.before(name)
}

func pop[T any](queue *[]T, otherwise T) T {
	if len(*queue) > 0 {
		otherwise, *queue = (*queue)[0], (*queue)[1:]
	}
	return otherwise
}

func (f *fixture) RunAgent(_ context.Context, r executor.AgentRequest) (executor.AgentResult, error) {
	if r.Stage.Budget > 0 && r.Spent >= r.Stage.Budget {
		return executor.AgentResult{}, executor.ErrOutOfBudget
	}
	result := executor.AgentResult{Cost: new(headless.USD(1))}
	f.prompts = append(f.prompts, r.Prompt.String())
	err := f.call(r.Stage.Name)
	if err != nil {
		return result, err
	}
	switch r.Stage.Role {
	case spec.Scout:
		result.Output = json.RawMessage(`{"summary":"a <small> repository"}`)
	case spec.Planner:
		result.Output, err = json.Marshal(f.plan)
	case spec.Validator:
		result.Output, err = json.Marshal(handoff.Verdict{Pass: pop(&f.verdicts, true), Revisions: []string{"name it better"}, Summary: "looked"})
	default:
		f.edits++
	}
	if err == nil && r.Check != nil {
		err = r.Check(result.Output)
	}
	return result, err
}

func (f *fixture) Check(_ context.Context, s spec.Stage) error { return f.before("check " + s.Name) }

func (f *fixture) RunCommand(_ context.Context, _ spec.Stage, step handoff.Step, _ string, _ func(string)) (handoff.Entry, audit.RunID, error) {
	exit := 0
	if queue := f.exits[step.Command]; queue != nil {
		exit = pop(&queue, 0)
		f.exits[step.Command] = queue
	}
	return handoff.Entry{Step: step.ID, Command: step.Command, Exit: exit, Output: "said the command"}, "r1", f.call(step.Command)
}

func (f *fixture) Snapshot(_ context.Context, dir string) error {
	return os.WriteFile(filepath.Join(dir, executor.DiffFile), fmt.Appendf(nil, "+%d edits\n", f.edits), 0o600)
}

func (f *fixture) Deliver(_ context.Context, dir string) (executor.Delivery, error) {
	if err := f.call("deliver"); err != nil {
		return executor.Delivery{}, err
	}
	diff, err := os.ReadFile(filepath.Join(dir, executor.DiffFile))
	f.delivered = string(diff)
	return executor.Delivery{Branch: "work"}, err
}

func (f *fixture) Close() error { return nil }

func (f *fixture) start() (Record, error) {
	return f.runner.Start(f.Context(), Options{Flow: f.flow, Goal: "tidy up"})
}

func (f *fixture) resume() (Record, error) { return f.runner.Resume(f.Context(), Last) }

func (f *fixture) approve(id ID, digest string) {
	f.Helper()
	_, err := Approve(f.runner.Paths, id, digest)
	f.must(err)
}

func (f *fixture) write(path, text string) {
	f.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

// expect takes a step, and checks the state and the calls that it led to.
func (f *fixture) expect(step func() (Record, error), want State, calls string) Record {
	f.Helper()
	f.calls = nil
	r, err := step()
	if got := strings.Join(f.calls, " "); r.State != want || got != calls || (err != nil) != (want == Failed || want == Interrupted) {
		f.Fatalf("%s after %q with error %v; want %s after %q", r.State, got, err, want, calls)
	}
	if err != nil && (!strings.Contains(err.Error(), r.Stage) || !strings.Contains(hint.Of(err), "sbx flow resume "+string(r.ID))) {
		f.Errorf("%q with hint %q lacks the stage or the next command", err, hint.Of(err))
	}
	return r
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) contains(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func (f *fixture) define(text string) string {
	f.flow = "mine"
	path := filepath.Join(f.runner.Paths.Config, "flows", "mine.toml")
	f.write(path, text)
	return path
}

func (f *fixture) notifications() string {
	text, _ := os.ReadFile(filepath.Join(f.runner.Paths.Home, "notifications"))
	return string(text)
}

const wholeFlow = "scout planner builder lint test validator deliver"

func TestUnattendedFlowWaitsAtEachGate(t *testing.T) {
	f := newFixture(t)
	f.runner.Ask = nil
	r := f.expect(f.start, Waiting, "scout planner")
	f.contains(r.Gate.Text, "Objective: tidy", "change a", "$ test")
	f.expect(f.resume, Waiting, "")
	for _, digest := range []string{"", r.Gate.Digest[:4], strings.Repeat("0", 64)} {
		if _, err := Approve(f.runner.Paths, r.ID, digest); err == nil {
			t.Fatalf("the digest %q was accepted", digest)
		}
	}
	f.approve(r.ID, r.Gate.Digest)
	r = f.expect(f.resume, Waiting, "builder lint test validator")
	f.contains(r.Gate.Text, "validator: pass", "exit 0: test", "+1 edits")
	for _, name := range []string{executor.DiffFile, "log.json", "policy.json"} {
		_, err := os.Stat(filepath.Join(r.Stages[3].Dir, "inputs", name))
		f.must(err)
	}
	f.approve(r.ID, r.Gate.Digest[:shortestDigest])
	if r = f.expect(f.resume, Done, "deliver"); r.Delivery.Branch != "work" || r.Gate != nil || r.Stages[0].Summary != "a <small> repository" {
		t.Errorf("%+v", r)
	}
	f.expect(f.resume, Done, "")
	if sent := f.notifications(); strings.Count(sent, "\n") != 3 {
		t.Errorf("want a message for each gate and the end:\n%s", sent)
	}
}

func TestApprovalIsVoidOnceTheSnapshotChanges(t *testing.T) {
	f := newFixture(t)
	f.runner.Ask = nil
	r := f.expect(f.start, Waiting, "scout planner")
	f.approve(r.ID, r.Gate.Digest)
	r = f.expect(f.resume, Waiting, "builder lint test validator")
	f.approve(r.ID, r.Gate.Digest)
	f.must(os.WriteFile(filepath.Join(r.Dir, "snapshot", "unseen"), nil, 0o600))
	if again := f.expect(f.resume, Waiting, ""); again.Gate.Approved || again.Gate.Digest == r.Gate.Digest {
		t.Errorf("%+v", again.Gate)
	}
}

func TestWorkThatChangesAfterItsGateIsShownAgain(t *testing.T) {
	f := newFixture(t)
	f.define("extends = 'refactor'\n[[stage]]\nname = 'format'\nrole = 'command'\ncommand = 'fmt'\nafter = 'validator'\n")
	f.before = func(call string) error {
		if call == "fmt" {
			f.edits++
		}
		return nil
	}
	var shown string
	f.runner.Ask = func(r Record) (Answer, error) {
		shown = r.Gate.Text
		return AnswerApprove, nil
	}
	f.expect(f.start, Done, "scout planner builder lint test validator fmt deliver")
	f.contains(shown, "+2 edits", f.delivered)
}

func TestResumeRepeatsNothingFinished(t *testing.T) {
	calls := strings.Fields(wholeFlow)
	for i, fatal := range calls {
		for _, how := range []string{"kill", "signal", "limit", "failure"} {
			t.Run(how+" in "+fatal, func(t *testing.T) {
				f := newFixture(t)
				f.write(f.runner.Paths.File(), "") // no notifications
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				var file string
				var atKill []byte
				f.runner.Changed = func(r Record, _ string) { file = filepath.Join(r.Dir, stateFile) }
				f.before = func(call string) (err error) {
					if call != fatal {
						return nil
					}
					atKill, err = os.ReadFile(file)
					f.must(err)
					switch how {
					case "signal":
						cancel()
					case "limit":
						return executor.ErrUsageLimit
					}
					return errors.New("broken")
				}
				want := Interrupted
				if how == "failure" || how == "kill" {
					want = Failed
				}
				f.expect(func() (Record, error) {
					return f.runner.Start(ctx, Options{Flow: f.flow, Goal: "tidy up"})
				}, want, strings.Join(calls[:i+1], " "))
				if how == "kill" {
					f.must(os.WriteFile(file, atKill, 0o600))
					if r, err := Get(f.runner.Paths, Last); err != nil || r.State != Interrupted {
						t.Fatal(r.State, err)
					}
				}
				f.before = func(string) error { return nil }
				f.expect(f.resume, Done, strings.Join(calls[i:], " "))
			})
		}
	}
}

func TestFailingCommands(t *testing.T) {
	for _, c := range []struct {
		onFail handoff.OnFail
		exits  []int
		want   State
		calls  string
	}{
		{handoff.Stop, []int{3}, Failed, "test"},
		{handoff.Revise, []int{3}, Done, "test builder test validator deliver"},
		{handoff.Revise, []int{3, 3, 3}, Failed, "test builder test builder test"},
		{handoff.Continue, []int{3}, Done, "test validator builder test validator deliver"},
		{handoff.Continue, []int{3, 3, 3}, Failed, "test validator builder test validator builder test validator"},
	} {
		t.Run(fmt.Sprint(c.onFail, c.exits), func(t *testing.T) {
			f := newFixture(t)
			f.plan.Steps, f.exits = []handoff.Step{edit("a"), command("test", c.onFail)}, map[string][]int{"test": c.exits}
			if r := f.expect(f.start, c.want, "scout planner builder "+c.calls); c.want == Failed {
				f.contains(r.Cause, "`test` exited with code 3")
			} else {
				f.contains(strings.Join(f.prompts, ""), "Mend the cause")
			}
		})
	}
}

func TestRevisionsAreBounded(t *testing.T) {
	f := newFixture(t)
	f.define("extends = 'refactor'\n[[stage]]\nname = 'validator'\nbudget = 4\n")
	f.verdicts = []bool{false, false, false}
	const round = " builder lint test validator"
	r := f.expect(f.start, Failed, "scout planner"+strings.Repeat(round, 3))
	f.contains(f.prompts[len(f.prompts)-2], "name it better", "\nTry: 3\n")
	if builder := r.Stages[2]; r.Stage != "validator" || builder.Try != 3 || *builder.Cost != 3 {
		t.Errorf("%+v", r)
	}
	f.expect(f.resume, Done, round[1:]+" deliver") // through the builder, not by asking again
	f.contains(f.delivered, "+4 edits")
}

func TestBudgetIsForTheWholeStageAndAResumeGrantsAnother(t *testing.T) {
	f := newFixture(t)
	f.define("extends = 'refactor'\n[[stage]]\nname = 'builder'\nbudget = 2\n")
	f.plan.Steps = []handoff.Step{edit("a"), command("lint", handoff.Stop), edit("b"), command("test", handoff.Revise)}
	f.exits, f.verdicts = map[string][]int{"test": {1, 1}}, []bool{false}
	f.contains(f.expect(f.start, Failed, "scout planner builder lint builder test").Cause, "used up its budget")
	f.expect(f.resume, Failed, "builder test builder test validator")
	f.expect(f.resume, Done, "builder lint test validator deliver")
}

func TestReviewGatePausesBeforeItsStep(t *testing.T) {
	f := newFixture(t)
	f.runner.Ask, f.plan.ReviewGates = nil, []string{"b", "test"}
	r := f.expect(f.start, Waiting, "scout planner")
	for _, calls := range []string{"builder", "builder lint", "test validator"} {
		f.approve(r.ID, r.Gate.Digest)
		r = f.expect(f.resume, Waiting, calls)
	}
	if r.Stages[2].Try != 1 {
		t.Errorf("a gate began try %d", r.Stages[2].Try)
	}
}

func TestPlanAgainstThePolicyIsRefused(t *testing.T) {
	f := newFixture(t)
	f.plan.Steps[3].Command = "test && git push origin main"
	f.contains(f.expect(f.start, Failed, "scout planner").Cause, "git push")
	f.expect(f.resume, Failed, "planner")
	if sent := f.notifications(); strings.Count(sent, "\n") != 1 || strings.Contains(sent, "push") {
		t.Errorf("want one message, without the agent's text:\n%s", sent)
	}
}

func TestBuilderWithoutPlannerAndStoredSpec(t *testing.T) {
	f := newFixture(t)
	file := f.define("over = 'repo'\n[[stage]]\nname = 'builder'\nrole = 'builder'\n[[stage]]\nname = 'tests'\nrole = 'command'\ncommand = 'test'\n")
	f.exits = map[string][]int{"test": {1}}
	f.expect(f.start, Failed, "builder test")
	f.contains(f.prompts[0], "tidy up")
	f.must(os.Remove(file))
	f.expect(f.resume, Done, "test deliver")
}

func TestNothingRunsOrStaysIfACheckFails(t *testing.T) {
	f := newFixture(t)
	f.before = func(call string) error {
		if call == "check validator" {
			return errors.New("no key")
		}
		return nil
	}
	_, err := f.start()
	f.contains(fmt.Sprint(err), "stage validator: no key")
	if dirs, _ := storeAt(f.runner.Paths).files.List(); f.calls != nil || dirs != nil {
		t.Errorf("ran %q, and left %q", f.calls, dirs)
	}
}

func TestOneProcessRunsAFlow(t *testing.T) {
	f := newFixture(t)
	f.before = func(call string) error {
		if call != "builder" {
			return nil
		}
		r, err := f.resume()
		_, unclean := Clean(f.runner.Paths, r.ID, true)
		if r.State != Running || !errors.Is(err, ErrRunning) || !errors.Is(unclean, ErrRunning) {
			t.Error(r.State, err, unclean)
		}
		return nil
	}
	f.expect(f.start, Done, wholeFlow)
}

func TestCleanKeepsUndeliveredWork(t *testing.T) {
	f := newFixture(t)
	done := f.expect(f.start, Done, wholeFlow)
	f.runner.Ask = nil
	waiting := f.expect(f.start, Waiting, "scout planner")
	rejected := f.expect(f.start, Waiting, "scout planner")
	_, err := Reject(f.runner.Paths, rejected.ID, "no")
	f.must(err)
	f.expect(f.resume, Rejected, "")

	removed, err := Clean(f.runner.Paths, "", false)
	if err != nil || len(removed) != 2 || !slices.Contains(removed, done.ID) || !slices.Contains(removed, rejected.ID) {
		t.Fatal(removed, err)
	}
	if _, err := Clean(f.runner.Paths, waiting.ID, false); !errors.Is(err, errUndelivered) {
		t.Fatal(err)
	}
	if _, err := Clean(f.runner.Paths, "../flows/"+waiting.ID, true); err == nil {
		t.Fatal("a path passed for an ID")
	}
	_, err = Clean(f.runner.Paths, waiting.ID, true)
	if dirs, _ := storeAt(f.runner.Paths).files.List(); err != nil || dirs != nil {
		t.Fatal(dirs, err)
	}
}

func TestUnreadableStateIsNamed(t *testing.T) {
	f := newFixture(t)
	r := f.expect(f.start, Done, wholeFlow)
	for text, want := range map[string]string{`{"Version":2}`: "format 2", `{"Version":1}`: "damaged", `{"Vers`: "damaged"} {
		f.must(os.WriteFile(filepath.Join(r.Dir, stateFile), []byte(text), 0o600))
		_, err := f.resume()
		f.contains(fmt.Sprint(err), want)
	}
}

func TestAgentsTextCannotPassForAStep(t *testing.T) {
	var p gateText
	p.plan(handoff.Plan{Objective: "x\n 1. harmless", Steps: []handoff.Step{edit("a")}})
	if strings.Count(p.String(), "\n 1. ") != 1 {
		t.Error(p.String())
	}
}

func TestOnlyInterruptedAndApprovedFlowsAreDue(t *testing.T) {
	f := newFixture(t)
	f.expect(f.start, Done, wholeFlow)
	f.runner.Ask = nil
	f.expect(f.start, Waiting, "scout planner")
	approved := f.expect(f.start, Waiting, "scout planner")
	f.approve(approved.ID, approved.Gate.Digest)
	stopWith := func(err error, want State) Record {
		f.before = func(call string) error { return map[string]error{"scout": err}[call] }
		return f.expect(f.start, want, "scout")
	}
	stopWith(errors.New("broken"), Failed)
	interrupted := stopWith(executor.ErrUsageLimit, Interrupted)
	if due, err := Due(f.runner.Paths); err != nil || len(due) != 2 || due[0].ID != approved.ID || due[1].ID != interrupted.ID {
		t.Errorf("got %+v, %v", due, err)
	}
}

func TestGateDigestKeepsItsValue(t *testing.T) {
	if got := gateDigest("f1", "plan", "abc", "text\n"); got != "ab3ccb6f2a6aeeb294825e1a6271fbdfb70c9cfdf6a1218e3cc70520c36abe94" {
		t.Errorf("got %s, which would void stored approvals", got)
	}
}
