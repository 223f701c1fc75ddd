package main

import (
	"path/filepath"
	"testing"
	"time"

	"sbx/internal/dev/testnet"
)

// TestHundredForks has more time than the other scripts, since its 200
// sandboxes start slowly under the race detector.
func TestHundredForks(t *testing.T) {
	testnet.Slow(t)
	t.Parallel()
	runScript(t, filepath.Join(repository, "testdata", "slow", "fork_hundred.txtar"), 8*time.Minute)
}
