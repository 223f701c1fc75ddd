package printable

import (
	"bytes"
	"io"
	"strings"
)

// A Writer applies Text to a stream. It waits for whole lines, since a write may
// end within a character.
type Writer struct {
	w       io.Writer
	pending []byte
}

// NewWriter returns a Writer to w. The caller must call Flush.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

func (w *Writer) Write(p []byte) (int, error) {
	const maxPending = 64 << 10
	lines := bytes.LastIndexByte(p, '\n') + 1
	if len(w.pending)+len(p)-lines > maxPending {
		lines = len(p)
	}
	if lines > 0 {
		w.pending = append(w.pending, p[:lines]...)
		if err := w.Flush(); err != nil {
			return 0, err
		}
	}
	w.pending = append(w.pending, p[lines:]...)
	return len(p), nil
}

// Flush writes a last line that has no end.
func (w *Writer) Flush() error {
	_, err := io.WriteString(w.w, Text(string(w.pending)))
	w.pending = w.pending[:0]
	return err
}

// Text is Line for text with tabs and line breaks.
func Text(text string) string {
	var safe strings.Builder
	for {
		i := strings.IndexAny(text, "\t\n")
		if i < 0 {
			return safe.String() + Line(text)
		}
		safe.WriteString(Line(text[:i]))
		safe.WriteByte(text[i])
		text = text[i+1:]
	}
}
