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

// turnLimit ends a turn that hangs.
const turnLimit = 2 * time.Minute

// A route sets up a fresh proxy or sandbox for a command.
type route func(args ...string) (*passage, error)

// A passage is a command that is ready to start behind a proxy.
type passage struct {
	cmd    *exec.Cmd
	daemon *os.Process              // the proxy, unless cmd itself is
	logged func(requests int) error // checks the log once cmd has ended; optional
	close  func()                   // optional
}

func (l *lab) direct(args ...string) (*passage, error) {
	return &passage{cmd: l.command(args[0], args[1:]...)}, nil
}

// A cue is called each time that the client pauses, with the proxy's process.
type cue func(proxy *os.Process) error

// drive runs a job by a route. The client pauses once for each cue.
func (l *lab) drive(via route, j job, cues ...cue) (outcome, error) {
	j.Time = l.time
	p, err := via(l.client(), loadCommand, j.encode())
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
	defer time.AfterFunc(turnLimit, func() { kill(p.cmd) }).Stop()
	if p.daemon == nil {
		p.daemon = p.cmd.Process
	}
	result, err := converse(stdin, stdout, p.daemon, cues)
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

// converse is the other side of [pause] and [generateLoad].
func converse(to io.Writer, from io.Reader, proxy *os.Process, cues []cue) (result outcome, err error) {
	messages := json.NewDecoder(from)
	for _, cue := range cues {
		if err := messages.Decode(&result); err != nil {
			return result, fmt.Errorf("the client did not pause: %w", err)
		}
		if err := cue(proxy); err != nil {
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

// loaded is a contender whose sample is the value that the client reports.
func (l *lab) loaded(name string, via route, j job) contender {
	return contender{name, func() ([]float64, error) {
		result, err := l.drive(via, j)
		return []float64{result.Value}, err
	}}
}
