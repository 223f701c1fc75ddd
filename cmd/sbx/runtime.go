package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// tuneWhileBusy changes the runtime's settings while requests stream in, which it
// tells by the rate of allocation. docs/performance.md says what that gains.
func tuneWhileBusy() {
	const (
		busyBytes  = 1 << 20 // in one tick
		spareProcs = 4
	)
	var ballast []byte
	var last uint64
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	for range time.Tick(100 * time.Millisecond) {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		switch busy := now-last > busyBytes; {
		case busy && ballast == nil && last > 0:
			// The heap is so small that it would be collected many times a second. And Go
			// is slow to take a processor back from a thread that is in SQLite.
			ballast = make([]byte, 8<<20)
			runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareProcs)
		case !busy && ballast != nil:
			ballast = nil
			runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) - spareProcs)
			debug.FreeOSMemory()
		}
		last = now
		runtime.KeepAlive(ballast)
	}
}
