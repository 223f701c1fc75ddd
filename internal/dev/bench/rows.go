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
	measure func(*lab) ([]line, error)
}

var rows = []row{
	{"start", (*lab).startRow},
	{"tunnels", (*lab).tunnelsRow},
	{"download", (*lab).downloadRow},
	{"plain", (*lab).plainRow},
	{"idle", (*lab).idleRow},
	{"rules", (*lab).rulesRow},
	{"reload", (*lab).reloadRow},
	{"log", (*lab).logRow},
	{"runs", (*lab).runsRow},
	{"intercept", (*lab).interceptRow},
}

const noProxy = "no proxy"

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

func (l *lab) startRow() ([]line, error) {
	h, err := l.newHome(hostRules)
	if err != nil {
		return nil, err
	}
	const inGit = "sbx in a repository"
	repository := filepath.Join(l.home, "repository")
	if err := complete(l.command("git", "init", repository)); err != nil {
		return nil, err
	}
	timed := func(name string, via route, dir string) contender {
		return contender{name, func() ([]float64, error) {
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
	rivals := []rival{{bubblewrap, atMost(3)}, {srt, atMost(0.1)}}
	return slices.Concat(m.beside("`sbx run -- true`, ms", sbx, rivals...), m.beside("the same in a git repository, ms", inGit, rivals...)), nil
}

// everyone is each way to do a job.
func (l *lab) everyone(j job) []contender {
	return []contender{
		l.loaded(sbx, l.viaSbx(hostRules), j),
		l.loaded(squid, l.viaSquid, j),
		l.loaded(tinyproxy, l.viaTinyproxy, j),
		l.loaded(srt, l.viaSrt, j),
		l.loaded(noProxy, l.direct, j),
	}
}

func (l *lab) tunnelsRow() ([]line, error) {
	// Without a proxy, each connection would pay for a look-up.
	contenders := slices.DeleteFunc(l.everyone(job{Work: "tunnels"}), func(c contender) bool { return c.name == noProxy })
	m, err := l.compare(l.rounds, contenders...)
	if err != nil {
		return nil, err
	}
	return m.beside("tunnels a second, 16 clients", sbx, rival{squid, atLeast(1.25)}, rival{name: tinyproxy}, rival{name: srt}), nil
}

func (l *lab) downloadRow() ([]line, error) {
	const captured = "sbx, captured"
	m, err := l.compare(l.rounds, append(l.everyone(job{Work: "download"}),
		l.loaded(captured, l.viaSbx(hostRules), job{Work: "download", Unproxied: true}))...)
	if err != nil {
		return nil, err
	}
	rivals := []rival{{squid, atLeast(1.15)}, {srt, atLeast(5)}, {name: tinyproxy}, {name: noProxy}}
	return slices.Concat(m.beside("one download, MB/s", sbx, rivals...), m.beside("the same, captured, MB/s", captured, rivals[:2]...)), nil
}

func (l *lab) plainRow() ([]line, error) {
	m, err := l.compare(l.rounds, l.everyone(job{Work: "plain"})...)
	if err != nil {
		return nil, err
	}
	return m.beside("plain HTTP requests a second, 16 clients", sbx,
		rival{squid, atLeast(1)}, rival{name: tinyproxy}, rival{name: srt}, rival{name: noProxy}), nil
}

func (l *lab) idleRow() ([]line, error) {
	holding := func(name string, via route) contender {
		return contender{name, func() ([]float64, error) {
			var before, after usage
			note := func(u *usage, wait time.Duration) cue {
				return func(proxy *os.Process) (err error) {
					time.Sleep(wait)
					*u, err = usageOf(proxy.Pid)
					return err
				}
			}
			_, err := l.drive(via, job{Work: "idle"}, note(&before, 0), note(&after, l.time/2))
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
		m.beside("memory with 2,000 idle tunnels, MB", sbx, rival{tinyproxy, below(1)}, rival{name: squid}),
		m.from(1).beside("the same, shared pages counted in each process, MB", sbx, rival{name: tinyproxy}),
		[]line{figure("descriptors for each idle tunnel", m.median(sbx, 2), atMost(2))},
	), nil
}
