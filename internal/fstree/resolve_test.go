package fstree

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestResolveAgreesWithTheKernel(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	err = errors.Join(err, os.MkdirAll(dir+"/dir/dir", 0o755))
	for _, in := range []string{dir, dir + "/dir"} {
		err = errors.Join(err, os.WriteFile(in+"/file", nil, 0o600),
			os.Symlink(dir+"/dir", in+"/link"), os.Symlink("absent", in+"/dangling"), os.Symlink("loop", in+"/loop"))
	}
	if err != nil {
		t.Fatal(err)
	}
	names := []string{"dir", "dir", "file", "absent", "link", "dangling", "loop", "..", ".", ""}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		path := dir
		for range random.IntN(4) {
			path += "/" + names[random.IntN(len(names))]
		}
		got, err := Resolve(path)
		switch want, statErr := os.Stat(path); {
		case statErr == nil:
			if direct, _ := filepath.EvalSymlinks(path); err != nil || !os.SameFile(got.Info, want) || got.Path != direct {
				t.Fatalf("%s: got %v, %v; want %s", path, got, err, direct)
			}
		case errors.Is(statErr, syscall.ELOOP):
			if !errors.Is(err, syscall.ELOOP) {
				t.Fatalf("%s: got %v, %v; want a loop", path, got, err)
			}
		case errors.Is(statErr, syscall.ENOENT):
			if err != nil || got.Info != nil {
				t.Fatalf("%s: got %v, %v; want nothing there", path, got, err)
			}
		}
	}
}
