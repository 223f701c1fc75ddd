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
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/site"
	"sbx/internal/flow/spec"
	"sbx/internal/flow/turn"
	"sbx/internal/hint"
	"sbx/internal/job"
)

// A bench runs flows with a crew that only notes what it is asked to do.
type bench struct {
	*testing.T
	job   job.Job
	flow  string
	watch Watcher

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
	b.job.Settings = config.Settings{
		Paths:  config.Paths{Home: dir, Config: filepath.Join(dir, "config"), State: filepath.Join(dir, "state")},
		Config: &config.Config{Notify: config.Notify{Command: []string{"/bin/sh", "-c", `echo "$SBX_TITLE" $SBX_TEXT >>"$0"`, filepath.Join(dir, "told")}}},
	}
	b.plan = handoff.Plan{Objective: "tidy", Steps: []handoff.Step{edit("a"), edit("b"), command("lint", handoff.Stop), command("test", handoff.Stop)}}
	b.watch.Ask = func(Record) (Answer, error) { return Approved, nil }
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

func (b *bench) agent(_ context.Context, r turn.Request) (turn.Result, error) {
	result := turn.Result{Cost: new(headless.USD(1))}
	b.prompts = append(b.prompts, r.Prompt)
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

func (b *bench) hire(context.Context, job.Job, *state) (crew, error) {
	return crew{
		check: func(_ context.Context, s spec.Stage) error { return b.before("check " + s.Name) },
		agent: b.agent,
		command: func(_ context.Context, _ spec.Stage, step handoff.Step, _ string) (handoff.Entry, audit.RunID, error) {
			exit := 0
			if queue := b.exits[step.Command]; queue != nil {
				exit = pop(&queue, 0)
				b.exits[step.Command] = queue
			}
			return handoff.Entry{Step: step.ID, Command: step.Command, Exit: exit, Output: "said the command"}, "r1", b.call(step.Command)
		},
		snapshot: func(_ context.Context, dir string) error {
			return os.WriteFile(filepath.Join(dir, site.DiffFile), fmt.Appendf(nil, "+%d edits\n", b.edits), 0o600)
		},
		deliver: func(_ context.Context, dir string) (site.Delivery, error) {
			if err := b.call("deliver"); err != nil {
				return site.Delivery{}, err
			}
			diff, err := os.ReadFile(filepath.Join(dir, site.DiffFile))
			b.delivered = string(diff)
			return site.Delivery{Branch: "work"}, err
		},
		dismiss: func() {},
	}, nil
}

func (b *bench) start() (Record, error) {
	return start(b.Context(), Order{Job: b.job, Flow: b.flow, Goal: "tidy up"}, b.watch, b.hire)
}

func (b *bench) resume() (Record, error) { return resume(b.Context(), b.job, Last, b.watch, b.hire) }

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
	path := filepath.Join(b.job.Paths.Config, "flows", "mine.toml")
	b.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	return path
}

func (b *bench) told() string {
	text, _ := os.ReadFile(filepath.Join(b.job.Paths.Home, "told"))
	return string(text)
}

const wholeFlow = "scout planner builder lint test validator deliver"

func TestUnattendedFlowWaitsAtEachGate(t *testing.T) {
	b := newBench(t)
	b.watch.Ask = nil
	r := b.expect(b.start, Waiting, "scout planner")
	b.contains(r.Gate.Text, "Objective: tidy", "change a", "$ test")
	b.expect(b.resume, Waiting, "")
	for _, digest := range []string{"", r.Gate.Digest[:4], strings.Repeat("0", 64)} {
		if Approve(b.job.Paths, r.ID, digest) == nil {
			t.Fatalf("the digest %q was accepted", digest)
		}
	}
	b.must(Approve(b.job.Paths, r.ID, r.Gate.Digest))
	r = b.expect(b.resume, Waiting, "builder lint test validator")
	b.contains(r.Gate.Text, "validator: pass", "exit 0: test", "+1 edits")
	for _, name := range []string{site.DiffFile, "log.json", "policy.json"} {
		_, err := os.Stat(filepath.Join(r.Stages[3].Dir, "inputs", name))
		b.must(err)
	}
	b.must(Approve(b.job.Paths, r.ID, r.Gate.Digest[:shortestDigest]))
	if r = b.expect(b.resume, Done, "deliver"); r.Delivery.Branch != "work" || r.Gate != nil || r.Stages[0].Summary != "a <small> repository" {
		t.Errorf("%+v", r)
	}
	b.expect(b.resume, Done, "")
	if told := b.told(); strings.Count(told, "\n") != 3 {
		t.Errorf("want a message for each gate and the end:\n%s", told)
	}
}

func TestApprovalIsVoidOnceTheSnapshotChanges(t *testing.T) {
	b := newBench(t)
	b.watch.Ask = nil
	r := b.expect(b.start, Waiting, "scout planner")
	b.must(Approve(b.job.Paths, r.ID, r.Gate.Digest))
	r = b.expect(b.resume, Waiting, "builder lint test validator")
	b.must(Approve(b.job.Paths, r.ID, r.Gate.Digest))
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
	b.watch.Ask = func(r Record) (Answer, error) {
		shown = r.Gate.Text
		return Approved, nil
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
				b.job.Config = nil
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				var file string
				var atKill []byte
				b.watch.Changed = func(r Record, _ string) { file = filepath.Join(r.Dir, stateFile) }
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
						return turn.ErrUsageLimit
					}
					return errors.New("broken")
				}
				want := Interrupted
				if how == "failure" || how == "kill" {
					want = Failed
				}
				b.expect(func() (Record, error) {
					return start(ctx, Order{Job: b.job, Flow: b.flow, Goal: "tidy up"}, b.watch, b.hire)
				}, want, strings.Join(calls[:i+1], " "))
				if how == "kill" {
					b.must(os.WriteFile(file, atKill, 0o600))
					if r, err := Get(b.job.Paths, Last); err != nil || r.State != Interrupted {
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
	b.watch.Ask, b.plan.ReviewGates = nil, []string{"b", "test"}
	r := b.expect(b.start, Waiting, "scout planner")
	for _, calls := range []string{"builder", "builder lint", "test validator"} {
		b.must(Approve(b.job.Paths, r.ID, r.Gate.Digest))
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
	if told := b.told(); strings.Count(told, "\n") != 1 || strings.Contains(told, "push") {
		t.Errorf("want one message, without the agent's text:\n%s", told)
	}
}

func TestBuilderWithoutPlannerAndStoredRecipe(t *testing.T) {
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
	if dirs, _ := folders(b.job.Paths); b.calls != nil || dirs != nil {
		t.Errorf("ran %q, and left %q", b.calls, dirs)
	}
}

func TestOneProcessDrivesAFlow(t *testing.T) {
	b := newBench(t)
	b.before = func(call string) error {
		if call != "builder" {
			return nil
		}
		r, err := b.resume()
		_, unclean := Clean(b.job.Paths, r.ID, true)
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
	b.watch.Ask = nil
	waiting := b.expect(b.start, Waiting, "scout planner")
	rejected := b.expect(b.start, Waiting, "scout planner")
	b.must(Reject(b.job.Paths, rejected.ID, "no"))
	b.expect(b.resume, Rejected, "")

	removed, err := Clean(b.job.Paths, "", false)
	if err != nil || len(removed) != 2 || !slices.Contains(removed, done.ID) || !slices.Contains(removed, rejected.ID) {
		t.Fatal(removed, err)
	}
	if _, err := Clean(b.job.Paths, waiting.ID, false); !errors.Is(err, errUndelivered) {
		t.Fatal(err)
	}
	if _, err := Clean(b.job.Paths, "../flows/"+waiting.ID, true); err == nil {
		t.Fatal("a path passed for an ID")
	}
	_, err = Clean(b.job.Paths, waiting.ID, true)
	if dirs, _ := folders(b.job.Paths); err != nil || dirs != nil {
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
	var p page
	p.plan(handoff.Plan{Objective: "x\n 1. harmless", Steps: []handoff.Step{edit("a")}})
	if strings.Count(p.String(), "\n 1. ") != 1 {
		t.Error(p.String())
	}
}
