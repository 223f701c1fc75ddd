//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// An engine is how a place runs a command without sbx.
type engine struct {
	run    []string // takes a program
	stream []string // takes a line of shell, and passes stdin on
}

func (e engine) row(l *placeTestbed) (lines []line, _ error) {
	h, err := l.newHome(hostRules)
	if err != nil {
		return nil, err
	}
	via := l.viaHome(h, "--on", l.On)
	for _, part := range []func(engine, route) ([]line, error){l.startLines, l.downloadLines, l.eventLines} {
		more, err := part(e, via)
		if lines = append(lines, more...); err != nil {
			return lines, err
		}
	}
	return lines, nil
}

func (l *placeTestbed) startLines(e engine, via route) ([]line, error) {
	project, err := l.newRepository(smallProject)
	candidates := []candidate{
		timeIn(sbx, project, func() (*exec.Cmd, error) {
			p, err := via("true")
			if err != nil {
				return nil, err
			}
			return p.cmd, nil
		}),
		timeIn(e.run[0], project, func() (*exec.Cmd, error) { return l.Command(slices.Concat(e.run, []string{"true"})...), nil }),
	}
	// The first time sends sbx and the files, or prepares the image.
	if err == nil {
		_, err = l.compare(1, candidates...)
	}
	if err != nil {
		return nil, err
	}
	m, err := l.compare(3*l.rounds, candidates...)
	if err != nil {
		return nil, err
	}
	var added []float64
	for round, sample := range m[sbx] {
		added = append(added, sample[0]-m[e.run[0]][round][0])
	}
	return append(m.beside("`sbx run --on "+l.name+" -- true`, ms", sbx, baseline{name: e.run[0]}),
		figure("added to the engine's own, ms", median(added), atMost(150))), nil
}

func (l *placeTestbed) downloadLines(e engine, via route) ([]line, error) {
	const bare = "the bare stream"
	m, err := l.compare(l.rounds, l.loaded(sbx, via, workload{Work: "download"}), candidate{bare, func() ([]float64, error) {
		rate, err := l.fillStream(e)
		return []float64{rate}, err
	}})
	if err != nil {
		return nil, err
	}
	return m.beside("one download there, MB/s", sbx, baseline{bare, atLeast(0.5)}), nil
}

// fillStream reports the MB/s at which the far side reads its stdin, once it has started.
func (l *placeTestbed) fillStream(e engine) (float64, error) {
	// dd reads as much at once as the client does. Not every cat would.
	cmd := l.Command(slices.Concat(e.stream, []string{"echo ready; dd bs=256k of=/dev/null && echo done"})...)
	var stderr strings.Builder
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return 0, err
	}
	defer time.AfterFunc(sampleTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	await := func(word string) (err error) {
		for got := ""; got != word && err == nil; {
			_, err = fmt.Fscan(stdout, &got)
		}
		return err
	}
	err := await("ready")
	block, total, start := make([]byte, 256<<10), 0, time.Now()
	for ; err == nil && time.Since(start) < l.time; total += len(block) {
		_, err = stdin.Write(block)
	}
	err = cmp.Or(err, stdin.Close(), await("done"))
	rate := float64(total) / 1e6 / time.Since(start).Seconds()
	if err := cmp.Or(cmd.Wait(), err); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, &stderr)
	}
	return rate, nil
}

func (l *placeTestbed) eventLines(_ engine, via route) ([]line, error) {
	const alone = "alone"
	delays := func(name, work string) candidate {
		return candidate{name, func() ([]float64, error) {
			result, err := l.drive(via, workload{Work: work})
			return []float64{result.Value / 1e3, result.Worst / 1e3}, err
		}}
	}
	m, err := l.compare(l.rounds, delays(sbx, "crowded"), delays(alone, "events"))
	if err != nil {
		return nil, err
	}
	delay := func(work string, i int, t target) line {
		result := figure(work, m.median(sbx, i), t)
		result[2] = alone + ": " + number(m.median(alone, i))
		return result
	}
	// A reader notices a pause from about a tenth of a second.
	return []line{delay("a streamed event beside that download, ms", 0, target{}), delay("the slowest of them, ms", 1, below(100))}, nil
}
