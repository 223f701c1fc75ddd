package fork

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// memoryPerFork is enough for an agent's client and the tools that it starts.
const memoryPerFork = 512 << 20

// defaultParallel returns how many forks fit in the available memory, each with
// limit bytes or, if that is 0, with memoryPerFork.
func defaultParallel(limit int64) int {
	available, err := availableMemory()
	if err != nil {
		return runtime.NumCPU()
	}
	return forksThatFit(available, limit)
}

func forksThatFit(available, limit int64) int {
	return int(max(1, min(available/cmp.Or(limit, memoryPerFork), maxForks)))
}

// availableMemory returns the kernel's estimate, or the limit of sbx's cgroup if
// that is lower, as it is in a container.
func availableMemory() (int64, error) {
	meminfo, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return 0, err
	}
	var kib int64
	_, rest, _ := strings.Cut(string(meminfo), "MemAvailable:")
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, err
	}
	limit, err := memlimit.FromCgroup()
	if err != nil { // which is also how it says that there is no limit
		limit = math.MaxUint64
	}
	return int64(min(uint64(kib)<<10, limit)), nil
}
