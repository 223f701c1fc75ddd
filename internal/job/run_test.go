package job

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/backend"
	"sbx/internal/config"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// A stepRecorder is a workspace and a back end that notes the calls which it
// gets, and fails the one that is named.
type stepRecorder struct {
	dir, fail string
	calls     []string
	spec      sandbox.Spec
}

var errStep = errors.New("the step failed")

func (s *stepRecorder) note(call string) error {
	if s.calls = append(s.calls, call); call == s.fail {
		return errStep
	}
	return nil
}

func (s *stepRecorder) Prepare(context.Context, plan.Project) (sandbox.Layout, error) {
	return sandbox.Layout{Copy: s.dir}, s.note("prepare")
}

func (s *stepRecorder) Run(_ context.Context, spec sandbox.Spec, _ backend.Streams) (launcher.Exit, error) {
	s.spec = spec
	return launcher.Exit{}, s.note("run")
}

func (s *stepRecorder) Collect(_ context.Context, run audit.RunID) error {
	if run == "" {
		return s.note("discard")
	}
	return s.note("collect")
}

func newRecordedJob(t *testing.T) (Job, *stepRecorder) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	j := Job{Command: []string{"true"}}
	j.Paths = config.Paths{Home: top + "/home", Config: top + "/config", State: top + "/state"}
	j.Profile = config.Profile{ID: config.Default, Mode: config.Off, Dir: top + "/app"}
	var loadErr error
	j.Config, loadErr = config.Load(j.Paths.File())
	if err := errors.Join(err, loadErr, os.Mkdir(j.Profile.Dir, 0o700)); err != nil {
		t.Fatal(err)
	}
	steps := &stepRecorder{dir: top + "/copy"}
	j.Workspace, j.Backend = steps, steps
	return j, steps
}

func TestAPreparedWorkspaceIsAlwaysCollected(t *testing.T) {
	for fail, want := range map[string][]string{
		"":         {"prepare", "run", "collect"},
		"settings": nil,
		"prepare":  {"prepare", "discard"},
		"run":      {"prepare", "run", "collect"},
		"collect":  {"prepare", "run", "collect"},
	} {
		j, steps := newRecordedJob(t)
		if steps.fail = fail; fail == "settings" {
			j.Profile.Read = []string{"absent"}
		}
		result, err := Run(t.Context(), j)
		wantCode := ExitFailed
		if fail == "" {
			wantCode = 0
		}
		if !slices.Equal(steps.calls, want) || result.Code != wantCode || (err == nil) != (fail == "") {
			t.Errorf("with %q failing: calls %v, code %d, error %v; want %v, %d", fail, steps.calls, result.Code, err, want, wantCode)
		}
	}
}

func TestTheBackEndGetsTheWorkspaceInTheProjectsPlace(t *testing.T) {
	j, steps := newRecordedJob(t)
	if _, err := Run(t.Context(), j); err != nil {
		t.Fatal(err)
	}
	writable := slices.DeleteFunc(steps.spec.Mounts, func(m launcher.Mount) bool { return m.Kind != launcher.Writable })
	if len(writable) != 1 || writable[0].Path != j.Profile.Dir || writable[0].Source != steps.dir {
		t.Errorf("the writable mounts are %v", writable)
	}
}

func TestAGroupSharesAWatcherOnlyAmongJobsWithTheSameRules(t *testing.T) {
	j, _ := newRecordedJob(t)
	group, err := NewGroup(j)
	if err != nil {
		t.Fatal(err)
	}
	defer group.Close()
	watch := func(host string) *allowlists.Watcher {
		rule, _, err := allowlists.ParseRule(host, false, allowlists.Origin{List: "--allow"})
		w, watchErr := group.watch(allowlists.Source{Dir: j.Paths.Lists(), Rules: []allowlists.Rule{rule}})
		if err := errors.Join(err, watchErr); err != nil {
			t.Fatal(err)
		}
		return w
	}
	if first, same, other := watch("a.test"), watch("a.test"), watch("b.test"); first != same || first == other {
		t.Errorf("the same rules share a watcher: %t; other rules do: %t", first == same, first == other)
	}
}

func TestCheckRefusesGitSettingsThatRunWould(t *testing.T) {
	j, _ := newRecordedJob(t)
	if err := errors.Join(os.Mkdir(j.Paths.Home, 0o700), os.WriteFile(j.Paths.Home+"/.gitconfig", []byte("[include]\npath = .gitconfig\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	j.Origin = &sandbox.Origin{Dir: j.Profile.Dir, GitDir: j.Profile.Dir + "/.git", Home: t.TempDir()}
	_, runErr := Run(t.Context(), j)
	if err := Check(t.Context(), j); err == nil || runErr == nil || err.Error() != runErr.Error() {
		t.Errorf("Check returned %v, and Run %v", err, runErr)
	}
}
