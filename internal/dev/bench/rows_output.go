//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

func (l *testbed) outputRow() (lines []line, _ error) {
	const notKept = "not kept"
	h, err := l.newHome(hostRules)
	if err != nil {
		return nil, err
	}
	size, file := int64(1e9*min(l.time.Seconds(), 1)), filepath.Join(l.home, "printed")
	printing := func(name, to string, flags ...string) candidate {
		return timeIn(name, l.project, func() (*exec.Cmd, error) {
			script := fmt.Sprintf("yes a line of the usual length, as a build or a test prints it | head -c %d", size)
			run := l.sbxCommand(h, slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", script})...)
			shell := l.command("sh", slices.Concat([]string{"-c", `exec "$@" ` + to, file}, run.Args)...)
			shell.Env = run.Env
			return shell, os.RemoveAll(file)
		})
	}
	for _, to := range [][2]string{{"a pipe", "| cat >/dev/null"}, {"a file", `>"$0"`}, {"a log", `>>"$0"`}, {"/dev/null", ">/dev/null"}} {
		m, err := l.compare(3*l.rounds, printing(sbx, to[1]), printing(notKept, to[1], "--keep-output=false"))
		if err != nil {
			return nil, err
		}
		lines = append(lines, m.beside(fmt.Sprintf("printing %d MB to %s, ms", size/1e6, to[0]), sbx, baseline{notKept, below(1.05)})...)
	}
	return lines, os.RemoveAll(file)
}
