package launcher

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Root without capabilities still owns /etc/shadow and /proc/sys, and an owner
// may read, write and chmod. This file takes those rights away.

// isRoot also recognises root under another number in a user namespace.
func isRoot() bool {
	var st unix.Stat_t
	return os.Geteuid() == 0 || unix.Stat("/proc/sys", &st) != nil || int(st.Uid) == os.Geteuid()
}

// kernelFiles makes everything in /proc that belongs to no process read-only,
// and hides what others may not read.
func kernelFiles() ([]Mount, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var mounts []Mount
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err == nil || entry.Type() == fs.ModeSymlink {
			continue
		}
		m := Mount{Kind: Hidden, Path: "/proc/" + entry.Name()}
		if info, err := entry.Info(); err == nil && public(info.Mode()) {
			m.Kind = Protected
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

// idmapSystemMounts returns, by path, copies of the system mounts in which no file belongs
// to root. Where the kernel or the file system cannot do that, as in most
// containers, it returns mounts that hide root's private files instead.
func idmapSystemMounts(mounts []Mount) (trees map[string]*os.File, hidden []Mount) {
	trees = map[string]*os.File{}
	mapping, mappingErr := rootAsNobody()
	if mappingErr == nil {
		defer mapping.Close()
	}
	for _, m := range mounts {
		if m.Kind != system {
			continue
		}
		if mappingErr == nil {
			if tree, err := mappedTree(m.Path, mapping); err == nil {
				trees[m.Path] = tree
				continue
			}
		}
		hidden = append(hidden, privateFiles(m.Path, mounts)...)
	}
	return trees, hidden
}

// rootAsNobody returns a user namespace that serves only as an ID mapping. It
// takes a process to make one; tracing stops that one before it runs.
func rootAsNobody() (*os.File, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: 65534, Size: 1}}
	holder, err := os.StartProcess("/proc/self/exe", []string{initName}, &os.ProcAttr{
		Env: []string{},
		Sys: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids,
			Ptrace: true, Pdeathsig: unix.SIGKILL,
		},
	})
	if err != nil {
		return nil, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Pid))
	_ = holder.Kill()
	for {
		if state, err := holder.Wait(); err != nil || !state.Sys().(syscall.WaitStatus).Stopped() {
			break
		}
	}
	return namespace, err
}

func mappedTree(path string, mapping *os.File) (*os.File, error) {
	tree, err := cloneTree(unix.AT_FDCWD, path)
	if err != nil {
		return nil, err
	}
	err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{
		Attr_set:    unix.MOUNT_ATTR_IDMAP,
		Userns_fd:   uint64(mapping.Fd()),
		Propagation: unix.MS_PRIVATE, // or what init mounts on it would show on the host
	})
	if err != nil {
		return nil, errors.Join(err, unix.Close(tree))
	}
	return os.NewFile(uintptr(tree), path), nil
}

// privateFiles hides what others may not read below dir, outside the caller's
// own mounts. Packages keep no secrets in /usr or the stores, which are too
// large to walk at each start.
func privateFiles(dir string, mounts []Mount) []Mount {
	switch dir {
	case "/usr":
		return append(privateFiles("/usr/etc", mounts), privateFiles("/usr/local/etc", mounts)...)
	case "/nix/store", "/gnu/store":
		return nil
	}
	granted := map[string]bool{}
	for _, m := range mounts {
		granted[m.Path] = m.Kind == Writable || m.Kind == Overlay || m.Kind == Private
	}
	var hidden []Mount
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !granted[path] {
			if info, err := entry.Info(); err == nil && public(info.Mode()) {
				return nil
			}
		}
		if !granted[path] {
			hidden = append(hidden, Mount{Kind: Hidden, Path: path})
		}
		if entry != nil && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return hidden
}
