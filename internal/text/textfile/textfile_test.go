package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestDecodeAndEncodeAgain(t *testing.T) {
	for name, raw := range map[string]string{
		"plain":           "aé\r\n",
		"mark":            "\xef\xbb\xbfaé\r\n",
		"little-endian":   "\xff\xfea\x00\xe9\x00\r\x00\n\x00",
		"big-endian":      "\xfe\xff\x00a\x00\xe9\x00\r\x00\n",
		"UTF-16, no mark": "a\x00\xe9\x00\r\x00\n\x00",
	} {
		text, enc, err := Decode([]byte(raw))
		if text != "aé\r\n" || err != nil {
			t.Errorf("%s: got %q, %v", name, text, err)
		}
		if again := string(enc.Encode(text)); again != raw {
			t.Errorf("%s: encoded as %q, want %q", name, again, raw)
		}
	}
}

func TestDecodeNamesTheBadLine(t *testing.T) {
	if _, _, err := Decode([]byte("ok\ncaf\xe9\n")); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("got %v, want an error for line 2", err)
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
