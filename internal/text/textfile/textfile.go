// Package textfile reads text files as editors on any system save them.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// Read returns the bytes of a regular file of at most limit bytes. A pipe in
// the file's place is an error, not a wait.
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadOpen(f, limit)
}

// ReadOpen is Read for a file that is already open.
func ReadOpen(f *os.File, limit int64) ([]byte, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", f.Name())
	}
	var data bytes.Buffer
	if info.Size() <= limit {
		data.Grow(int(info.Size()) + bytes.MinRead)
		if _, err := data.ReadFrom(io.LimitReader(f, limit+1)); err != nil {
			return nil, err
		}
	}
	if max(info.Size(), int64(data.Len())) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %s", f.Name(), units.Bytes(limit))
	}
	return data.Bytes(), nil
}

// ToUTF8 drops the byte order mark from raw, and converts from UTF-16 if the mark
// says so. It checks nothing: bytes without a mark come back as they are.
func ToUTF8(raw []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw) // bad UTF-16 becomes U+FFFD, never an error
	return text
}

// Decode is [ToUTF8] for bytes that must be text. Line ends are kept.
func Decode(raw []byte) (string, error) {
	text := string(ToUTF8(raw))
	if before, _, found := strings.Cut(text, "\x00"); found {
		err := fmt.Errorf("line %d is not UTF-8 text: it has a NUL byte, as UTF-16 without a byte order mark does", 1+strings.Count(before, "\n"))
		return "", hint.With(err, "save the file as UTF-8")
	}
	if !utf8.ValidString(text) {
		return "", hint.With(fmt.Errorf("line %d is not UTF-8 text", firstInvalidLine(text)), "save the file as UTF-8")
	}
	return text, nil
}

func firstInvalidLine(text string) int {
	n := 0
	for line := range strings.Lines(text) {
		n++
		if !utf8.ValidString(line) {
			break
		}
	}
	return n
}
