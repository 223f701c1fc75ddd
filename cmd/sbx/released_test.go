package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const releasedDir = repository + "/testdata/released"

// TestReleasedState opens the files that each release stored.
func TestReleasedState(t *testing.T) {
	archives, _ := filepath.Glob(releasedDir + "/*.tar.gz")
	if len(archives) == 0 {
		t.Fatal("no archives in " + releasedDir)
	}
	for _, archive := range archives {
		release := strings.TrimSuffix(filepath.Base(archive), ".tar.gz")
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			runReleaseScript(t, "open.txtar", release)
		})
	}
}

// TestWriteReleasedState adds a release to those.
func TestWriteReleasedState(t *testing.T) {
	release := os.Getenv("SBX_TEST_RELEASE")
	if release == "" {
		t.Skip("runs once for each release; see docs/testing.md")
	}
	runReleaseScript(t, "write.txtar", release)
}

func runReleaseScript(t *testing.T, script, release string) {
	dir, err := filepath.Abs(releasedDir)
	if err != nil {
		t.Fatal(err)
	}
	runScript(t, filepath.Join(dir, script), scriptTimeout, "RELEASED="+dir, "RELEASE="+release)
}
