//go:build !linux

package tee

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// A pipe stands in for a stream, and copies to it.
type pipe struct {
	commandEnd *os.File
	done       chan error
}

func newPipe(stream *os.File, sink Sink) (*pipe, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &pipe{w, make(chan error, 1)}
	go func() {
		defer close(p.done)
		defer r.Close()
		if _, err := io.Copy(io.MultiWriter(sink, stream), r); err != nil && !errors.Is(err, syscall.EPIPE) {
			_, _ = io.Copy(sink, r) // a full disk must not end the command
			p.done <- fmt.Errorf("cannot write the command's output to %s: %w", stream.Name(), err)
		}
	}()
	return p, nil
}

func (p *pipe) finish() <-chan error {
	_ = p.commandEnd.Close()
	return p.done
}
