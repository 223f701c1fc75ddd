package mountinfo

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestTheTableDescribesThisProcess(t *testing.T) {
	table, err := Read()
	if err != nil || !slices.Contains(table.Below("/"), "/proc") {
		t.Fatalf("the mounts are %q: %v", table.Below("/"), err)
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", "ab"} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for other, want := range map[string]bool{dir: true, dir + "/a": true, dir + "/ab": false, "/proc": false} {
		if got, err := table.Overlap(dir+"/a", other); got != want || err != nil {
			t.Errorf("overlap with %s: %v, %v", other, got, err)
		}
	}
}
