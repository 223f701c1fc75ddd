//go:build race

package main

import (
	"github.com/rogpeppe/go-internal/testscript"

	"sbx/internal/dev/testnet"
)

type browser struct{}

func (s *script) browse(*testscript.TestScript, []string) {
	testnet.LeaveTo(s.t, testnet.StepUnprivileged, "the browser's library takes too long to compile for the race detector")
}
