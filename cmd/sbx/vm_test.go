package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"sbx/internal/dev/testnet"
)

// TestVM runs sbx on Debian's kernel, in an emulated machine in the closed network.
func TestVM(t *testing.T) {
	if os.Getenv("SBX_TEST_VM") == "" {
		testnet.LeaveTo(t, testnet.StepVM, "it takes minutes")
	}
	if !testnet.Inside() { // where Go could download no module
		tests := filepath.Join(t.TempDir(), "launcher.test")
		build := exec.Command("go", "test", "-c", "-o", tests, "sbx/launcher")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", build, err, out)
		}
		t.Setenv("SBX_TEST_LAUNCHER", tests)
	}
	runScript(t, filepath.Join(repository, "testdata", "vm", "debian.txtar"), 9*time.Minute,
		"KERNEL="+filepath.Join(testnet.Tools(), "kernel"),
		"LAUNCHER_TESTS="+os.Getenv("SBX_TEST_LAUNCHER"))
}
