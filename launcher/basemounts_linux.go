package launcher

import (
	"bytes"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree"
)

// hardwareDirs are what language runtimes read to size themselves.
var hardwareDirs = []string{"/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage"}

// deviceDirs are where drivers' libraries look their hardware up.
var deviceDirs = []string{"/sys/bus", "/sys/class", "/sys/dev", "/sys/devices", "/sys/module"}

// baseMounts returns what every sandbox has.
func baseMounts(spec Spec) []Mount {
	mounts := []Mount{
		{Kind: processes, Path: "/proc"},
		{Kind: Scratch, Path: "/tmp"},
		{Kind: Scratch, Path: "/var/tmp"},
		{Kind: Scratch, Path: "/run"},
		{Kind: Scratch, Path: "/dev/shm"},
		{Kind: terminals, Path: "/dev/pts"},
		{Kind: Link, Path: "/var/run", Source: "../run"},
		{Kind: Link, Path: "/dev/ptmx", Source: "pts/ptmx"},
		{Kind: Link, Path: "/dev/fd", Source: "/proc/self/fd"},
	}
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		mounts = append(mounts, Mount{Kind: Link, Path: "/dev/" + name, Source: "/proc/self/fd/" + strconv.Itoa(fd)})
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		mounts = append(mounts, Mount{Kind: Device, Path: "/dev/" + name})
	}
	// ttyname finds a terminal by searching /dev, and the host's is not in our /dev/pts.
	if path := terminalPath(spec.Stdin, spec.Stdout, spec.Stderr); path != "" {
		mounts = append(mounts, Mount{Kind: Device, Path: "/dev/console", Source: path})
	}
	for _, dir := range systemDirs {
		mounts = append(mounts, asOnHost(system, dir)...)
	}
	for _, dir := range hardwareDirs {
		mounts = append(mounts, asOnHost(ReadOnly, dir)...)
	}
	if slices.ContainsFunc(spec.Mounts, func(m Mount) bool { return m.Kind == Device }) {
		for _, dir := range deviceDirs {
			mounts = append(mounts, asOnHost(system, dir)...)
		}
	}
	mounts = append(mounts, nameFiles()...)
	mounts = append(mounts, accountFiles()...)
	return append(mounts, sshIncludes("/etc/ssh/ssh_config", 3)...)
}

// asOnHost shows path if it exists: as a link if it is one, with its target.
func asOnHost(kind MountKind, path string) []Mount {
	target, err := filepath.EvalSymlinks(path)
	switch {
	case err != nil:
		return nil
	case target == path:
		return []Mount{{Kind: kind, Path: path}}
	case fstree.Within(target, "/usr"), fstree.Within(target, "/nix/store"):
		return []Mount{{Kind: Link, Path: path, Source: target}}
	}
	return []Mount{{Kind: Link, Path: path, Source: target}, {Kind: kind, Path: target}}
}

func terminalPath(files ...*os.File) string {
	for _, f := range files {
		if f == nil {
			continue
		}
		path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(f.Fd())))
		if err == nil && isTerminal(f) && unix.Access(path, unix.R_OK|unix.W_OK) == nil {
			return path
		}
	}
	return ""
}

// nameFiles keep look-ups inside, and the host's own names out.
func nameFiles() []Mount {
	hostname, _ := os.Hostname()
	resolver := "nameserver 127.0.0.1\n"
	if strings.Contains(hostname, ".") {
		// Or its domain would be searched. The price is that glibc asks twice for a refused name.
		resolver += "search .\n"
	}
	return []Mount{
		{Kind: Content, Path: "/etc/resolv.conf", Data: []byte(resolver)},
		{Kind: Content, Path: "/etc/hosts", Data: []byte("127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 " + hostname + "\n")},
	}
}

// accountFiles give the user an entry in /etc/passwd, without which ssh and
// others refuse to run. A directory service cannot be asked from inside.
func accountFiles() []Mount {
	passwd, err := os.ReadFile("/etc/passwd")
	if err != nil {
		return nil
	}
	uid := strconv.Itoa(os.Geteuid())
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == uid {
			return nil
		}
	}
	u, err := user.LookupId(uid)
	if err != nil {
		u = &user.User{Username: "user", HomeDir: os.Getenv("HOME")}
	}
	passwd = fmt.Appendf(bytes.TrimSpace(passwd), "\n%s:x:%s:%d::%s:/bin/sh\n", u.Username, uid, os.Getegid(), u.HomeDir)
	return []Mount{{Kind: Content, Path: "/etc/passwd", Data: passwd}}
}

// sshIncludes copies the files that config includes. Inside, root's files look
// like nobody's, and ssh accepts an included file only from root or the user.
func sshIncludes(config string, depth int) []Mount {
	text, _ := os.ReadFile(config)
	var mounts []Mount
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if depth == 0 || len(words) < 2 || !strings.EqualFold(words[0], "Include") {
			continue
		}
		for _, pattern := range words[1:] {
			if pattern = strings.Trim(pattern, `"`); !filepath.IsAbs(pattern) {
				pattern = filepath.Join("/etc/ssh", pattern)
			}
			files, _ := filepath.Glob(pattern)
			for _, file := range files {
				if copied, ok := publicCopy(file); ok {
					mounts = append(append(mounts, copied), sshIncludes(file, depth-1)...)
				}
			}
		}
	}
	return mounts
}

func publicCopy(file string) (Mount, bool) {
	dir, dirErr := filepath.EvalSymlinks(filepath.Dir(file))
	info, statErr := os.Stat(file)
	if dirErr != nil || statErr != nil || !public(info.Mode()) {
		return Mount{}, false
	}
	data, err := os.ReadFile(file)
	return Mount{Kind: Content, Path: filepath.Join(dir, filepath.Base(file)), Data: data}, err == nil
}

// public reports whether the owner can read no more than anybody.
func public(mode os.FileMode) bool {
	return mode&0o004 != 0 || mode&0o500 == 0 || mode.IsDir() && mode&0o001 != 0
}

// markSockets gives the Writable mounts of sockets their own kind.
func markSockets(mounts []Mount) {
	for i, m := range mounts {
		if m.Kind == Writable && isSocket(m.source()) {
			mounts[i].Kind = socket
		}
	}
}

func isSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == os.ModeSocket
}

// hostSockets hides the listening Unix sockets that exist now. A read-only
// mount does not stop a connection to one; only a recent Landlock does.
func hostSockets(mounts []Mount) ([]Mount, error) {
	table, err := os.ReadFile("/proc/net/unix")
	if err != nil {
		return nil, err
	}
	skip := map[string]bool{}
	for _, m := range mounts {
		skip[m.Path] = m.Kind == socket // a socket that was named is meant to work
	}
	var hidden []Mount
	for line := range strings.Lines(string(table)) {
		_, name, found := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if !found || skip["/"+name] {
			continue
		}
		if path, err := filepath.EvalSymlinks("/" + name); err == nil && !skip[path] && isSocket(path) {
			hidden = append(hidden, Mount{Kind: Hidden, Path: path})
		}
		skip["/"+name] = true
	}
	return hidden, nil
}
