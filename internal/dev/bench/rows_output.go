//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func (l *testbed) outputRow() (lines []line, _ error) {
	const notKept = "not kept"
	h, err := l.newHome(hostRules)
	if err != nil {
		return nil, err
	}
	size, file := int64(1e9*min(l.time.Seconds(), 1)), filepath.Join(l.home, "printed")
	numbers := fmt.Sprintf("seq 100000000 %d", 100_000_000+size/10-1) // ten bytes a line
	printing := func(name, command, to string, flags ...string) candidate {
		return timeIn(name, l.project, func() (*exec.Cmd, error) {
			run := l.sbxCommand(h, slices.Concat([]string{"run"}, flags, []string{"--"}, strings.Fields(command))...)
			shell := l.command("sh", slices.Concat([]string{"-c", `exec "$@" ` + to, file}, run.Args)...)
			shell.Env = run.Env
			return shell, os.RemoveAll(file)
		})
	}
	for _, work := range []struct{ title, command, to string }{
		{fmt.Sprintf("printing %d MB to a pipe", size/1e6), numbers, "| cat >/dev/null"},
		{"the same to a file", numbers, `>"$0"`},
		{"the same, appended to a log", numbers, `>>"$0"`},
		{"the same to /dev/null", numbers, ">/dev/null"},
		{"copying as many zeros to a pipe", fmt.Sprintf("head -c %d /dev/zero", size), "| cat >/dev/null"},
	} {
		m, err := l.compare(l.rounds, printing(sbx, work.command, work.to), printing(notKept, work.command, work.to, "--keep-output=false"))
		if err != nil {
			return nil, err
		}
		lines = append(lines, m.beside(work.title+", ms", sbx, baseline{notKept, below(1.05)})...)
	}
	return lines, os.RemoveAll(file)
}
