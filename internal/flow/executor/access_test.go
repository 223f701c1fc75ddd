package executor

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/flow/spec"
	"sbx/internal/job"
	"sbx/internal/sandbox"
)

// grants names the parts of a generous profile that j still has.
func grants(j job.Job) string {
	p := j.Profile
	hasSecret := func(name string) bool {
		return slices.Contains(p.Secrets, config.SecretUse{Name: name}) || !slices.Contains(j.Withhold.Names, name)
	}
	var names []string
	for name, has := range map[string]bool{
		"device": p.Devices != nil, "write": p.Write != nil,
		"env": p.Env != nil && !j.Withhold.AllButAgent, "key": hasSecret("ANTHROPIC_API_KEY"), "token": hasSecret("TOKEN"),
		"lists": slices.Contains(p.Lists, "wide"), "port": slices.Contains(p.HostPorts, 5432),
	} {
		if has {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(append(names, string(p.Mode)), " ")
}

func TestWhatEachStageKeepsOfTheProfile(t *testing.T) {
	template := job.Job{Origin: &sandbox.Origin{Dir: "/app"}, Settings: config.Settings{Profile: config.Profile{
		Mode: config.Learn, Lists: []string{"wide"}, HostPorts: []uint16{5432},
		Devices: []string{"/dev/dri"}, Write: []string{"/cache"}, Env: []string{"A=1"},
		Secrets: []config.SecretUse{{Name: "ANTHROPIC_API_KEY"}, {Name: "TOKEN"}},
	}}}
	before := fmt.Sprint(template.Profile)
	for _, c := range []struct {
		over, workspace spec.Workspace
		role            spec.Role
		writes          bool
		want            string
	}{
		{spec.Repo, spec.Repo, spec.Scout, false, "env key token enforce"},
		{spec.Repo, spec.None, spec.Planner, false, "env key token enforce"},
		{spec.Repo, spec.Repo, spec.Builder, true, "device env key lists port token write learn"},
		{spec.Repo, spec.Repo, spec.Command, false, "env lists port token learn"},
		{spec.Repo, spec.Lab, spec.Command, true, "device off"},
		{spec.DataRoom, spec.DataRoom, spec.Builder, true, "device key enforce"},
		{spec.DataRoom, spec.DataRoom, spec.Command, true, "device off"},
	} {
		stage := spec.Stage{Role: c.role, Workspace: c.workspace, Writes: c.writes}
		var needs networkNeeds
		if isAgent(stage) {
			needs.rules = make([]allowlists.Rule, 1) // its model
		}
		if got := grants(connect(confine(template, stage, c.over), stage, needs)); got != c.want {
			t.Errorf("a %s in %s, over %s, has %q; want %q", c.role, c.workspace, c.over, got, c.want)
		}
	}
	if after := fmt.Sprint(template.Profile); after != before {
		t.Errorf("the template has become %s", after)
	}
}
