// Package output keeps what a run printed and what its agent did, for `sbx output`.
// Start at [Writer] and [Read].
//
// The output is one sequence of bytes, of which the start and the end are kept. Each
// part of it is a file that is named after its offset, and is only ever appended to,
// so a reader needs no lock and a kill loses nothing.
package output

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/statefile"
)

const (
	// HeadSize is how much of the start is kept.
	HeadSize = 4 << 20

	partSize  = 1 << 20
	tailParts = 4

	maxEvent    = 64 << 10
	messageFile = "message"
)

// Root returns the directory that has the output of all runs.
func Root(paths config.Paths) string { return filepath.Join(paths.State, "output") }

// Dir returns the directory of one run's output. The time is in its name because a
// new log may use the ID again.
func Dir(paths config.Paths, run audit.Run) string {
	return filepath.Join(Root(paths), fmt.Sprintf("%s-%d", run.ID, run.Start.UnixMilli()))
}

// A Writer keeps one run's output. It drops what comes before Open, and is safe for
// concurrent use. A failure gets one warning, since it must not stop the run.
type Writer struct {
	mu   sync.Mutex
	dir  string
	warn func(error)

	file    *os.File // nil until there is something for the next part
	room    int64    // in file
	offset  int64
	tail    []string // the parts after the head
	midLine bool
}

// Open starts to keep output in dir, which is made with the first byte.
func (w *Writer) Open(dir string, warn func(error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dir, w.warn = dir, warn
}

// Write never fails.
func (w *Writer) Write(p []byte) (int, error) {
	w.do(func() error { return w.append(p) })
	return len(p), nil
}

// Event adds lines with the time and a label, apart from what is printed.
func (w *Writer) Event(label, text string) {
	w.do(func() error {
		entry := worklog.Entry(time.Now(), label, worklog.Clip(text, maxEvent))
		if w.midLine {
			entry = append([]byte{'\n'}, entry...)
		}
		return w.append(entry)
	})
}

// Skip notes that n bytes were printed and not kept. They must be past the head.
func (w *Writer) Skip(n int) {
	w.do(func() error {
		w.offset += int64(n)
		return w.endPart()
	})
}

// SetMessage replaces the agent's last message.
func (w *Writer) SetMessage(text string) {
	w.do(func() error {
		if err := os.MkdirAll(w.dir, 0o700); err != nil {
			return err
		}
		return statefile.Write(filepath.Join(w.dir, messageFile), []byte(worklog.Clip(text, maxEvent)), 0o600)
	})
}

// Close returns about how many bytes are kept.
func (w *Writer) Close() (size int64) {
	w.do(func() error {
		w.dir, size = "", min(w.offset, HeadSize+tailParts*partSize)
		return w.endPart()
	})
	return size
}

func (w *Writer) do(change func() error) {
	w.mu.Lock()
	if w.dir == "" {
		w.mu.Unlock()
		return
	}
	err := change()
	if err != nil {
		w.dir, err = "", errors.Join(err, w.endPart())
	}
	w.mu.Unlock()
	if err != nil {
		w.warn(fmt.Errorf("the rest of the run's output is not kept: %w", err))
	}
}

func (w *Writer) append(p []byte) error {
	for len(p) > 0 {
		if w.room == 0 {
			if err := errors.Join(w.endPart(), w.startPart()); err != nil {
				return err
			}
		}
		n, err := w.file.Write(p[:min(int64(len(p)), w.room)])
		if err != nil {
			return err
		}
		w.offset, w.room, w.midLine, p = w.offset+int64(n), w.room-int64(n), p[n-1] != '\n', p[n:]
	}
	return nil
}

func (w *Writer) startPart() (err error) {
	name := filepath.Join(w.dir, strconv.FormatInt(w.offset, 10))
	if w.room = HeadSize; w.offset > 0 {
		w.room, w.tail = partSize, append(w.tail, name)
	}
	if len(w.tail) > tailParts {
		_ = os.Remove(w.tail[0]) // or it goes with the directory
		w.tail = w.tail[1:]
	}
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return err
	}
	w.file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return err
}

func (w *Writer) endPart() (err error) {
	if w.file != nil {
		err = w.file.Close()
	}
	w.file, w.room = nil, 0
	return err
}
