package statefile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestWriteKeepsLinkAndMode(t *testing.T) {
	dir := t.TempDir()
	link, target := filepath.Join(dir, "link"), filepath.Join(dir, "target")
	if err := os.Symlink("target", link); err != nil {
		t.Fatal(err)
	}
	if err := Write(link, []byte("first"), 0o640); err != nil {
		t.Fatal(err)
	}
	if err := Write(link, []byte("second"), 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := os.ReadFile(target); string(data) != "second" {
		t.Errorf("the target holds %q, %v", data, err)
	}
	if info, err := os.Stat(target); err != nil || info.Mode() != 0o640 {
		t.Errorf("the target lost its mode: %v, %v", info, err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 || entries[0].Type() != os.ModeSymlink {
		t.Errorf("want the link and its target only, got %v", entries)
	}
}

func writing(text string, failure error) func(*os.File) error {
	return func(f *os.File) error {
		_, err := f.WriteString(text)
		return errors.Join(err, failure)
	}
}

func TestWriteInReplacesALink(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := errors.Join(root.Symlink("target", "file"), WriteIn(root, "file", 0o600, writing("whole", nil))); err != nil {
		t.Fatal(err)
	}
	if err := WriteIn(root, "file", 0o600, writing("half", io.ErrShortWrite)); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("a failed write: %v", err)
	}
	data, _ := root.ReadFile("file")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || string(data) != "whole" {
		t.Errorf("the directory holds %v, and the file %q", entries, data)
	}
}

func TestPutBlob(t *testing.T) {
	dir := t.TempDir()
	sum, err := PutBlob(t.Context(), dir, writing("whole", nil))
	if want := fmt.Sprintf("%x", sha256.Sum256([]byte("whole"))); sum != want || err != nil {
		t.Errorf("PutBlob() = %q, %v; want %q", sum, err, want)
	}
	if _, err := PutBlob(t.Context(), dir, writing("half", io.ErrShortWrite)); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("a failed write: %v", err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || entries[0].Name() != sum {
		t.Errorf("the directory holds %v", entries)
	}
}
