package doctor

import (
	"errors"
	"fmt"
	"syscall"

	"sbx/internal/hint"
	"sbx/launcher"
)

// Explain adds the fix, as a hint, to an error that holds a launcher.SetupError.
// Any other error, and one that has a hint already, is returned as it is.
func Explain(err error) error { return thisHost().explain(err) }

func (h host) explain(err error) error {
	setup, ok := errors.AsType[*launcher.SetupError](err)
	if !ok || hint.Of(err) != "" {
		return err
	}
	errno, _ := errors.AsType[syscall.Errno](setup.Err)
	return hint.With(err, h.fix(setup.Step, errno))
}

// fix goes from the causes that rule out everything to those of one step.
func (h host) fix(step launcher.Step, errno syscall.Errno) string {
	if fix := h.kernelFix(); fix != "" {
		return fix
	}
	if fix := exhaustionFix(step, errno); fix != "" {
		return fix
	}
	if step == launcher.StepNamespaces {
		if fix := h.namespaceFix(errno); fix != "" {
			return fix
		}
	}
	if errno == syscall.EPERM || errno == syscall.EACCES || errno == syscall.ENOSYS {
		if fix := h.refusalFix(step, errno); fix != "" {
			return fix
		}
	}
	return h.stepFix(step)
}

// kernelFix returns "" if the kernel is one that sbx can use.
func (h host) kernelFix() string {
	switch {
	case h.wsl() == 1:
		return "WSL 1 has no Linux kernel. Convert this distribution to WSL 2, in PowerShell:\n" +
			"  wsl --list --verbose\n  wsl --set-version NAME 2"
	case !h.oldKernel():
		return ""
	case h.wsl() == 2:
		return "sbx needs Linux 5.12 or later. Update the kernel of WSL, in PowerShell:\n" + updateWSL
	case h.container() != "":
		return "sbx needs Linux 5.12 or later. Upgrade the kernel of the container's host, which is " + h.release() + "."
	}
	return "sbx needs Linux 5.12 or later. Upgrade the kernel, which is " + h.release() + "."
}

const updateWSL = "  wsl --update\n  wsl --shutdown"

func exhaustionFix(step launcher.Step, errno syscall.Errno) string {
	switch {
	case errno == syscall.EMFILE:
		return "This process may open too few files. Raise the limit that `ulimit -Hn` shows."
	case errno == syscall.ENFILE:
		return "The system has run out of open files. End some programs, or raise the sysctl fs.file-max."
	case errno == syscall.ENOMEM:
		return "The kernel is out of memory. End some programs, or raise the memory limit that sbx runs under."
	case errno == syscall.EAGAIN && step == launcher.StepNamespaces:
		return "No more processes can be started. End some, or raise `ulimit -u` or the TasksMax= of this session."
	case errno == syscall.ENOSPC && step == launcher.StepFiles:
		return "The disk of the private home is full, or there are more mounts than the sysctl fs.mount-max allows."
	}
	return ""
}

// namespaceFix covers the switches that turn namespaces off.
func (h host) namespaceFix(errno syscall.Errno) string {
	switch errno {
	case syscall.ENOSPC:
		for _, kind := range []string{"user", "mnt", "net", "pid", "ipc", "uts", "cgroup"} {
			if name := "user.max_" + kind + "_namespaces"; h.sysctl(name) == "0" {
				return h.setSysctl("Namespaces are turned off ("+name+" is 0).", name, 15000)
			}
		}
		return "Too many namespaces exist, or they are nested too deep. End some sandboxes or containers, or raise the limits that this shows:\n" +
			"  grep . /proc/sys/user/max_*_namespaces"
	case syscall.EPERM:
		if name := "kernel.unprivileged_userns_clone"; h.sysctl(name) == "0" {
			return h.setSysctl("Only root may make user namespaces ("+name+" is 0).", name, 1)
		}
	case syscall.EINVAL:
		return "The kernel lacks a kind of namespace. Use one that was built with CONFIG_USER_NS, CONFIG_NET_NS,\n" +
			"CONFIG_PID_NS, CONFIG_IPC_NS, CONFIG_UTS_NS and CONFIG_CGROUPS."
	case syscall.ENOENT:
		return "sbx starts itself through /proc, which seems to be missing. Mount it:\n  sudo mount -t proc proc /proc"
	}
	return ""
}

// setSysctl returns the commands that change a setting, now and at each boot.
func (h host) setSysctl(cause, name string, value int) string {
	var where string
	if h.container() != "" {
		where = ", on the container's host"
	}
	return fmt.Sprintf("%s Change that%s:\n  echo %s=%d | sudo tee -a /etc/sysctl.d/99-sbx.conf\n  sudo sysctl -p /etc/sysctl.d/99-sbx.conf",
		cause, where, name, value)
}

// refusalFix finds who refused a step that the kernel alone would have allowed.
func (h host) refusalFix(step launcher.Step, errno syscall.Errno) string {
	early := step == launcher.StepNamespaces || step == launcher.StepPrivileges || step == launcher.StepNetwork
	switch c := h.container(); {
	case step == launcher.StepLimits, step == launcher.StepRemount,
		step == launcher.StepFiles && errno == syscall.EACCES: // more likely a file's own permissions
		return ""
	case c != "":
		return h.containerFix(c)
	case step == launcher.StepProc && errno == syscall.EPERM && h.procCovered():
		return coveredProcFix
	case early && errno != syscall.ENOSYS && h.appArmorRestricts():
		return h.appArmorFix()
	case h.filtered():
		return "sbx was itself started under a seccomp filter, which may refuse this call. Start it outside any other sandbox.\n" +
			"In a systemd unit, remove SystemCallFilter=, RestrictNamespaces= and RestrictAddressFamilies=."
	}
	return ""
}

// stepFix is what can be said when the host gives no clue.
func (h host) stepFix(step launcher.Step) string {
	const denials = "A security module such as SELinux or AppArmor may have refused it. Look for the denial with:\n" +
		"  sudo journalctl --since -5min --grep 'avc:|apparmor='"
	switch step {
	case launcher.StepNamespaces:
		return "User namespaces cannot be made inside a chroot. " + denials
	case launcher.StepFiles:
		return "Check that you can reach that path, and that --dir, --read, --write and --device name what you mean."
	case launcher.StepOverlay:
		return "The kernel cannot lay an overlay over this project, or keep its changes in sbx's state folder. Use --stage, which works on a copy."
	case launcher.StepProxy:
		return "The proxy did not take the sandbox's sockets. With --proxy, start `sbx proxy` again from this same sbx."
	case launcher.StepLandlock:
		return "The kernel offers Landlock but did not apply it. It allows 16 layers, so start sbx outside any other sandbox."
	case launcher.StepSeccomp:
		return "sbx needs amd64 or arm64, and a kernel that was built with CONFIG_SECCOMP_FILTER."
	case launcher.StepLimits:
		return "Run without that limit, or give sbx a cgroup. " + h.cgroupFix()
	case launcher.StepRemount:
		return "A protected path changed on the host and could not be covered again. Check it, and start the run again."
	}
	return denials
}
