package testnet

import (
	"runtime/debug"
	"slices"
)

// Race reports whether the race detector is on. It makes starting a process so
// slow that the longest loops are left to a run without it.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
