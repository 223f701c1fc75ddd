package launcher

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// These are the means of enforcing limits without a cgroup.

// sampleInterval is how often init measures the sandbox.
const sampleInterval = 20 * time.Millisecond

// checkApproximate refuses the limits that these means cannot hold.
func checkApproximate(l Limits, root bool) error {
	switch {
	case l.Processes > 0 && root:
		return errors.New("without the pids controller of cgroup v2, the kernel limits the processes of every user but root")
	case l.CPUs != math.Trunc(l.CPUs):
		return errors.New("without the cpu controller of cgroup v2, only a whole number of processors can be set")
	}
	return nil
}

// pinProcessors leaves the calling thread n processors, unless n is 0. They are
// picked at random, so that parallel sandboxes spread out. Seccomp keeps the
// command from changing them.
func pinProcessors(n int) error {
	if n == 0 {
		return nil
	}
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return os.NewSyscallError("sched_getaffinity", err)
	}
	for _, cpu := range rand.Perm(64 * len(set)) {
		if set.Count() > n {
			set.Clear(cpu)
		}
	}
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(0, &set))
}

// limitProcesses relies on the kernel counting for each user namespace. That
// count includes init's threads.
func limitProcesses(pid, n int) error {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_NPROC, nil, &limit); err != nil {
		return os.NewSyscallError("prlimit", err)
	}
	limit.Max = min(limit.Max, uint64(n)+uint64(readCounts("/proc/self/status")["Threads"]))
	limit.Cur = limit.Max
	return os.NewSyscallError("prlimit", unix.Prlimit(pid, unix.RLIMIT_NPROC, &limit, nil))
}

// A meter measures the sandbox through /proc. No rlimit would do for
// memory: they count address space, or one process.
type meter struct {
	Limits
	scratch []int // the file systems in memory
}

func newMeter(limits Limits, mounts []placement) (*meter, error) {
	m := &meter{Limits: limits}
	for _, p := range mounts {
		if p.Kind == Scratch && limits.Memory > 0 {
			fd, err := openPath(unix.AT_FDCWD, p.Path)
			if err != nil {
				return nil, err
			}
			m.scratch = append(m.scratch, fd)
		}
	}
	return m, nil
}

// sample reports whether the sandbox is past its memory, and whether it is at
// its number of processes.
func (m *meter) sample() (memory, processes bool, err error) {
	if m.Memory == 0 && m.Processes == 0 {
		return false, false, nil
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return false, false, err
	}
	var pids []int
	var threads, rough int64
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid > 1 && pid != os.Getpid() {
			_, status := liveStatus(pid)
			pids, threads = append(pids, pid), threads+status["Threads"]
			rough += (status["RssAnon"] + status["RssShmem"] + status["VmSwap"]) << 10
		}
	}
	// That counts a shared page for each sharer. The exact figure costs more.
	files := m.outsideProcesses()
	memory = m.Memory > 0 && rough+files > m.Memory && exactMemory(pids, files) > m.Memory
	// The margin is for a process that has just exited, and for init's threads, which vary.
	return memory, m.Processes > 0 && threads >= max(2, int64(m.Processes)*9/10-2), nil
}

// exactMemory counts each page once. Since shared memory that a process has
// mapped is usually one of the files, it takes the larger of the two.
func exactMemory(pids []int, files int64) int64 {
	var private, shared int64
	for _, pid := range pids {
		dir, status := liveStatus(pid)
		// Between vfork and exec, a child runs in its parent's memory.
		const compareMemory = 1 // KCMP_VM
		if order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(pid), uintptr(status["PPid"]), compareMemory); errno == 0 && order == 0 {
			continue
		}
		if exact := readCounts(dir + "/smaps_rollup"); len(exact) > 0 {
			private, shared = private+exact["Pss_Anon"]+exact["SwapPss"], shared+exact["Pss_Shmem"]
		} else { // it has gone, or does not let us look
			status = readCounts(dir + "/status")
			private, shared = private+status["RssAnon"]+status["VmSwap"], shared+status["RssShmem"]
		}
	}
	return private<<10 + max(shared<<10, files)
}

// liveStatus reads a process through one of its threads if the first has ended,
// which would otherwise show no memory.
func liveStatus(pid int) (string, map[string]int64) {
	dir := "/proc/" + strconv.Itoa(pid)
	status := readCounts(dir + "/status")
	if _, live := status["RssAnon"]; !live && status["Threads"] > 1 {
		threads, _ := os.ReadDir(dir + "/task")
		for _, thread := range threads {
			if other := readCounts(dir + "/task/" + thread.Name() + "/status"); other["RssAnon"] > 0 {
				return dir + "/task/" + thread.Name(), other
			}
		}
	}
	return dir, status
}

// outsideProcesses returns the bytes in files in memory and System V segments.
func (m *meter) outsideProcesses() (total int64) {
	for _, fd := range m.scratch {
		var st unix.Statfs_t
		if unix.Fstatfs(fd, &st) == nil {
			total += int64(st.Blocks-st.Bfree) * st.Bsize
		}
	}
	segments, _ := os.ReadFile("/proc/sysvipc/shm")
	for line := range strings.Lines(string(segments)) {
		const attachments, residentBytes = 6, 14 // an attached one is counted in its processes
		if fields := strings.Fields(line); len(fields) > residentBytes && fields[attachments] == "0" {
			n, _ := strconv.ParseInt(fields[residentBytes], 10, 64)
			total += n
		}
	}
	return total
}

// readCounts reads lines of "Name: number". A process that has gone has none.
func readCounts(file string) map[string]int64 {
	text, _ := os.ReadFile(file)
	counts := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(line, ":")
		if n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(rest), " kB"), 10, 64); err == nil {
			counts[name] = n
		}
	}
	return counts
}
