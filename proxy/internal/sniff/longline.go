package sniff

import (
	"bytes"
	"errors"
	"io"
	"net/http"
)

var errLongLine = badHTTP("its first line is too long")

// longLine carries the rest of a first line that is too long to hold. A request
// that long is refused, before the origin has the end of the line.
func (f *HostFilter) longLine(start []byte) error {
	if _, target, _ := bytes.Cut(start, []byte(" ")); startsRequest(start) && bytes.HasPrefix(target, []byte("/")) {
		return errLongLine
	}
	var line lineScanner
	for _, b := range start {
		if line.isRequestAfter(b) {
			return errLongLine
		}
	}
	for {
		if f.in.Buffered() == 0 {
			if err := f.release(); err != nil {
				return err
			}
		}
		b, err := f.in.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if f.held = append(f.held, b); b == '\n' && line.words > 0 {
			return nil
		} else if line.isRequestAfter(b) {
			return errLongLine
		}
	}
}

// A lineScanner finds in constant memory the lines that parseRequestLine takes.
type lineScanner struct {
	words int
	word  []byte // the start of the current one
	isGet bool
}

func (w *lineScanner) isRequestAfter(b byte) bool {
	const scheme, version = "http://", "HTTP/"
	switch {
	case isBlank(rune(b)):
		w.word = w.word[:0]
		return false
	case len(w.word) == len(scheme):
		return false
	case len(w.word) == 0:
		w.words++
	}
	switch w.word = append(w.word, b); w.words {
	case 1:
		w.isGet = string(w.word) == http.MethodGet
		return false
	case 2:
		return w.isGet && bytes.EqualFold(w.word, []byte(scheme))
	default:
		return bytes.EqualFold(w.word, []byte(version))
	}
}
