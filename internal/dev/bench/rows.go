//go:build linux

package main

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A row is one kind of work. To add one, write its function and list it here.
type row struct {
	name    string
	measure func(*testbed) ([]line, error)
}

var rows = []row{
	{"start", (*testbed).startRow},
	{"claude", (*testbed).claudeRow},
	{"npm", (*testbed).npmRow},
	{"clone", (*testbed).cloneRow},
	{"forks", (*testbed).forksRow},
	{"snapshot", (*testbed).snapshotRow},
	{"files", (*testbed).filesRow},
	{"output", (*testbed).outputRow},
	{"tunnels", (*testbed).tunnelsRow},
	{"download", (*testbed).downloadRow},
	{"plain", (*testbed).plainRow},
	{"idle", (*testbed).idleRow},
	{"rules", (*testbed).rulesRow},
	{"reload", (*testbed).reloadRow},
	{"log", (*testbed).logRow},
	{"runs", (*testbed).runsRow},
	{"guests", (*testbed).guestsRow},
	{"intercept", (*testbed).interceptRow},
	{"secret", (*testbed).secretRow},
}

const noProxy = "no proxy"

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

func (l *testbed) startRow() ([]line, error) {
	h, err := l.newHome(hostRules)
	if err != nil {
		return nil, err
	}
	const inGit = "sbx in a repository"
	repository := filepath.Join(l.home, "repository")
	if err := complete(l.command("git", "init", repository)); err != nil {
		return nil, err
	}
	timed := func(name string, via route, dir string) candidate {
		return candidate{name, func() ([]float64, error) {
			var times []float64
			for begin := time.Now(); len(times) == 0 || time.Since(begin) < l.time/10; {
				p, err := via("true")
				if err != nil {
					return nil, err
				}
				p.cmd.Dir = dir
				start := time.Now()
				if err := complete(p.cmd); err != nil {
					return nil, err
				}
				times = append(times, milliseconds(time.Since(start)))
			}
			return []float64{median(times)}, nil
		}}
	}
	// The first run makes the database, and is not measured.
	if err := complete(l.sbxCommand(h, "run", "--", "true")); err != nil {
		return nil, err
	}
	m, err := l.compare(3*l.rounds, timed(sbx, l.viaHome(h), l.project), timed(inGit, l.viaHome(h), repository),
		timed(bubblewrap, l.viaBubblewrap, l.project), timed(srt, l.viaSrt, l.project))
	if err != nil {
		return nil, err
	}
	baselines := []baseline{{bubblewrap, atMost(3)}, {srt, atMost(0.1)}}
	return slices.Concat(m.beside("`sbx run -- true`, ms", sbx, baselines...), m.beside("the same in a git repository, ms", inGit, baselines...)), nil
}

// allCandidates is each way to do a workload.
func (l *testbed) allCandidates(load workload) []candidate {
	return []candidate{
		l.loaded(sbx, l.viaSbx(hostRules), load),
		l.loaded(squid, l.viaSquid, load),
		l.loaded(tinyproxy, l.viaTinyproxy, load),
		l.loaded(srt, l.viaSrt, load),
		l.loaded(noProxy, l.direct, load),
	}
}

func (l *testbed) tunnelsRow() ([]line, error) {
	// Without a proxy, each connection would pay for a look-up.
	candidates := slices.DeleteFunc(l.allCandidates(workload{Work: "tunnels"}), func(c candidate) bool { return c.name == noProxy })
	m, err := l.compare(l.rounds, candidates...)
	if err != nil {
		return nil, err
	}
	return m.beside("tunnels a second, 16 clients", sbx, baseline{squid, atLeast(1.25)}, baseline{name: tinyproxy}, baseline{name: srt}), nil
}

func (l *testbed) downloadRow() ([]line, error) {
	const captured = "sbx, captured"
	m, err := l.compare(l.rounds, append(l.allCandidates(workload{Work: "download"}),
		l.loaded(captured, l.viaSbx(hostRules), workload{Work: "download", Unproxied: true}))...)
	if err != nil {
		return nil, err
	}
	baselines := []baseline{{squid, atLeast(1.15)}, {srt, atLeast(5)}, {name: tinyproxy}, {name: noProxy}}
	return slices.Concat(m.beside("one download, MB/s", sbx, baselines...), m.beside("the same, captured, MB/s", captured, baselines[:2]...)), nil
}

func (l *testbed) plainRow() ([]line, error) {
	m, err := l.compare(l.rounds, l.allCandidates(workload{Work: "plain"})...)
	if err != nil {
		return nil, err
	}
	return m.beside("plain HTTP requests a second, 16 clients", sbx,
		baseline{squid, atLeast(1)}, baseline{name: tinyproxy}, baseline{name: srt}, baseline{name: noProxy}), nil
}

func (l *testbed) idleRow() ([]line, error) {
	holding := func(name string, via route) candidate {
		return candidate{name, func() ([]float64, error) {
			var before, after usage
			note := func(u *usage, wait time.Duration) pauseHook {
				return func(proxy *os.Process) (err error) {
					time.Sleep(wait)
					*u, err = usageOf(proxy.Pid)
					return err
				}
			}
			_, err := l.drive(via, workload{Work: "idle"}, note(&before, 0), note(&after, l.time/2))
			each := float64(after.descriptors-before.descriptors) / idleTunnels
			// Rounding forgives a few descriptors that are opened once, on first use.
			return []float64{after.private + after.program, after.resident, math.Round(each*10) / 10}, err
		}}
	}
	m, err := l.compare(min(l.rounds, 3), holding(sbx, l.viaSbx(hostRules)), holding(tinyproxy, l.viaTinyproxy), holding(squid, l.viaSquid))
	if err != nil {
		return nil, err
	}
	return slices.Concat(
		m.beside("memory with 2,000 idle tunnels, MB", sbx, baseline{tinyproxy, below(1)}, baseline{name: squid}),
		m.from(1).beside("the same, shared pages counted in each process, MB", sbx, baseline{name: tinyproxy}),
		[]line{figure("descriptors for each idle tunnel", m.median(sbx, 2), atMost(2))},
	), nil
}
