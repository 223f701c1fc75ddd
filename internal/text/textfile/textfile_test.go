package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sbx/internal/hint"
)

func TestDecode(t *testing.T) {
	for name, raw := range map[string]string{
		"plain":         "aé\r\n",
		"mark":          "\xef\xbb\xbfaé\r\n",
		"little-endian": "\xff\xfea\x00\xe9\x00\r\x00\n\x00",
		"big-endian":    "\xfe\xff\x00a\x00\xe9\x00\r\x00\n",
	} {
		if text, err := Decode([]byte(raw)); text != "aé\r\n" || err != nil {
			t.Errorf("%s: got %q, %v", name, text, err)
		}
	}
	for _, raw := range []string{"", "a", "ab"} { // shorter than a mark
		if text, err := Decode([]byte(raw)); text != raw || err != nil {
			t.Errorf("%q: got %q, %v", raw, text, err)
		}
	}
}

func TestDecodeNamesTheLineAndTheCause(t *testing.T) {
	for raw, want := range map[string]string{
		"ok\ncaf\xe9\n":             "line 2 is not UTF-8 text",
		"\xef\xbb\xbfok\ncaf\xe9\n": "line 2 is not UTF-8 text",
		"a\x00\xe9\x00\n\x00":       "UTF-16 without a byte order mark",
		"\x00a\x00\xe9\x00\n":       "UTF-16 without a byte order mark",
	} {
		if _, err := Decode([]byte(raw)); err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("%q: got %v, want %q and a hint", raw, err, want)
		}
	}
}

func TestReadRefusesLargeFilesAndPipes(t *testing.T) {
	file, pipe := filepath.Join(t.TempDir(), "file"), filepath.Join(t.TempDir(), "pipe")
	if err := os.WriteFile(file, []byte("12345"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := Read(file, 5); string(data) != "12345" || err != nil {
		t.Errorf("at the limit: got %q, %v", data, err)
	}
	if _, err := Read(file, 4); err == nil {
		t.Error("a file past the limit was read")
	}
	if _, err := Read(pipe, 5); err == nil {
		t.Error("a pipe was read")
	}
}
