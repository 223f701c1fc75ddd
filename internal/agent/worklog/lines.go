package worklog

import (
	"bytes"
	"cmp"
	"strings"
)

// maxLine is the length at which a line of output is split.
const maxLine = 16 << 10

// Lines is a writer that passes on whole lines, as many at a time as have arrived.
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

// Flush passes on a last line that has no end.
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
