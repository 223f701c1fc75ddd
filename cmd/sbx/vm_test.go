package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"sbx/internal/dev/testnet"
	"sbx/internal/dev/testplace"
)

const vmTimeout = 9 * time.Minute

// TestVM runs sbx on Debian's kernel, in an emulated machine in the closed network.
func TestVM(t *testing.T) {
	if os.Getenv("SBX_TEST_VM") == "" {
		testnet.LeaveTo(t, testnet.StepVM, "it takes minutes")
	}
	t.Run("inside", testInsideVM)
	t.Run("ssh", testVMAsPlace)
}

func testInsideVM(t *testing.T) {
	if !testnet.Inside() { // where Go could download no module
		tests := filepath.Join(t.TempDir(), "launcher.test")
		build := exec.Command("go", "test", "-c", "-o", tests, "sbx/launcher")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", build, err, out)
		}
		t.Setenv("SBX_TEST_LAUNCHER", tests)
	}
	dir, err := filepath.Abs(filepath.Join(repository, "testdata", "vm"))
	if err != nil {
		t.Fatal(err)
	}
	runScript(t, filepath.Join(dir, "debian.txtar"), vmTimeout,
		"MACHINE="+filepath.Join(dir, "machine"),
		"KERNEL="+filepath.Join(testnet.Tools(), "kernel"),
		"LAUNCHER_TESTS="+os.Getenv("SBX_TEST_LAUNCHER"))
}

// testVMAsPlace runs those scripts of the conformance suite to which another kernel matters most.
func testVMAsPlace(t *testing.T) {
	testnet.NeedsRoot(t) // to become the ordinary user of the conformance suite
	sbx, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	testnet.Run(t, func(n *testnet.Network) {
		testPlace(t, n, testplace.VM, []string{sbx}, "^(claude|doctor|limits)$", vmTimeout)
	})
}
