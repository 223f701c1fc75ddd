//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// compareWithEmpty sets the rates by a route beside those with a short list and an empty log.
func (l *testbed) compareWithEmpty(what string, via route) ([]line, error) {
	const empty = "the empty case"
	var lines []line
	for _, work := range []struct{ name, unit string }{{"plain", "requests"}, {"tunnels", "tunnels"}} {
		load := workload{Work: work.name}
		m, err := l.compare(l.rounds, l.loaded(sbx, via, load), l.loaded(empty, l.viaSbx(hostRules), load))
		if err != nil {
			return lines, err
		}
		lines = append(lines, m.beside(work.unit+" a second with "+what, sbx, baseline{empty, atLeast(0.9)})...)
	}
	return lines, nil
}

func (l *testbed) rulesRow() ([]line, error) {
	return l.compareWithEmpty(number(manyRules)+" rules", l.viaSbx(longList()))
}

func (l *testbed) logRow() ([]line, error) {
	h, err := l.largeLog()
	if err != nil {
		return nil, err
	}
	return l.compareWithEmpty(number(float64(l.logRows))+" rows in the log", l.viaHome(h))
}

// reloadRow allows one more host while a client keeps asking for it.
func (l *testbed) reloadRow() ([]line, error) {
	rules := longList()
	editing := func(name string, edit func(home) error) candidate {
		return candidate{name, func() ([]float64, error) {
			h, err := l.newHome(rules)
			if err != nil {
				return nil, err
			}
			defer os.RemoveAll(string(h))
			var begun time.Time
			edited := make(chan error, 1)
			result, err := l.drive(l.viaHome(h), workload{Work: "await"}, func(*os.Process) error {
				begun = time.Now()
				go func() { edited <- edit(h) }()
				return nil
			})
			if !begun.IsZero() {
				err = errors.Join(<-edited, err)
			}
			if err != nil {
				return nil, err
			}
			list, err := os.Stat(h.list())
			if err != nil {
				return nil, err
			}
			passed := time.UnixMicro(int64(result.Value))
			return []float64{passed.Sub(list.ModTime()).Seconds(), passed.Sub(begun).Seconds()}, nil
		}}
	}
	const editor = "an editor"
	m, err := l.compare(min(l.rounds, 3),
		editing(sbx, func(h home) error { return complete(l.sbxCommand(h, "allow", "add", awaitedHost)) }),
		editing(editor, func(h home) error { return h.allow(rules + `, "` + awaitedHost + `"`) }))
	if err != nil {
		return nil, err
	}
	return []line{
		figure("reload of "+number(manyRules)+" rules, from the write by `sbx allow add`, s", m.median(sbx, 0), below(0.5)),
		figure("the same, from the start of that command, s", m.median(sbx, 1), target{}),
		figure("the same, from a save in an editor, s", m.median(editor, 0), below(0.5)),
	}, nil
}

// runsRow starts all runs at once on a database that does not exist yet. None
// makes a request until all are up.
func (l *testbed) runsRow() ([]line, error) {
	h, err := l.newHome(hostRules)
	if err != nil {
		return nil, err
	}
	via := func(args ...string) (*proxiedCommand, error) {
		p, err := l.viaHome(h)(args...)
		if err == nil {
			p.logged = nil // they are counted together
		}
		return p, err
	}
	var up, ended sync.WaitGroup
	up.Add(l.runs)
	errs, start := make([]error, l.runs), time.Now()
	for i := range errs {
		ended.Go(func() {
			arrive := sync.OnceFunc(up.Done)
			defer arrive()
			result, err := l.drive(via, workload{Work: "batch"}, func(*os.Process) error {
				arrive()
				up.Wait()
				return nil
			})
			// Each run but the first rightly says that another is going.
			if errs[i] = err; err == nil && strings.Count(result.stderr, "\n") > strings.Count(result.stderr, "is already going") {
				errs[i] = fmt.Errorf("a run said: %s", result.stderr)
			}
		})
	}
	ended.Wait()
	took := time.Since(start)
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	logged, err := h.logged(l.runs)
	if err != nil {
		return nil, err
	}
	sent := l.runs * batchSize
	return []line{
		figure(fmt.Sprintf("%d runs at once: those with an error or a warning", l.runs), float64(len(errs)), exactly(0)),
		figure("their requests in the log", float64(logged), exactly(float64(sent))),
		figure("from the first start to the last exit, s", took.Seconds(), target{}),
	}, errors.Join(errs[:min(len(errs), 3)]...)
}
