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
)

// A bench runs flows, and is an executor that only notes what it is asked to do.
type bench struct {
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

func newBench(t *testing.T) *bench {
	t.Parallel() // most of the time goes to waiting for the disk
	dir := t.TempDir()
	b := &bench{T: t, flow: "refactor", before: func(string) error { return nil }}
	b.runner = Runner{
		Paths:        config.Paths{Home: dir, Config: filepath.Join(dir, "config"), State: filepath.Join(dir, "state")},
		openExecutor: func(context.Context, executor.Options) (stageExecutor, error) { return b, nil },
	}
	b.write(b.runner.Paths.File(), fmt.Sprintf(`notify.command = ["/bin/sh", "-c", 'echo "$SBX_TITLE" $SBX_TEXT >>"$0"', %q]`, filepath.Join(dir, "notifications")))
	b.plan = handoff.Plan{Objective: "tidy", Steps: []handoff.Step{edit("a"), edit("b"), command("lint", handoff.Stop), command("test", handoff.Stop)}}
	b.runner.Ask = func(Record) (Answer, error) { return AnswerApprove, nil }
	return b
}

func (b *bench) call(name string) error {
	b.calls = append(b.calls, name)
	return b.before(name)
}

func pop[T any](queue *[]T, otherwise T) T {
	if len(*queue) > 0 {
		otherwise, *queue = (*queue)[0], (*queue)[1:]
	}
	return otherwise
}

func (b *bench) RunAgent(_ context.Context, r executor.AgentRequest) (executor.AgentResult, error) {
	result := executor.AgentResult{Cost: new(headless.USD(1))}
	b.prompts = append(b.prompts, r.Prompt.String())
	err := b.call(r.Stage.Name)
	if err != nil {
		return result, err
	}
	switch r.Stage.Role {
	case spec.Scout:
		result.Output = json.RawMessage(`{"summary":"a <small> repository"}`)
	case spec.Planner:
		result.Output, err = json.Marshal(b.plan)
	case spec.Validator:
		result.Output, err = json.Marshal(handoff.Verdict{Pass: pop(&b.verdicts, true), Revisions: []string{"name it better"}, Summary: "looked"})
	default:
		b.edits++
	}
	if err == nil && r.Check != nil {
		err = r.Check(result.Output)
	}
	return result, err
}

func (b *bench) Check(_ context.Context, s spec.Stage) error { return b.before("check " + s.Name) }

func (b *bench) RunCommand(_ context.Context, _ spec.Stage, step handoff.Step, _ string) (handoff.Entry, audit.RunID, error) {
	exit := 0
	if queue := b.exits[step.Command]; queue != nil {
		exit = pop(&queue, 0)
		b.exits[step.Command] = queue
	}
	return handoff.Entry{Step: step.ID, Command: step.Command, Exit: exit, Output: "said the command"}, "r1", b.call(step.Command)
}

func (b *bench) Snapshot(_ context.Context, dir string) error {
	return os.WriteFile(filepath.Join(dir, executor.DiffFile), fmt.Appendf(nil, "+%d edits\n", b.edits), 0o600)
}

func (b *bench) Deliver(_ context.Context, dir string) (executor.Delivery, error) {
	if err := b.call("deliver"); err != nil {
		return executor.Delivery{}, err
	}
	diff, err := os.ReadFile(filepath.Join(dir, executor.DiffFile))
	b.delivered = string(diff)
	return executor.Delivery{Branch: "work"}, err
}

func (b *bench) Close() error { return nil }

func (b *bench) start() (Record, error) {
	return b.runner.Start(b.Context(), Options{Flow: b.flow, Goal: "tidy up"})
}

func (b *bench) resume() (Record, error) { return b.runner.Resume(b.Context(), Last) }

func (b *bench) approve(id ID, digest string) {
	b.Helper()
	_, err := Approve(b.runner.Paths, id, digest)
	b.must(err)
}

func (b *bench) write(path, text string) {
	b.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

// expect takes a step, and checks the state and the calls that it led to.
func (b *bench) expect(step func() (Record, error), want State, calls string) Record {
	b.Helper()
	b.calls = nil
	r, err := step()
	if got := strings.Join(b.calls, " "); r.State != want || got != calls || (err != nil) != (want == Failed || want == Interrupted) {
		b.Fatalf("%s after %q with error %v; want %s after %q", r.State, got, err, want, calls)
	}
	if err != nil && (!strings.Contains(err.Error(), r.Stage) || !strings.Contains(hint.Of(err), "sbx flow resume "+string(r.ID))) {
		b.Errorf("%q with hint %q lacks the stage or the next command", err, hint.Of(err))
	}
	return r
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) contains(text string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func (b *bench) define(text string) string {
	b.flow = "mine"
	path := filepath.Join(b.runner.Paths.Config, "flows", "mine.toml")
	b.write(path, text)
	return path
}

func (b *bench) notifications() string {
	text, _ := os.ReadFile(filepath.Join(b.runner.Paths.Home, "notifications"))
	return string(text)
}

const wholeFlow = "scout planner builder lint test validator deliver"

func TestUnattendedFlowWaitsAtEachGate(t *testing.T) {
	b := newBench(t)
	b.runner.Ask = nil
	r := b.expect(b.start, Waiting, "scout planner")
	b.contains(r.Gate.Text, "Objective: tidy", "change a", "$ test")
	b.expect(b.resume, Waiting, "")
	for _, digest := range []string{"", r.Gate.Digest[:4], strings.Repeat("0", 64)} {
		if _, err := Approve(b.runner.Paths, r.ID, digest); err == nil {
			t.Fatalf("the digest %q was accepted", digest)
		}
	}
	b.approve(r.ID, r.Gate.Digest)
	r = b.expect(b.resume, Waiting, "builder lint test validator")
	b.contains(r.Gate.Text, "validator: pass", "exit 0: test", "+1 edits")
	for _, name := range []string{executor.DiffFile, "log.json", "policy.json"} {
		_, err := os.Stat(filepath.Join(r.Stages[3].Dir, "inputs", name))
		b.must(err)
	}
	b.approve(r.ID, r.Gate.Digest[:shortestDigest])
	if r = b.expect(b.resume, Done, "deliver"); r.Delivery.Branch != "work" || r.Gate != nil || r.Stages[0].Summary != "a <small> repository" {
		t.Errorf("%+v", r)
	}
	b.expect(b.resume, Done, "")
	if sent := b.notifications(); strings.Count(sent, "\n") != 3 {
		t.Errorf("want a message for each gate and the end:\n%s", sent)
	}
}

func TestApprovalIsVoidOnceTheSnapshotChanges(t *testing.T) {
	b := newBench(t)
	b.runner.Ask = nil
	r := b.expect(b.start, Waiting, "scout planner")
	b.approve(r.ID, r.Gate.Digest)
	r = b.expect(b.resume, Waiting, "builder lint test validator")
	b.approve(r.ID, r.Gate.Digest)
	b.must(os.WriteFile(filepath.Join(r.Dir, "snapshot", "unseen"), nil, 0o600))
	if again := b.expect(b.resume, Waiting, ""); again.Gate.Approved || again.Gate.Digest == r.Gate.Digest {
		t.Errorf("%+v", again.Gate)
	}
}

func TestWorkThatChangesAfterItsGateIsShownAgain(t *testing.T) {
	b := newBench(t)
	b.define("extends = 'refactor'\n[[stage]]\nname = 'format'\nrole = 'command'\ncommand = 'fmt'\nafter = 'validator'\n")
	b.before = func(call string) error {
		if call == "fmt" {
			b.edits++
		}
		return nil
	}
	var shown string
	b.runner.Ask = func(r Record) (Answer, error) {
		shown = r.Gate.Text
		return AnswerApprove, nil
	}
	b.expect(b.start, Done, "scout planner builder lint test validator fmt deliver")
	b.contains(shown, "+2 edits", b.delivered)
}

func TestResumeRepeatsNothingFinished(t *testing.T) {
	calls := strings.Fields(wholeFlow)
	for i, fatal := range calls {
		for _, how := range []string{"kill", "signal", "limit", "failure"} {
			t.Run(how+" in "+fatal, func(t *testing.T) {
				b := newBench(t)
				b.write(b.runner.Paths.File(), "") // no notifications
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				var file string
				var atKill []byte
				b.runner.Changed = func(r Record, _ string) { file = filepath.Join(r.Dir, stateFile) }
				b.before = func(call string) (err error) {
					if call != fatal {
						return nil
					}
					atKill, err = os.ReadFile(file)
					b.must(err)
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
				b.expect(func() (Record, error) {
					return b.runner.Start(ctx, Options{Flow: b.flow, Goal: "tidy up"})
				}, want, strings.Join(calls[:i+1], " "))
				if how == "kill" {
					b.must(os.WriteFile(file, atKill, 0o600))
					if r, err := Get(b.runner.Paths, Last); err != nil || r.State != Interrupted {
						t.Fatal(r.State, err)
					}
				}
				b.before = func(string) error { return nil }
				b.expect(b.resume, Done, strings.Join(calls[i:], " "))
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
			b := newBench(t)
			b.plan.Steps, b.exits = []handoff.Step{edit("a"), command("test", c.onFail)}, map[string][]int{"test": c.exits}
			if r := b.expect(b.start, c.want, "scout planner builder "+c.calls); c.want == Failed {
				b.contains(r.Cause, "`test` exited with code 3")
			} else {
				b.contains(strings.Join(b.prompts, ""), "Mend the cause")
			}
		})
	}
}

func TestRevisionsAreBounded(t *testing.T) {
	b := newBench(t)
	b.verdicts = []bool{false, false, false}
	const round = " builder lint test validator"
	r := b.expect(b.start, Failed, "scout planner"+strings.Repeat(round, 3))
	b.contains(b.prompts[len(b.prompts)-2], "name it better", "\nTry: 3\n")
	if builder := r.Stages[2]; r.Stage != "validator" || builder.Try != 3 || *builder.Cost != 3 {
		t.Errorf("%+v", r)
	}
	b.expect(b.resume, Done, round[1:]+" deliver") // through the builder, not by asking again
	b.contains(b.delivered, "+4 edits")
}

func TestReviewGatePausesBeforeItsStep(t *testing.T) {
	b := newBench(t)
	b.runner.Ask, b.plan.ReviewGates = nil, []string{"b", "test"}
	r := b.expect(b.start, Waiting, "scout planner")
	for _, calls := range []string{"builder", "builder lint", "test validator"} {
		b.approve(r.ID, r.Gate.Digest)
		r = b.expect(b.resume, Waiting, calls)
	}
	if r.Stages[2].Try != 1 {
		t.Errorf("a gate began try %d", r.Stages[2].Try)
	}
}

func TestPlanAgainstThePolicyIsRefused(t *testing.T) {
	b := newBench(t)
	b.plan.Steps[3].Command = "test && git push origin main"
	b.contains(b.expect(b.start, Failed, "scout planner").Cause, "git push")
	b.expect(b.resume, Failed, "planner")
	if sent := b.notifications(); strings.Count(sent, "\n") != 1 || strings.Contains(sent, "push") {
		t.Errorf("want one message, without the agent's text:\n%s", sent)
	}
}

func TestBuilderWithoutPlannerAndStoredSpec(t *testing.T) {
	b := newBench(t)
	file := b.define("over = 'repo'\n[[stage]]\nname = 'builder'\nrole = 'builder'\n[[stage]]\nname = 'tests'\nrole = 'command'\ncommand = 'test'\n")
	b.exits = map[string][]int{"test": {1}}
	b.expect(b.start, Failed, "builder test")
	b.contains(b.prompts[0], "tidy up")
	b.must(os.Remove(file))
	b.expect(b.resume, Done, "test deliver")
}

func TestNothingRunsOrStaysIfACheckFails(t *testing.T) {
	b := newBench(t)
	b.before = func(call string) error {
		if call == "check validator" {
			return errors.New("no key")
		}
		return nil
	}
	_, err := b.start()
	b.contains(fmt.Sprint(err), "stage validator: no key")
	if dirs, _ := storeAt(b.runner.Paths).files.List(); b.calls != nil || dirs != nil {
		t.Errorf("ran %q, and left %q", b.calls, dirs)
	}
}

func TestOneProcessRunsAFlow(t *testing.T) {
	b := newBench(t)
	b.before = func(call string) error {
		if call != "builder" {
			return nil
		}
		r, err := b.resume()
		_, unclean := Clean(b.runner.Paths, r.ID, true)
		if r.State != Running || !errors.Is(err, ErrRunning) || !errors.Is(unclean, ErrRunning) {
			t.Error(r.State, err, unclean)
		}
		return nil
	}
	b.expect(b.start, Done, wholeFlow)
}

func TestCleanKeepsUndeliveredWork(t *testing.T) {
	b := newBench(t)
	done := b.expect(b.start, Done, wholeFlow)
	b.runner.Ask = nil
	waiting := b.expect(b.start, Waiting, "scout planner")
	rejected := b.expect(b.start, Waiting, "scout planner")
	_, err := Reject(b.runner.Paths, rejected.ID, "no")
	b.must(err)
	b.expect(b.resume, Rejected, "")

	removed, err := Clean(b.runner.Paths, "", false)
	if err != nil || len(removed) != 2 || !slices.Contains(removed, done.ID) || !slices.Contains(removed, rejected.ID) {
		t.Fatal(removed, err)
	}
	if _, err := Clean(b.runner.Paths, waiting.ID, false); !errors.Is(err, errUndelivered) {
		t.Fatal(err)
	}
	if _, err := Clean(b.runner.Paths, "../flows/"+waiting.ID, true); err == nil {
		t.Fatal("a path passed for an ID")
	}
	_, err = Clean(b.runner.Paths, waiting.ID, true)
	if dirs, _ := storeAt(b.runner.Paths).files.List(); err != nil || dirs != nil {
		t.Fatal(dirs, err)
	}
}

func TestUnreadableStateIsNamed(t *testing.T) {
	b := newBench(t)
	r := b.expect(b.start, Done, wholeFlow)
	for text, want := range map[string]string{`{"Version":2}`: "format 2", `{"Version":1}`: "damaged", `{"Vers`: "damaged"} {
		b.must(os.WriteFile(filepath.Join(r.Dir, stateFile), []byte(text), 0o600))
		_, err := b.resume()
		b.contains(fmt.Sprint(err), want)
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
	b := newBench(t)
	b.expect(b.start, Done, wholeFlow)
	b.runner.Ask = nil
	b.expect(b.start, Waiting, "scout planner")
	approved := b.expect(b.start, Waiting, "scout planner")
	b.approve(approved.ID, approved.Gate.Digest)
	stopWith := func(err error, want State) Record {
		b.before = func(call string) error { return map[string]error{"scout": err}[call] }
		return b.expect(b.start, want, "scout")
	}
	stopWith(errors.New("broken"), Failed)
	interrupted := stopWith(executor.ErrUsageLimit, Interrupted)
	if due, err := Due(b.runner.Paths); err != nil || len(due) != 2 || due[0].ID != approved.ID || due[1].ID != interrupted.ID {
		t.Errorf("got %+v, %v", due, err)
	}
}
