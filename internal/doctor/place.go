package doctor

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"sbx/internal/config"
	"sbx/internal/inside"
	"sbx/launcher"
)

var placeLayers = []layer{layerProject, layerPrivileges, layerSeccomp, layerProxy, layerDNS, layerCapture}

// A Launcher runs a command at a place, with dir for its project.
type Launcher func(ctx context.Context, dir string, spec launcher.Spec) (launcher.Exit, error)

// ExaminePlace is Examine for the place of a profile.
func ExaminePlace(ctx context.Context, profile config.Profile, launch Launcher, probeArgs []string) (Report, error) {
	scratch, err := os.MkdirTemp("", "sbx-doctor-")
	if err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(scratch)
	project := filepath.Join(scratch, "project")
	p := prober{thisHost(), scratch, append([]string{inside.Program}, probeArgs...), func(ctx context.Context, spec launcher.Spec) (launcher.Exit, error) {
		return launch(ctx, project, spec)
	}}
	conn, stop, err := startProxy(ctx)
	if err != nil {
		return Report{}, err
	}
	status, found, err := p.run(ctx, launcher.Spec{Proxy: conn}, placeLayers...)
	if stop(); err != nil {
		return newReport([]Check{problem("place", Failed, err), skip("other layers", "the sandbox did not start")}), nil
	}
	if _, err := os.Stat(filepath.Join(project, probeFile)); errors.Is(err, os.ErrNotExist) && found[layerProject] == "" {
		found[layerProject] = "a change did not come back"
	}
	checks := []Check{pass("place", "sbx runs on "+profile.Place.Name+", and has proved that its stream is the only way out")}
	for _, l := range placeLayers {
		switch {
		case l == layerCapture && status.NoCapture != "":
			checks = append(checks, Check{Name: string(l), State: Warning, Detail: noCapture + status.NoCapture})
		case l == layerDNS && status.NoCapture != "" && found[l] != "":
			checks = append(checks, skip(string(l), "there is no capture"))
		default:
			checks = append(checks, p.checkLayer(l, status, found))
		}
	}
	for _, limit := range p.checkLimits(ctx, profile) {
		if limit.Fix == p.cgroupFix() { // which is for this machine
			limit.Fix = ""
		}
		checks = append(checks, limit)
	}
	return newReport(checks), nil
}
