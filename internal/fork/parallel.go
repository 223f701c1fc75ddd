package fork

import (
	"cmp"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"sbx/internal/config"
)

// maxParallel bounds the default, and not --parallel.
const maxParallel = 100

// memoryPerFork is enough for an agent's client and the tools that it starts.
const memoryPerFork = 512 << 20

// parallelAt returns how many forks run at once, unless the user says.
func parallelAt(p config.Profile) int {
	switch p.Place.Kind {
	case config.Kubernetes, config.E2B: // which have them wait for room
		return maxParallel
	case config.SSH, config.Shell: // whose memory is unknown
		return 8
	}
	return defaultParallel(os.DirFS("/"), p.Memory)
}

// parallelByDescriptors returns the most forks that this process can serve at once.
func parallelByDescriptors() int {
	const perFork, reserve = 18, 500
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return max(1, (int(min(limit.Cur, math.MaxInt32))-reserve)/perFork)
}

// defaultParallel returns how many forks fit in memory, each with limit bytes
// or, if that is 0, with memoryPerFork. root is the machine's file system.
func defaultParallel(root fs.FS, limit int64) int {
	available, ok := readNumber(root, "proc/meminfo", "MemAvailable:")
	if !ok {
		return runtime.NumCPU()
	}
	available <<= 10

	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without it, there are no limits to find
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch controllers, group, _ := strings.Cut(rest, ":"); controllers {
		case "":
			v2 := hierarchy{"sys/fs/cgroup", []string{"memory.max", "memory.high"}, "memory.current", "inactive_file "}
			available = v2.capAvailable(root, group, available)
		case "memory":
			v1 := hierarchy{"sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}, "memory.usage_in_bytes", "total_inactive_file "}
			available = v1.capAvailable(root, group, available)
		}
	}
	return int(max(1, min(available/cmp.Or(limit, memoryPerFork), maxParallel)))
}

// A hierarchy says where one version of cgroups keeps its numbers.
type hierarchy struct {
	mount  string
	limits []string
	usage  string
	cache  string // the line of memory.stat for what the kernel gives back first
}

// capAvailable lowers available to what group, and each group above it, has left.
func (h hierarchy) capAvailable(root fs.FS, group string, available int64) int64 {
	for group = path.Clean("/" + group); ; group = path.Dir(group) {
		dir := path.Join(h.mount, group)
		for _, file := range h.limits {
			if limit, ok := readNumber(root, path.Join(dir, file), ""); ok {
				used, _ := readNumber(root, path.Join(dir, h.usage), "")
				cache, _ := readNumber(root, path.Join(dir, "memory.stat"), h.cache)
				available = min(available, limit-max(used-cache, 0))
			}
		}
		if group == "/" {
			return available
		}
	}
}

// readNumber returns the number after label, on the file's first line that starts with it.
func readNumber(root fs.FS, file, label string) (int64, bool) {
	text, err := fs.ReadFile(root, file)
	if err != nil {
		return 0, false
	}
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, label); ok {
			digits, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.ParseInt(digits, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
