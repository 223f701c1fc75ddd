// Package worklog keeps what an agent or a command in a sandbox said and did, in
// files of bounded size, one of which is safe to show in a terminal.
package worklog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

const (
	maxLog  = 32 << 20 // for each of the two files
	maxLine = 16 << 10 // a longer line of a program's output is broken
)

// A Log is a file for people, with the raw output beside it. It is safe for concurrent use.
type Log struct{ text, raw *cappedFile }

// New returns a log that appends to the two files. warn is told if it cannot.
func New(path, rawPath string, warn func(error)) *Log {
	full := fmt.Sprintf("the log has reached its limit of %s, and further output is left out", units.Bytes(maxLog))
	return &Log{
		text: &cappedFile{path: path, room: maxLog, warn: warn, whenFull: func() []byte { return entry(time.Now(), "notice", full) }},
		raw:  &cappedFile{path: rawPath, room: maxLog, warn: warn},
	}
}

// Create makes both files, empty.
func (l *Log) Create() error {
	return errors.Join(os.WriteFile(l.text.path, nil, 0o600), os.WriteFile(l.raw.path, nil, 0o600))
}

// Add logs what comes from a sandbox, while there is room.
func (l *Log) Add(label, text string) {
	if !l.text.isFull() {
		l.text.put(entry(time.Now(), label, text))
	}
}

// Raw takes the output as it is. Its writes never fail.
func (l *Log) Raw() io.Writer { return l.raw }

// Event logs what an agent did. It returns a [Headline] if that is worth showing.
func (l *Log) Event(e headless.Event) (doing string) {
	if e.Text == "" {
		return ""
	}
	l.Add(label(e.Kind), e.Text)
	if e.Kind == headless.ToolResult || e.Kind == headless.Other {
		return ""
	}
	return Headline(e.Text)
}

// Note logs one of the few things that sbx has to say, even in a full log.
func (l *Log) Note(label, text string) { l.text.force(entry(time.Now(), label, text)) }

// Close frees the descriptors. The log can still be added to.
func (l *Log) Close() {
	l.text.close()
	l.raw.close()
}

// entry formats text for a terminal. Each line gets the time and the label, so
// that none can pass for an entry of another kind.
func entry(at time.Time, label, text string) []byte {
	prefix := fmt.Sprintf("%s %-9s ", at.Format(time.TimeOnly), label)
	var b []byte
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		line = strings.ReplaceAll(strings.TrimSuffix(line, "\r"), "\t", "    ")
		b = append(b, prefix...)
		b = append(b, printable.Line(line)...)
		b = append(b, '\n')
		if len(b) > maxLog {
			break
		}
	}
	return b
}

// A cappedFile appends to a file until its room is used up. It is opened on
// demand, so logs that wait hold no descriptors.
type cappedFile struct {
	path     string
	warn     func(error)
	whenFull func() []byte // optional last words

	mu     sync.Mutex
	file   *os.File
	room   int // negative once something was left out
	warned bool
}

// Write never fails: a full disk must not break the pipe of a working agent.
func (c *cappedFile) Write(p []byte) (int, error) {
	c.put(p)
	return len(p), nil
}

func (c *cappedFile) put(p []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.room < 0:
	case len(p) <= c.room:
		c.room -= len(p)
		c.write(p)
	default:
		c.write(p[:bytes.LastIndexByte(p[:c.room], '\n')+1])
		c.room = -1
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
	return c.room < 0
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

// Lines is a writer that hands on whole lines, as many at a time as have arrived.
type Lines struct {
	Each    func(lines, last string)
	partial []byte
	last    string // the last line that was not blank
}

func (w *Lines) Write(p []byte) (int, error) {
	w.partial = append(w.partial, p...)
	end := bytes.LastIndexByte(w.partial, '\n') + 1
	if len(w.partial)-end > maxLine {
		end = len(w.partial)
	}
	w.emit(end)
	return len(p), nil
}

// Flush hands on a last line that has no end.
func (w *Lines) Flush() { w.emit(len(w.partial)) }

// Last flushes, and returns the last line that was not blank.
func (w *Lines) Last() string {
	w.Flush()
	return w.last
}

func (w *Lines) emit(n int) {
	if n == 0 {
		return
	}
	lines := string(w.partial[:n])
	w.partial = w.partial[:copy(w.partial, w.partial[n:])]
	trimmed := strings.TrimSpace(lines)
	last := trimmed[strings.LastIndexAny(trimmed, "\r\n")+1:]
	w.last = cmp.Or(last, w.last)
	w.Each(lines, last)
}
