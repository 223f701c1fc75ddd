package fstree

import (
	"io/fs"
	"path"
	"strings"
	"testing"
	"testing/fstest"
)

func TestRebuildableSparesTheUsersFiles(t *testing.T) {
	for files, want := range map[string]bool{
		"node_modules/a/index.js":                 true,
		"target/CACHEDIR.TAG target/debug/a":      true,
		"env/pyvenv.cfg env/bin/python":           true,
		"env/pyvenv.cfg env/results.csv":          false,
		".gradle/8.5/a.lock":                      true,
		".gradle/gradle.properties .gradle/a.bin": false,
		"build/report.html":                       false,
	} {
		fsys := fstest.MapFS{}
		for file := range strings.FieldsSeq(files) {
			fsys[path.Join("top", file)] = new(fstest.MapFile)
		}
		entries, _ := fs.ReadDir(fsys, "top")
		if got := Rebuildable(fsys, "top/"+entries[0].Name(), entries[0]); got != want {
			t.Errorf("%s: got %v", files, got)
		}
	}
}
