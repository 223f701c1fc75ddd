package doctor

import (
	"context"
	"errors"
	"fmt"

	"sbx/internal/config"
	"sbx/launcher"
)

// layers are in the order of trying: the namespaces must come first.
var layers = []layer{layerNamespaces, layerFiles, layerPrivileges, layerSeccomp, layerLandlock, layerProxy, layerDNS, layerCapture}

// checkSandbox tries every layer in one sandbox, and each limit in another.
func (p prober) checkSandbox(ctx context.Context, profile config.Profile) []Check {
	if p.scratch == "" {
		return []Check{skip("sandbox", "there is no temporary folder")}
	}
	conn, stop, err := startProxy(ctx)
	if err != nil {
		return []Check{problem(string(layerProxy), Failed, err)}
	}
	status, found, err := p.run(ctx, launcher.Spec{Proxy: conn, Network: true}, layers...)
	stop()
	if err != nil {
		name, state := "sandbox", Warning
		if setup, ok := errors.AsType[*launcher.SetupError](err); ok {
			name, state = string(layerOf(setup.Step)), Failed
		}
		return []Check{problem(name, state, err), skip("other layers", "the sandbox did not start")}
	}
	var checks []Check
	for _, l := range layers {
		checks = append(checks, p.checkLayer(l, status, found))
	}
	return append(checks, p.checkLimits(ctx, profile)...)
}

func layerOf(step launcher.Step) layer {
	switch step {
	case launcher.StepProc, launcher.StepFiles, launcher.StepRemount:
		return layerFiles
	case launcher.StepProxy:
		return layerProxy
	case launcher.StepDrop:
		return layerPrivileges
	case launcher.StepLandlock:
		return layerLandlock
	case launcher.StepSeccomp:
		return layerSeccomp
	}
	return layerNamespaces
}

const noCapture = "off, so only programs that use the proxy variables reach allowed hosts: "

// checkLayer compares what the launcher says it set up with what the probe found.
func (h host) checkLayer(l layer, status launcher.Status, found probeResults) Check {
	name := string(l)
	fault, tried := found[l]
	switch {
	case !tried:
		return skip(name, "the namespaces do not hold")
	case l == layerLandlock && status.Landlock == 0:
		return Check{name, Warning, "not available, so only the mounts guard the host's files and sockets", h.landlockFix()}
	case l == layerCapture && status.NoCapture != "":
		return Check{name, Warning, noCapture + status.NoCapture, h.captureFix()}
	case fault != "":
		return Check{name, Failed, "set up, but it does not hold: " + fault,
			"Do not rely on sbx on this system. Report this with the output of `sbx doctor --json`."}
	case l == layerLandlock && !status.HostSockets:
		return Check{name, Warning,
			fmt.Sprintf("version %d guards files; of the host's sockets, only those that exist at the start of a run are hidden", status.Landlock),
			"A kernel with Landlock version 9 closes them all. Until then, share no folder in which a host program will listen."}
	case l == layerLandlock:
		return pass(name, fmt.Sprintf("version %d guards the host's files and sockets", status.Landlock))
	}
	return pass(name, map[layer]string{
		layerNamespaces: "user, mount, network, process, IPC, host name and cgroup are the sandbox's own",
		layerFiles:      "the system is read-only, the rest of the host is absent, /tmp and /proc are private",
		layerProject:    "a change has come back, and the rest of this machine is absent",
		layerPrivileges: "no capabilities, and none can be gained",
		layerSeccomp:    "the filter refuses calls",
		layerProxy:      "it took the sandbox's sockets, passed an allowed request and refused another",
		layerDNS:        "only allowed names resolve, over UDP and TCP",
		layerCapture:    "programs that ignore the proxy variables go through the proxy too",
	}[l])
}

// checkLimits asks for each limit alone. A refusal stops only the runs that ask
// for that limit, which all do if the default profile has it.
func (p prober) checkLimits(ctx context.Context, wanted config.Profile) []Check {
	var checks []Check
	for _, l := range []struct {
		flag        string
		limits      launcher.Limits
		wanted      bool
		approximate string
	}{
		{"--memory", launcher.Limits{Memory: 1 << 30}, wanted.Memory != 0, "a watchdog polls the sandbox's memory"},
		{"--pids", launcher.Limits{Processes: 512}, wanted.Processes != 0, "a resource limit counts the sandbox's threads"},
		{"--cpus", launcher.Limits{CPUs: 1}, wanted.CPUs != 0, "the sandbox is tied to whole processors"},
	} {
		switch status, _, err := p.run(ctx, launcher.Spec{Limits: l.limits}); {
		case err != nil:
			checks = append(checks, problem(l.flag, failedIf(l.wanted && !errors.Is(err, errProbe)), err))
		case len(status.Approximate) > 0:
			checks = append(checks, Check{l.flag, Warning, "approximate: " + l.approximate, p.cgroupFix()})
		default:
			checks = append(checks, pass(l.flag, "enforced by a cgroup"))
		}
	}
	return checks
}
