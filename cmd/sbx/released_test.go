package main

import (
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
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
	runReleaseScript(t, "write.txtar", testnet.OnRequest(t, "SBX_TEST_RELEASE"))
}

func runReleaseScript(t *testing.T, script, release string) {
	dir, err := filepath.Abs(releasedDir)
	if err != nil {
		t.Fatal(err)
	}
	runScript(t, filepath.Join(dir, script), scriptTimeout, "RELEASED="+dir, "RELEASE="+release)
}
