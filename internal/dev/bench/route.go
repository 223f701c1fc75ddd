//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// sampleTimeout ends a sample that hangs.
const sampleTimeout = 2 * time.Minute

// A route sets up a fresh proxy or sandbox for a command.
type route func(args ...string) (*proxiedCommand, error)

// A proxiedCommand is a command that is ready to start behind a proxy.
type proxiedCommand struct {
	cmd    *exec.Cmd
	daemon *os.Process              // the proxy, unless cmd itself is
	logged func(requests int) error // checks the log once cmd has ended; optional
	close  func()                   // optional
}

func (l *testbed) direct(args ...string) (*proxiedCommand, error) {
	return &proxiedCommand{cmd: l.command(args[0], args[1:]...)}, nil
}

// A pauseHook is called each time that the client pauses, with the proxy's process.
type pauseHook func(proxy *os.Process) error

// drive runs a workload by a route. The client pauses once for each pauseHook.
func (l *testbed) drive(via route, load workload, hooks ...pauseHook) (outcome, error) {
	load.Time = l.time
	p, err := via(l.client(), loadCommand, load.encode())
	if err != nil {
		return outcome{}, err
	}
	if p.close != nil {
		defer p.close()
	}
	var stderr strings.Builder
	p.cmd.Stderr, p.cmd.WaitDelay = &stderr, time.Second
	stdin, err := p.cmd.StdinPipe()
	if err != nil {
		return outcome{}, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return outcome{}, err
	}
	if err := p.cmd.Start(); err != nil {
		return outcome{}, err
	}
	defer time.AfterFunc(sampleTimeout, func() { kill(p.cmd) }).Stop()
	if p.daemon == nil {
		p.daemon = p.cmd.Process
	}
	result, err := readClient(stdin, stdout, p.daemon, hooks)
	stdin.Close()
	if err := errors.Join(err, p.cmd.Wait()); err != nil {
		return result, fmt.Errorf("%w\n%s", err, &stderr)
	}
	result.stderr = stderr.String()
	if p.logged != nil {
		err = p.logged(result.Requests)
	}
	return result, err
}

// readClient is the other side of [pause] and [generateLoad].
func readClient(to io.Writer, from io.Reader, proxy *os.Process, hooks []pauseHook) (result outcome, err error) {
	messages := json.NewDecoder(from)
	for _, pauseHook := range hooks {
		if err := messages.Decode(&result); err != nil {
			return result, fmt.Errorf("the client did not pause: %w", err)
		}
		if err := pauseHook(proxy); err != nil {
			return result, err
		}
		if _, err := to.Write([]byte{'\n'}); err != nil {
			return result, err
		}
	}
	if err := messages.Decode(&result); err != nil {
		return result, fmt.Errorf("the client gave no result: %w", err)
	}
	return result, nil
}

// loaded is a candidate whose sample is the value that the client reports.
func (l *testbed) loaded(name string, via route, load workload) candidate {
	return candidate{name, func() ([]float64, error) {
		result, err := l.drive(via, load)
		return []float64{result.Value}, err
	}}
}
