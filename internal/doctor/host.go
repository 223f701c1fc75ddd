package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// A host is what advice depends on. Its facts are all read from files, so a
// test can describe any machine.
type host struct {
	files fs.FS  // the root directory
	self  string // this program, free of symlinks; "" if unknown
	uid   int
}

func thisHost() host {
	self, _ := os.Executable()
	return host{files: os.DirFS("/"), self: self, uid: os.Geteuid()}
}

// read returns a small file without its outer space, or "".
func (h host) read(file string) string {
	data, _ := fs.ReadFile(h.files, relative(file))
	return strings.TrimSpace(string(data))
}

func (h host) exists(file string) bool {
	_, err := fs.Lstat(h.files, relative(file))
	return err == nil
}

func relative(file string) string { return path.Join(".", file) }

func (h host) sysctl(name string) string {
	return h.read("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
}

func (h host) release() string { return h.sysctl("kernel.osrelease") }

// oldKernel reports whether the kernel is older than mount_setattr, the newest
// call that the launcher cannot do without.
func (h host) oldKernel() bool {
	var major, minor int
	_, err := fmt.Sscanf(h.release(), "%d.%d", &major, &minor)
	return err == nil && (major < 5 || major == 5 && minor < 12)
}

// wsl returns the version of the Windows Subsystem for Linux, or 0. The first
// claims to be "4.4.0-19041-Microsoft"; the second has a real kernel, such as
// "6.6.87.2-microsoft-standard-WSL2".
func (h host) wsl() int {
	switch release := h.release(); {
	case strings.HasSuffix(release, "-Microsoft"):
		return 1
	case strings.Contains(release, "microsoft"), strings.Contains(release, "WSL2"):
		return 2
	}
	return 0
}

// A container names what sbx itself runs in. The empty one is none.
type container string

const (
	docker     container = "Docker"
	podman     container = "Podman"
	kubernetes container = "Kubernetes"
	outerSbx   container = "another sbx"
	unknown    container = "a container"
)

func (h host) container() container {
	groups := h.read("/proc/1/cgroup")
	switch {
	case h.read("/proc/1/cmdline") == "sbx-init\x00":
		return outerSbx
	case h.exists("/var/run/secrets/kubernetes.io"), strings.Contains(groups, "kubepods"),
		strings.Contains(h.read("/proc/self/mountinfo"), "/etc-hosts /etc/hosts "):
		return kubernetes
	case h.exists("/run/.containerenv"), strings.Contains(groups, "libpod"):
		return podman
	case h.exists("/.dockerenv"), strings.Contains(groups, "/docker"):
		return docker
	case h.exists("/run/systemd/container") && h.wsl() == 0: // systemd counts WSL as one
		return unknown
	}
	return ""
}

// filtered reports whether sbx itself was started under a seccomp filter.
func (h host) filtered() bool {
	return strings.Contains(h.read("/proc/self/status"), "\nSeccomp:\t2")
}

// appArmorRestricts reports whether AppArmor takes away the privileges of a user
// namespace that this process makes. It exempts root, unless a container has
// taken root's own privileges.
func (h host) appArmorRestricts() bool {
	return h.sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1" &&
		(h.uid != 0 || h.container() != "") &&
		!strings.HasSuffix(h.read("/proc/self/attr/current"), " (unconfined)") // a profile like ours
}

// onlyRootWrites reports whether file and every directory above it are root's alone
// to change. A part that is missing counts as root's, who would make it. The
// group's write bit also shows if an access control list lets anyone write.
func (h host) onlyRootWrites(file string) bool {
	for ; ; file = path.Dir(file) {
		info, err := fs.Lstat(h.files, relative(file))
		if err == nil {
			if stat, ok := info.Sys().(*syscall.Stat_t); !ok || stat.Uid != 0 || info.Mode()&(fs.ModeSymlink|0o022) != 0 {
				return false
			}
		} else if !os.IsNotExist(err) {
			return false
		}
		if file == path.Dir(file) {
			return true
		}
	}
}

// procCovered reports whether a mount hides a part of /proc. The directory of
// binfmt_misc is always empty, so the kernel does not mind a mount on it.
func (h host) procCovered() bool {
	for line := range strings.Lines(h.read("/proc/self/mountinfo")) {
		if fields := strings.Fields(line); len(fields) > 4 && strings.HasPrefix(fields[4], "/proc/") && fields[4] != "/proc/sys/fs/binfmt_misc" {
			return true
		}
	}
	return false
}
