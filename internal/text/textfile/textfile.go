// Package textfile reads text files as editors on any system save them.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf16"
	"unicode/utf8"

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

// An Encoding is the way that a file was saved. The zero value is plain UTF-8.
type Encoding struct {
	mark  bool                   // it starts with a byte order mark
	utf16 binary.AppendByteOrder // nil for UTF-8
}

const mark = "\uFEFF"

// Decode returns raw as UTF-8 without a byte order mark. Line ends are kept.
func Decode(raw []byte) (string, Encoding, error) {
	var enc Encoding
	text := string(raw)
	if order := byteOrder(raw); order != nil {
		if len(raw)%2 != 0 {
			return "", enc, hint.With(errors.New("the file is UTF-16 that was cut short"), "save it again as UTF-8")
		}
		codes := make([]uint16, len(raw)/2)
		for i := range codes {
			codes[i] = order.Uint16(raw[2*i:])
		}
		text, enc.utf16 = string(utf16.Decode(codes)), order
	}
	text, enc.mark = strings.CutPrefix(text, mark)
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return "", enc, hint.With(fmt.Errorf("line %d is not UTF-8 text", firstBadLine(text)), "save the file as UTF-8")
	}
	return text, enc, nil
}

// Encode is the reverse of Decode.
func (e Encoding) Encode(text string) []byte {
	if e.mark {
		text = mark + text
	}
	if e.utf16 == nil {
		return []byte(text)
	}
	var raw []byte
	for _, code := range utf16.Encode([]rune(text)) {
		raw = e.utf16.AppendUint16(raw, code)
	}
	return raw
}

type order interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// byteOrder recognises UTF-16 by its mark, or by the zero half of a first
// character in ASCII.
func byteOrder(raw []byte) order {
	switch {
	case len(raw) < 2:
		return nil
	case raw[0] == 0xff && raw[1] == 0xfe, raw[0] != 0 && raw[1] == 0:
		return binary.LittleEndian
	case raw[0] == 0xfe && raw[1] == 0xff, raw[0] == 0 && raw[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func firstBadLine(text string) int {
	n := 0
	for line := range strings.Lines(text) {
		n++
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			break
		}
	}
	return n
}
