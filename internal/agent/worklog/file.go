package worklog

import (
	"bytes"
	"fmt"
	"os"
	"sync"
)

// A cappedFile appends to a file up to a limit. It is opened on
// demand, so logs that wait hold no descriptors.
type cappedFile struct {
	path     string
	warn     func(error)
	whenFull func() []byte // optional: the last entry of a full file

	mu        sync.Mutex
	file      *os.File
	remaining int // negative once something was left out
	warned    bool
}

// Write never fails: a full disk must not break the pipe of a working agent.
func (c *cappedFile) Write(p []byte) (int, error) {
	c.add(p)
	return len(p), nil
}

func (c *cappedFile) add(p []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.remaining < 0:
	case len(p) <= c.remaining:
		c.remaining -= len(p)
		c.write(p)
	default:
		c.write(p[:bytes.LastIndexByte(p[:c.remaining], '\n')+1])
		c.remaining = -1
		if c.whenFull != nil {
			c.write(c.whenFull())
		}
	}
}

func (c *cappedFile) force(p []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.write(p)
}

func (c *cappedFile) isFull() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.remaining < 0
}

func (c *cappedFile) write(p []byte) {
	var err error
	if c.file == nil {
		c.file, err = os.OpenFile(c.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	}
	if err == nil {
		_, err = c.file.Write(p)
	}
	c.report(err)
}

func (c *cappedFile) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file != nil {
		c.report(c.file.Close())
		c.file = nil
	}
}

func (c *cappedFile) report(err error) {
	if err != nil && !c.warned {
		c.warned = true
		c.warn(fmt.Errorf("a log is incomplete: %w", err))
	}
}
