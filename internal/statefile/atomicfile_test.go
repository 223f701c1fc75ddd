package statefile

import (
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
