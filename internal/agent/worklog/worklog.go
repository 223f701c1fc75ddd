// Package worklog keeps what an agent or a command in a sandbox said and did, in
// files of bounded size, one of which is safe to show in a terminal.
package worklog

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

const (
	maxLog      = 32 << 20 // for each of the two files
	maxHeadline = 200
)

// A Log is a file for people, with the raw output beside it. It is safe for concurrent use.
type Log struct{ text, raw *cappedFile }

// New returns a log that appends to the two files. It calls warn if it cannot.
func New(path, rawPath string, warn func(error)) *Log {
	full := fmt.Sprintf("the log has reached its limit of %s, and further output is left out", units.Bytes(maxLog))
	return &Log{
		text: &cappedFile{path: path, remaining: maxLog, warn: warn, whenFull: func() []byte { return Entry(time.Now(), "notice", full) }},
		raw:  &cappedFile{path: rawPath, remaining: maxLog, warn: warn},
	}
}

// Create makes both files, empty.
func (l *Log) Create() error {
	return errors.Join(os.WriteFile(l.text.path, nil, 0o600), os.WriteFile(l.raw.path, nil, 0o600))
}

// Add logs what comes from a sandbox, unless the log is full.
func (l *Log) Add(label, text string) {
	if !l.text.isFull() {
		l.text.add(Entry(time.Now(), label, text))
	}
}

// Raw takes the output as it is. Its writes never fail.
func (l *Log) Raw() io.Writer { return l.raw }

// Event logs what an agent did. It returns a [Headline] if that is worth showing.
func (l *Log) Event(e headless.Event) string {
	if e.Text == "" {
		return ""
	}
	l.Add(string(e.Kind), e.Text)
	if e.Kind == headless.ToolResult || e.Kind == headless.Other {
		return ""
	}
	return Headline(e.Text)
}

// Note logs one of the few things that sbx has to say, even in a full log.
func (l *Log) Note(label, text string) { l.text.force(Entry(time.Now(), label, text)) }

// Close frees the descriptors. The log can still be added to.
func (l *Log) Close() {
	l.text.close()
	l.raw.close()
}

// Entry formats text for a terminal. Each line gets the time and the label, so
// that none can pass for an entry of another kind.
func Entry(at time.Time, label, text string) []byte {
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

// Headline returns the start of text as one printable line.
func Headline(text string) string {
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return printable.Line(Clip(first, maxHeadline))
}

// Clip cuts s to about n bytes.
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return strings.ToValidUTF8(s[:n], "") + "..."
}
