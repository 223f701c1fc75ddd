package launcher

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sbx/internal/attach"
	"sbx/internal/fstree"
)

// startEnclosed starts init in namespaces of its own, if the container allows them.
func (h *host) startEnclosed() (err error) {
	start := func(namespaces uintptr) (*initHandle, error) {
		cmd := h.initCommand()
		sys := cmd.SysProcAttr
		if sys.Cloneflags = namespaces; namespaces == 0 {
			sys.AmbientCaps, sys.UidMappings, sys.GidMappings = nil, nil, nil
		}
		return startProcess(cmd)
	}
	if h.config.SharesNetwork = h.spec.Enclosure.CallerIsInit; h.config.SharesNetwork {
		h.init, err = startInThisProcess()
	} else if h.init, err = start(unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS); err != nil {
		h.config.SharesNetwork = true
		h.init, err = start(0)
	}
	if err != nil {
		return err
	}
	h.stopReaping = reapOrphans(h.init.pid)
	if h.config.SharesNetwork && h.config.Approximate.Processes > 0 { // all of the user's would count
		return failed(StepLimits, errors.New("the container has no limit on its processes"))
	}
	return nil
}

// listEnclosedMounts leaves init only the mounts to keep up.
func (h *host) listEnclosedMounts() error {
	for i, p := range h.spec.Enclosure.Placed {
		if p.Inode != 0 && p.Kind != Hidden {
			if inode, _, err := inodeOf(p.Path); err != nil || inode != p.Inode {
				return fmt.Errorf("%s in the container is not the host's %s", p.Path, p.Source)
			}
		}
		if p.Kind == Writable && p.Anchor != "" {
			p.Kind = pin
		}
		if p.Anchor != "" {
			h.config.Mounts = append(h.config.Mounts, placement{Mount: p.Mount, Anchor: p.Anchor, BlankFile: CoverFile(i)})
		}
	}
	return nil
}

func inodeOf(path string) (uint64, fs.FileMode, error) {
	fd, err := openPath(unix.AT_FDCWD, path)
	if err != nil {
		return 0, 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	err = unix.Fstat(fd, &st)
	return st.Ino, fstree.FileMode(st.Mode).Type(), err
}

// adopt takes the container's tree for the sandbox's, and covers what the engine has not.
func (f *fileSystem) adopt(mounts []placement, dir string) (err error) {
	if f.root, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return os.NewSyscallError("open", err)
	}
	f.anchors = map[string]int{}
	for _, p := range mounts {
		if err := f.mountRestorable(p, false); err != nil {
			return fmt.Errorf("%s: %w", p.Path, err)
		}
	}
	return cmp.Or(f.seal(), os.Chdir(dir))
}

// engineLimits returns those of wanted that the container's own cgroup holds, of either version.
func engineLimits(wanted Limits) (held []Limit) {
	const top = "/sys/fs/cgroup"
	read := func(files ...string) (numbers []float64) {
		for _, file := range files {
			for _, word := range readSetting(top, file) {
				if n, err := strconv.ParseFloat(word, 64); err == nil && n > 0 {
					numbers = append(numbers, n)
				}
			}
		}
		return numbers
	}
	if n := read("memory.max", "memory/memory.limit_in_bytes"); len(n) == 1 && n[0] <= float64(wanted.Memory) {
		held = append(held, LimitMemory)
	}
	if n := read("pids.max", "pids/pids.max"); len(n) == 1 && wanted.Processes > 0 && n[0] <= float64(wanted.Processes+EnclosureThreads) {
		held = append(held, LimitProcesses)
	}
	if n := read("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"); len(n) == 2 && n[0]/n[1] <= wanted.CPUs+0.001 {
		held = append(held, LimitCPUs)
	}
	return held
}

// engineReached returns those of the container's limits that killed a process or refused one.
func engineReached(wanted Limits) (names []Limit) {
	const top = "/sys/fs/cgroup"
	if wanted.Memory > 0 && (counted(top, "memory.events", "oom_kill") || counted(top, "memory/memory.oom_control", "oom_kill")) {
		names = append(names, LimitMemory)
	}
	if wanted.Processes > 0 && (counted(top, "pids.events", "max") || counted(top, "pids/pids.events", "max")) {
		names = append(names, LimitProcesses)
	}
	return names
}

// A process is one of an enclosure's.
type process struct {
	pid    int
	zombie bool
}

// commandProcesses returns all but process 1, init, and those that the engine has started
// itself, which have no parent here. One of those may carry the stream to the user's machine.
func commandProcesses(init int) (found []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid > 1 && pid != init {
			stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
			if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 && fields[1] != "0" {
				found = append(found, process{pid, fields[0] == "Z"})
			}
		}
	}
	return found
}

// reapOrphans does the duty of process 1 until stop, which also ends every process that
// the command has left, as the kernel does for a process namespace.
func reapOrphans(init int) (stop func()) {
	reap := func(sig unix.Signal) (left int) {
		processes := commandProcesses(init)
		for _, p := range processes {
			if _ = unix.Kill(p.pid, sig); p.zombie {
				_, _ = unix.Wait4(p.pid, nil, unix.WNOHANG, nil) // which fails if it is another's child
			}
		}
		return len(processes)
	}
	children := make(chan os.Signal, 1)
	if init != os.Getpid() { // or they are its to reap
		signal.Notify(children, unix.SIGCHLD)
	}
	go func() {
		for range children {
			reap(0)
		}
	}()
	return func() {
		signal.Stop(children)
		close(children)
		for deadline := time.Now().Add(killDelay); reap(unix.SIGKILL) > 0 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
	}
}

// sharedCapturePort is where removeInterfaces has connections redirected.
const sharedCapturePort = 3127

func removeInterfaces() error {
	n := new(network)
	_ = n.redirect(sharedCapturePort, sharedCapturePort) // joinCapture tells whether that worked
	links, err := netlink.LinkList()
	for _, link := range links {
		if link.Attrs().Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
			err = errors.Join(err, netlink.LinkDel(link))
		}
	}
	return err
}

// joinCapture listens for the connections of a network in which removeInterfaces has run.
func (n *network) joinCapture() error {
	addresses, _ := net.InterfaceAddrs()
	if !slices.ContainsFunc(addresses, func(a net.Addr) bool { return a.String() == own4.String()+"/32" }) {
		return errors.New("the place lets sbx change no network")
	}
	_, _ = n.listen(attach.Captured, netip.AddrPortFrom(loopback6, sharedCapturePort)) // IPv6 may be off
	_, err := n.listen(attach.Captured, netip.AddrPortFrom(loopback4, sharedCapturePort))
	return err
}
