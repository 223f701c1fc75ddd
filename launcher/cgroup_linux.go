package launcher

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A cgroup enforces some of a sandbox's limits. The command goes into a group
// below the one with the limits, so that they stay out of its reach even if it
// mounts its own. Init stays outside: it has to outlive a kill, to report it.
type cgroup struct {
	dir      string
	enforced []Limit
	entry    *os.File // writing a process ID here moves the process in
}

// newCgroup returns nil if no limit can be had from a cgroup.
func newCgroup(limits Limits) (*cgroup, error) {
	wanted := limits.set()
	if len(wanted) == 0 {
		return nil, nil
	}
	base, controllers := delegated(wanted)
	if len(controllers) == 0 {
		return nil, nil
	}
	removeAbandoned(base)
	dir, err := os.MkdirTemp(base, fmt.Sprintf("sbx-%d-", os.Getpid()))
	if err != nil {
		return nil, err
	}
	c := &cgroup{dir: dir, enforced: controllers}
	if err = c.apply(limits); err == nil {
		if err = os.Mkdir(dir+"/command", 0o755); err == nil {
			c.entry, err = os.OpenFile(dir+"/command/cgroup.procs", os.O_WRONLY, 0)
		}
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *cgroup) apply(limits Limits) (err error) {
	for _, name := range c.enforced {
		switch name {
		case LimitMemory:
			err = errors.Join(err, writeSetting(c.dir, "memory.max", fmt.Sprint(limits.Memory)), writeSetting(c.dir, "memory.oom.group", "1"))
			if swapErr := writeSetting(c.dir, "memory.swap.max", "0"); !errors.Is(swapErr, fs.ErrNotExist) {
				err = errors.Join(err, swapErr)
			}
		case LimitProcesses:
			err = errors.Join(err, writeSetting(c.dir, "pids.max", fmt.Sprint(limits.Processes)))
		case LimitCPUs:
			const period = 100_000 // microseconds
			err = errors.Join(err, writeSetting(c.dir, "cpu.max", fmt.Sprint(int64(limits.CPUs*period), period)))
		}
	}
	return err
}

// reached returns the limits that killed a process or refused one.
func (c *cgroup) reached() (names []Limit) {
	if counted(c.dir, "memory.events", "oom") && counted(c.dir, "memory.events", "oom_kill") {
		names = append(names, LimitMemory)
	}
	if counted(c.dir, "pids.events", "max") {
		names = append(names, LimitProcesses)
	}
	return names
}

// counted reports whether a file of counters has one above zero for event.
func counted(dir, file, event string) bool {
	words := readSetting(dir, file)
	i := slices.Index(words, event)
	return i >= 0 && words[i+1] != "0"
}

func (c *cgroup) close() {
	_ = c.entry.Close()
	removeCgroup(c.dir)
}

// removeCgroup can fail only to leave an empty group for removeAbandoned.
func removeCgroup(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			removeCgroup(filepath.Join(dir, entry.Name()))
		}
	}
	_ = unix.Rmdir(dir)
}

// removeAbandoned clears up after callers that were killed.
func removeAbandoned(base string) {
	entries, _ := os.ReadDir(base)
	for _, entry := range entries {
		var pid, serial int
		if n, _ := fmt.Sscanf(entry.Name(), "sbx-%d-%d", &pid, &serial); n == 2 && pid > 0 && unix.Kill(pid, 0) == unix.ESRCH {
			removeCgroup(filepath.Join(base, entry.Name()))
		}
	}
}

// delegated returns a group in which we may make one, and those of the wanted
// controllers that it hands down.
func delegated(wanted []Limit) (base string, controllers []Limit) {
	own, root := ownCgroup()
	if own == "" {
		return "", nil
	}
	if writableCgroup(own) && len(listed(own, "cgroup.controllers", wanted)) > 0 {
		// Below the root, a group that hands controllers down can hold no process.
		if members := readSetting(own, "cgroup.procs"); !slices.ContainsFunc(members, isStranger) && filepath.Base(own) != "sbx-host" {
			_ = os.Mkdir(own+"/sbx-host", 0o755)
			for _, pid := range members {
				_ = writeSetting(own+"/sbx-host", "cgroup.procs", pid)
			}
		}
		// Among processes, enabling just pids or cpu would turn the group into one for threads.
		if _, err := os.Stat(own + "/cgroup.type"); err != nil || len(readSetting(own, "cgroup.procs")) == 0 {
			return own, enable(own, wanted)
		}
	}
	// Beside our own group, the command would be free of that group's limits.
	limited := slices.ContainsFunc([]string{"memory.max", "memory.high", "cpu.max"}, func(file string) bool {
		words := readSetting(own, file)
		return len(words) > 0 && words[0] != "max"
	})
	if parent := filepath.Dir(own); !root && !limited && writableCgroup(parent) {
		return parent, enable(parent, wanted)
	}
	return "", nil
}

// isStranger reports whether a process is neither this one nor its child, such as a standby.
func isStranger(pid string) bool {
	own := strconv.Itoa(os.Getpid())
	status, _ := os.ReadFile("/proc/" + pid + "/status")
	return pid != own && !strings.Contains(string(status), "\nPPid:\t"+own+"\n")
}

// ownCgroup returns our directory in the version 2 hierarchy, or "".
func ownCgroup() (dir string, root bool) {
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	_, path, found := strings.Cut("\n"+string(memberships), "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	for _, top := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var st unix.Statfs_t
		if found && !strings.HasPrefix(path, "/..") && unix.Statfs(top, &st) == nil && st.Type == unix.CGROUP2_SUPER_MAGIC {
			return filepath.Join(top, path), path == "/"
		}
	}
	return "", false
}

func writableCgroup(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(dir+"/cgroup.procs", unix.W_OK) == nil
}

func enable(dir string, wanted []Limit) []Limit {
	for _, name := range wanted {
		_ = writeSetting(dir, "cgroup.subtree_control", "+"+string(name)) // listed shows whether it worked
	}
	return listed(dir, "cgroup.subtree_control", wanted)
}

func listed(dir, file string, wanted []Limit) []Limit {
	words := readSetting(dir, file)
	return slices.DeleteFunc(slices.Clone(wanted), func(name Limit) bool { return !slices.Contains(words, string(name)) })
}

func readSetting(dir, file string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.Fields(string(text))
}

func writeSetting(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}
