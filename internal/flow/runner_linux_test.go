package flow_test

import (
	"os"
	"path/filepath"
	"testing"

	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/job"
	"sbx/launcher"
)

func TestMain(m *testing.M) {
	launcher.Init()
	m.Run()
}

// The second stage can read ../extra only if the resume has resolved the flags again.
const twoStages = `over = "data_room"

[[stage]]
name = "first"
role = "command"
command = "cat data >outputs/first"
gate = true

[[stage]]
name = "second"
role = "command"
command = "cat ../extra/note >outputs/second"
`

func TestStartApproveAndResumeInRealSandboxes(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	top := config.RealPath(t.TempDir())
	for name, text := range map[string]string{"home/.profile": "", "config/flows/two.toml": twoStages, "sales/data": "one", "extra/note": "two"} {
		check(os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o700))
		check(os.WriteFile(filepath.Join(top, name), []byte(text), 0o600))
	}
	paths := config.Paths{Home: top + "/home", Config: top + "/config", State: top + "/state"}
	newRunner := func() *flow.Runner { // as another process would
		return &flow.Runner{Paths: paths, Template: job.Job{
			Environ: []string{"HOME=" + paths.Home, "PATH=/usr/bin:/bin"},
			Notice:  func(text string) { t.Log(text) },
			Warn:    func(err error) { t.Log(err) },
		}}
	}

	flags := config.Flags{}.With("dir", top+"/sales").With("read", top+"/extra")
	r, err := newRunner().Start(t.Context(), flow.Options{Flow: "two", Goal: "copy", Flags: flags})
	check(err)
	// The delivery has a gate too, since the second stage changes what was approved.
	for _, gate := range []string{"first", "delivery"} {
		if due, err := flow.Due(paths); !r.AwaitsAnswer() || r.Gate.Stage != gate || len(due) != 0 || err != nil {
			t.Fatalf("want a wait at %s and nothing due, got %+v, %v, %v", gate, r, due, err)
		}
		_, err = flow.Approve(paths, r.ID, r.Gate.Digest)
		check(err)
		due, err := flow.Due(paths)
		if len(due) != 1 || err != nil {
			t.Fatalf("after the approval, %v are due: %v", due, err)
		}
		r, err = newRunner().Resume(t.Context(), due[0].ID)
		check(err)
	}

	for name, want := range map[string]string{"first": "one", "second": "two"} {
		if got, err := os.ReadFile(top + "/sales/outputs/" + name); string(got) != want || r.State != flow.Done {
			t.Errorf("the flow is %s, and outputs/%s holds %q, %v", r.State, name, got, err)
		}
	}
}
